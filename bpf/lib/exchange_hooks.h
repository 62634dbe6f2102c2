// The points in an exchange at which probes/replies.h calls probes/slow_replies.h.
#pragma once

#include "threads.h"

// Kept with each connection. It is zeroed when a window first meets the connection.
struct exchange_notes {
    __u64 read_ns;
    __u64 written_ns; // only if TCP held the answer back
    __u8 reader;      // that thread's watch
    __u8 hold;        // enum hold
};

struct connection;

// Data has arrived, and is the oldest that no read has reached: see `unread_ns`. The current task
// is anyone's. This is skipped for data that came before the window, or before the first read.
static void exchange_arrived(struct connection *connection, __u64 socket);

// The current thread has read the first data of an exchange: see `arrived_ns`.
static void exchange_read(struct connection *connection, __u64 socket, struct thread *thread);

// The answer's first segment leaves, `ns` after `arrived_ns`. That is mostly in the sender's
// context, but in a softirq if TCP held the data back. The read may have come before the window.
static void exchange_answered(void *context, struct connection *connection, __u64 socket, __u64 ns);
