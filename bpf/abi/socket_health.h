// What a look at the targets' sockets finds. The collector reads both tables after each look.
#pragma once

// A listener, a UDP socket, or a TCP socket that is outgoing or has a small buffer.
struct watched_socket {
    __u64 inode; // tells this socket from a later one at its address
    __u32 process;
    __u32 held_round; // the last walk in which that process had it
    __u16 port;
    __u8 kind;       // enum socket_kind
    __u8 is_settled; // its counts were taken as it closed
    __u32 drops;
    __u32 looked_jiffies; // zero before the first look
    __u32 chrono[2];      // ticks held back by the peer's window, and by the send buffer
};

// What one look found of one kind of socket on one port.
struct health_key {
    __u32 process;
    __u16 port;
    __u16 kind;
} EXPORT(health_key);

struct health {
    __u64 drops, stalled_ns, oldest_ns;
    __u32 queued, limit, waiters, unused;
} EXPORT(health);

// What one walk found a process to hold. Port zero has its memory, and the others its connections.
struct holding_key {
    __u32 process, port;
} EXPORT(holding_key);

struct holding {
    __u64 connections, congested;
    __u64 own_bytes, socket_bytes, ring_bytes, provided_bytes;
} EXPORT(holding);
