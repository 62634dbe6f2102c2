/* A RESP key-value server: one protocol core, and event loops that only move bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *data;
    size_t start, end, capacity;
};

struct slice {
    const char *data;
    size_t length;
};

struct session {
    struct buffer input;  /* an incomplete command */
    struct buffer output; /* replies not yet sent */
    bool finished;        /* reads no more; close once the output is sent */
    void *planted;
};

/* In the order of the values of recv=. */
enum receive_mode {
    RECV_PLAIN,
    RECV_AFTER_POLL,
    RECV_POLL_FIRST,
    RECV_MULTISHOT
};

/* The usage text in main.c describes these. */
struct uring_options {
    bool sqpoll, batch, defer, files, ring_fd, async, zerocopy;
    enum receive_mode receive;
};

struct epoll_options {
    bool batch_writes, rearm, drain;
};

enum {
    READ_BYTES = 16384
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* buffer.c */
void *allocate(size_t count, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t length);
void buffer_consume(struct buffer *buffer, size_t length);

/* store.c */
bool store_get(struct slice key, struct slice *value);
void store_set(struct slice key, struct slice value);

/* planted.c */
void plant(long faults, long work, long memory);
void *planted_memory(void);
void pay_planted_cost(void);

/* protocol.c */
void session_receive(struct session *session, const char *data, size_t length);
void session_free(struct session *session);

/* epoll_loop.c and uring_loop.c */
_Noreturn void serve_epoll(int listener, struct epoll_options chosen);
_Noreturn void serve_uring(int listener, struct uring_options chosen);

/* client.c */
void drive_load(int port, long clients, double seconds, long rate);
