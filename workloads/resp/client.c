/* A small load client for demonstrations: each round sends one command on every connection. */
#include <arpa/inet.h>
#include <unistd.h>

#include "common/util.h"
#include "resp.h"

static const struct {
    const char *command, *reply;
} EXCHANGES[] = {
    {"*3\r\n$3\r\nSET\r\n$4\r\ndemo\r\n$5\r\nvalue\r\n", "+OK\r\n"},
    {"*2\r\n$3\r\nGET\r\n$4\r\ndemo\r\n", "$5\r\nvalue\r\n"},
};

static double now(void)
{
    return (double)now_ns() / 1e9;
}

static int connect_to(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
        err(1, "connecting to 127.0.0.1:%d", port);
    return fd;
}

static void exchange(const int *sockets, long clients, const char *command, const char *expected)
{
    size_t length = strlen(expected);
    for (long i = 0; i < clients; i++) {
        pay_planted_cost();
        if (send(sockets[i], command, strlen(command), MSG_NOSIGNAL) < 0)
            err(1, "send");
    }
    for (long i = 0; i < clients; i++) {
        char reply[32];
        if (recv(sockets[i], reply, length, MSG_WAITALL) != (ssize_t)length ||
            memcmp(reply, expected, length))
            errx(1, "the server closed the connection or gave a wrong reply");
    }
}

void drive_load(int port, long clients, double seconds, long rate)
{
    int *sockets = allocate((size_t)clients, sizeof(int));
    for (long i = 0; i < clients; i++)
        sockets[i] = connect_to(port);

    long requests = 0;
    double start = now();
    for (long round = 0; round % 2 || seconds == 0 || now() - start < seconds; round++) {
        exchange(sockets, clients, EXCHANGES[round % 2].command, EXCHANGES[round % 2].reply);
        requests += clients;
        double ahead = rate ? start + (double)requests / (double)rate - now() : 0;
        if (ahead > 0)
            usleep((useconds_t)(ahead * 1e6));
    }
    printf("%ld requests in %.3f seconds\n", requests, now() - start);
    free(sockets);
}
