/*
 * A server for `resp load` whose limit is known by construction: limits epoll|uring PORT
 * [KEY=VALUE...] Each read is one SET or GET. PORT 0 picks a free port.
 *
 *   loops=1     threads, each with a loop of its own
 *   spread=1    0 gives every connection to the first loop
 *   work=0      microseconds of CPU time for each request
 *   sleep=0     microseconds of nanosleep for each request
 *   locked=0    1 holds one mutex over the work and the sleep
 *   sync=FILE   writes to FILE and calls fdatasync for each request
 *   spin=0      1 polls for events instead of waiting
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/uring.h"

enum {
    MOST_LOOPS = 16,
    MOST_SOCKETS = 1024,
    REQUEST_BYTES = 512
};

static long work_us, pause_us;
static bool is_locked, spins;
static int log_file = -1;
/* Each loop reads the sockets that it is given from a pipe. */
static int doors[MOST_LOOPS][2];

/* Returns the reply. */
static const char *handle(const char *request)
{
    const char *reply = request[1] == '3' ? "+OK\r\n" : "$5\r\nvalue\r\n";
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (is_locked)
        pthread_mutex_lock(&lock);
    for (uint64_t end = now_ns() + work_us * 1000; work_us && now_ns() < end;)
        ;
    if (pause_us)
        sleep_us(pause_us);
    if (log_file >= 0) {
        SYS(pwrite(log_file, reply, strlen(reply), 0));
        SYS(fdatasync(log_file));
    }
    if (is_locked)
        pthread_mutex_unlock(&lock);
    return reply;
}

static void watch(int epoll, int fd)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
    SYS(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest));
}

static void *epoll_loop(void *argument)
{
    int door = *(int *)argument, epoll = SYS(epoll_create1(0)), given;
    char request[REQUEST_BYTES];
    prctl(PR_SET_NAME, "loop");
    watch(epoll, door);
    for (struct epoll_event events[64];;)
        for (int left = epoll_wait(epoll, events, LENGTH(events), spins ? 0 : -1); left > 0;) {
            int fd = events[--left].data.fd;
            if (fd == door) {
                SYS(read(door, &given, sizeof(given)));
                watch(epoll, given);
            } else if (recv(fd, request, sizeof(request), 0) > 0) {
                const char *reply = handle(request);
                send(fd, reply, strlen(reply), 0);
            } else {
                close(fd);
            }
        }
    return NULL;
}

static void receive(struct io_uring *ring, int fd, void *buffer, unsigned size, bool is_socket)
{
    struct io_uring_sqe *sqe = next_sqe(ring);
    if (is_socket)
        io_uring_prep_recv(sqe, fd, buffer, size, 0);
    else
        io_uring_prep_read(sqe, fd, buffer, size, 0);
    sqe->user_data = fd;
}

static void *uring_loop(void *argument)
{
    static char requests[MOST_SOCKETS][REQUEST_BYTES];
    int door = *(int *)argument, given;
    struct io_uring ring;
    prctl(PR_SET_NAME, "loop");
    URING(io_uring_queue_init(256, &ring, ring_flags("defer")));
    receive(&ring, door, &given, sizeof(given), false);
    for (struct io_uring_cqe *cqe;;) {
        if (spins)
            io_uring_submit_and_get_events(&ring);
        else
            io_uring_submit_and_wait(&ring, 1);
        for (; !io_uring_peek_cqe(&ring, &cqe); io_uring_cqe_seen(&ring, cqe)) {
            int fd = cqe->user_data;
            if (fd == door) {
                receive(&ring, given, requests[given], REQUEST_BYTES, true);
                receive(&ring, door, &given, sizeof(given), false);
            } else if (fd && cqe->res > 0) {
                const char *reply = handle(requests[fd]);
                struct io_uring_sqe *sqe = next_sqe(&ring);
                io_uring_prep_send(sqe, fd, reply, strlen(reply), MSG_NOSIGNAL);
                sqe->user_data = 0;
                receive(&ring, fd, requests[fd], REQUEST_BYTES, true);
            } else if (fd) {
                close(fd);
            }
        }
    }
    return NULL;
}

static int listen_on(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int on = 1, fd = SYS(socket(AF_INET, SOCK_STREAM, 0));
    SYS(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
    SYS(bind(fd, (struct sockaddr *)&address, length));
    SYS(listen(fd, SOMAXCONN));
    SYS(getsockname(fd, (struct sockaddr *)&address, &length));
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

int main(int argc, char **argv)
{
    int model = argc > 2 ? position_in("epoll|uring", argv[1], strlen(argv[1])) : -1;
    if (model < 0)
        errx(2, "usage: limits epoll|uring PORT [KEY=VALUE...]");
    char **options = argv + 3;
    allow_options(options, "limits", "loops|spread|work|sleep|locked|sync|spin");
    long loops = number_option(options, "loops", 1);
    if (loops < 1 || loops > MOST_LOOPS)
        errx(2, "loops: give 1 to %d", MOST_LOOPS);
    bool spreads = switch_option(options, "spread", true);
    work_us = number_option(options, "work", 0);
    pause_us = number_option(options, "sleep", 0);
    is_locked = switch_option(options, "locked", false);
    spins = switch_option(options, "spin", false);
    const char *path = text_option(options, "sync", NULL);
    if (path)
        log_file = SYS(open(path, O_WRONLY | O_CREAT, 0600));

    signal(SIGPIPE, SIG_IGN);
    for (int i = 0; i < loops; i++) {
        pthread_t thread;
        SYS(pipe(doors[i]));
        URING(-pthread_create(&thread, NULL, model ? uring_loop : epoll_loop, doors[i]));
    }
    for (int listener = listen_on(atoi(argv[2])), count = 0;; count += spreads) {
        int fd = SYS(accept(listener, NULL, NULL));
        if (fd >= MOST_SOCKETS)
            errx(1, "more than %d descriptors", MOST_SOCKETS);
        SYS(write(doors[count % loops][1], &fd, sizeof(fd)));
    }
}
