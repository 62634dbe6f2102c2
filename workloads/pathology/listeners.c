/* Scenarios for the findings about trouble at a socket. */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>

#include "pathology.h"

static int listener_with(int backlog)
{
    int listener = tcp_listener();
    SYS(listen(listener, backlog));
    return listener;
}

static void aim(int client, int server)
{
    struct sockaddr_in address;
    socklen_t length = sizeof(address);
    SYS(getsockname(server, &address, &length));
    if (connect(client, &address, length) && errno != EINPROGRESS)
        err(1, "connect");
}

static void set_buffer(int socket, int which, int bytes)
{
    SYS(setsockopt(socket, SOL_SOCKET, which, &bytes, sizeof(bytes)));
}

/* 40 clients call at once, and give up at once. */
static void overflow(const struct run *run)
{
    int listener = listener_with(run->near ? 64 : 4), clients[40];
    for (size_t i = 0; i < LENGTH(clients); i++)
        aim(clients[i] = SYS(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)), listener);
    while (SYS(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 50)))
        SYS(close(SYS(accept(listener, NULL, NULL))));
    for (size_t i = 0; i < LENGTH(clients); i++)
        SYS(close(clients[i]));
    SYS(close(listener));
}

/* A ring accepts one connection, and its accept is not armed again. */
static void neglect(const struct run *run)
{
    struct io_uring *ring = new_ring(4, 0);
    int listener = listener_with(16);
    for (int client = 0; client < 4; client++) {
        connect_to(listener);
        if (client && !run->near)
            continue;
        io_uring_prep_accept(next_sqe(ring), listener, NULL, NULL, 0);
        submit_and_reap(ring, 1);
    }
    rest(run);
}

void accept_queue(const struct run *run)
{
    const struct shape shapes[] = {{"full", overflow}, {"neglected", neglect}};
    run_shape(run, "shape", shapes, LENGTH(shapes));
}

static int shared_listener;

static void *accept_for_ever(void *epoll)
{
    for (;;) {
        await_event((intptr_t)epoll, -1);
        int client = accept(shared_listener, NULL, NULL);
        if (client >= 0)
            SYS(close(client));
    }
    return NULL;
}

void accept_herd(const struct run *run)
{
    shared_listener = listener_with(64);
    SYS(fcntl(shared_listener, F_SETFL, O_NONBLOCK));
    for (int loop = 0; loop < 16; loop++) {
        intptr_t epoll =
            epoll_watching(shared_listener, EPOLLIN | (run->near ? EPOLLEXCLUSIVE : 0));
        URING(-pthread_create(&(pthread_t){0}, NULL, accept_for_ever, (void *)epoll));
    }
    REPEAT(run, 200)
    {
        int client = connect_to(shared_listener);
        SYS(read(client, &(char){0}, 1));
        SYS(close(client));
        sleep_us(1000);
    }
}

/* 60 datagrams come before the first is read. It prints how many were lost. */
void datagram_drops(const struct run *run)
{
    enum {
        SENT = 60
    };
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int ours = SYS(socket(AF_INET, SOCK_DGRAM, 0)), theirs = SYS(socket(AF_INET, SOCK_DGRAM, 0));
    int lost = SENT;
    SYS(bind(ours, &any_port, sizeof(any_port)));
    set_buffer(ours, SO_RCVBUF, run->near ? 200000 : 4096);
    aim(theirs, ours);
    for (int i = 0; i < SENT; i++)
        send_bytes(theirs, 100);
    rest(run);
    while (recv(ours, &(char){0}, 1, MSG_DONTWAIT) > 0)
        lost--;
    printf("%d\n", lost);
}

static char stream[1 << 18];

static void read_to_the_end(const struct run *run, int socket)
{
    if (!run->near)
        set_buffer(socket, SO_RCVBUF, 8192);
    send_bytes(socket, 1);
    /* With `near` it is the reader that holds the stream back. */
    while (recv(socket, stream, sizeof(stream), 0) > 0)
        sleep_us(run->near ? 20000 : 0);
}

void small_buffers(const struct run *run)
{
    int socket = start_peer(run, read_to_the_end);
    SYS(read(socket, stream, 1));
    if (!run->near)
        set_buffer(socket, SO_SNDBUF, 8192);
    int epoll = epoll_watching(socket, EPOLLOUT);
    REPEAT(run, 1)
    {
        if (await_event(epoll, 100))
            send(socket, stream, sizeof(stream), MSG_DONTWAIT);
    }
    SYS(setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    end_peer(socket);
}
