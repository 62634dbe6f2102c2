/* The command line, and the listening socket that all back ends share. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "common/util.h"
#include "resp.h"

static _Noreturn void usage(void)
{
    fputs("usage: resp serve epoll|batched|uring|sqpoll PORT [KEY=VALUE...]\n"
          "       resp load PORT CLIENTS SECONDS RATE [work=TURNS]\n"
          "Both use 127.0.0.1. PORT 0 picks a free port; SECONDS 0 and RATE 0 mean no limit.\n"
          "\nOptions, with their defaults:\n"
          "  faults=0        page faults planted in each receive\n"
          "  work=0          loop turns planted in each receive\n"
          "  memory=0        bytes planted in each connection\n"
          "For uring and sqpoll:\n"
          "  batch=1         0 submits each SQE in a call of its own (not for sqpoll)\n"
          "  taskrun=defer   or plain, without DEFER_TASKRUN (sqpoll is always plain)\n"
          "  recv=multishot  or plain, poll_then_recv or poll_first; all use provided buffers\n"
          "  files=0         1 registers the clients' sockets\n"
          "  ring_fd=1       0 does not register the ring's descriptor\n"
          "  async=0         1 sets IOSQE_ASYNC on sends\n"
          "  zerocopy=0      1 sends with send_zc\n"
          "For epoll and batched:\n"
          "  rearm=0         1 makes a needless epoll_ctl call for each request\n"
          "  drain=0         1 reads until EAGAIN, instead of once for each event\n",
          stderr);
    exit(2);
}

static long number(const char *text, long least, long most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        errx(2, "'%s' is not a number from %ld to %ld", text, least, most);
    return value;
}

static double seconds(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1e6))
        errx(2, "'%s' is not a number of seconds from 0 to 1000000", text);
    return value;
}

static int listen_on(long port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int on = 1, fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    /* Accepted sockets inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
        bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &length))
        err(1, "listening on 127.0.0.1:%ld", port);
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

static struct uring_options read_uring_options(char **arguments, const char *backend, bool sqpoll)
{
    allow_options(arguments, backend,
                  "faults|work|memory|batch|taskrun|recv|files|ring_fd|async|zerocopy");
    struct uring_options options = {
        .sqpoll = sqpoll,
        .batch = switch_option(arguments, "batch", true),
        .defer = choice_option(arguments, "taskrun", "plain|defer", !sqpoll),
        .receive = choice_option(arguments, "recv", "plain|poll_then_recv|poll_first|multishot",
                                 RECV_MULTISHOT),
        .files = switch_option(arguments, "files", false),
        .ring_fd = switch_option(arguments, "ring_fd", true),
        .async = switch_option(arguments, "async", false),
        .zerocopy = switch_option(arguments, "zerocopy", false),
    };
    if (sqpoll && options.defer)
        errx(2, "taskrun=defer: the kernel does not allow it with SQPOLL");
    if (sqpoll && !options.batch)
        errx(2, "batch=0: with SQPOLL it is the poller that submits, not a call");
    return options;
}

static struct epoll_options read_epoll_options(char **arguments, const char *backend, bool batched)
{
    allow_options(arguments, backend, "faults|work|memory|rearm|drain");
    return (struct epoll_options){
        .batch_writes = batched,
        .rearm = switch_option(arguments, "rearm", false),
        .drain = switch_option(arguments, "drain", false),
    };
}

static _Noreturn void serve(const char *backend, long port, char **arguments)
{
    bool batched = !strcmp(backend, "batched"), sqpoll = !strcmp(backend, "sqpoll");
    bool uring = sqpoll || !strcmp(backend, "uring");
    if (!batched && !uring && strcmp(backend, "epoll"))
        usage();

    /* Tells the back ends apart in a process list. */
    char name[16];
    snprintf(name, sizeof(name), "resp-%s", backend);
    prctl(PR_SET_NAME, name);
    /* The options are read first, so that a bad one never follows "listening on". */
    if (uring) {
        struct uring_options options = read_uring_options(arguments, backend, sqpoll);
        serve_uring(listen_on(port), options);
    }
    struct epoll_options options = read_epoll_options(arguments, backend, batched);
    serve_epoll(listen_on(port), options);
}

int main(int argc, char **argv)
{
    if (argc >= 4 && !strcmp(argv[1], "serve")) {
        plant(number_option(argv + 4, "faults", 0), number_option(argv + 4, "work", 0),
              number_option(argv + 4, "memory", 0));
        serve(argv[2], number(argv[3], 0, 65535), argv + 4);
    }
    if (argc < 6 || strcmp(argv[1], "load"))
        usage();
    allow_options(argv + 6, "load", "work");
    plant(0, number_option(argv + 6, "work", 0), 0);
    drive_load((int)number(argv[2], 1, 65535), number(argv[3], 1, 10000), seconds(argv[4]),
               number(argv[5], 0, 100000000));
    return 0;
}
