// Whose a new connection is, before a walk or a traced read has found it: its listener's.
#pragma once

#include "tcp.h"
#include "counters.h"

#define LISTENER_BITS 10
#define YOUNG_SOCKET_BITS 12

// Each of these forgets an entry when another needs its slot. A connection shares its listener's
// bind bucket, which stands for one port in one network namespace.
struct young_sockets {
    struct {
        __u64 bucket;
        __u32 process;
        __u16 port;
    } listeners[1 << LISTENER_BITS];
    struct {
        __u64 socket;
        __u32 process;
    } sockets[1 << YOUNG_SOCKET_BITS];
} young SEC(".bss.young");

#define YOUNG_SLOT(table, bits, address) (&young.table[(address)*HASH_FACTOR >> (64 - (bits))])

// With a `process` of zero, it is forgotten.
static __always_inline void note_listener(__u64 socket, __u32 process)
{
    __u64 bucket = PEEK(struct inet_connection_sock, socket, icsk_bind_hash);

    *YOUNG_SLOT(listeners, LISTENER_BITS, bucket) =
        (typeof(*young.listeners)){bucket, process, local_port(socket)};
}

// For every TCP socket on the host, as it connects, so that none passes for an earlier one.
__noinline int note_young_socket(__u64 socket)
{
    __u64 bucket = PEEK(struct inet_connection_sock, socket, icsk_bind_hash);
    typeof(*young.listeners) *listener = YOUNG_SLOT(listeners, LISTENER_BITS, bucket);
    typeof(*young.sockets) *slot = YOUNG_SLOT(sockets, YOUNG_SOCKET_BITS, socket);
    bool is_ours = listener->bucket == bucket && listener->port == local_port(socket);

    if (is_ours || slot->socket == socket)
        *slot = (typeof(*slot)){socket, is_ours ? listener->process : 0};
    return 0;
}

static __always_inline __u32 owner_of_young_socket(__u64 socket)
{
    typeof(*young.sockets) *slot = YOUNG_SLOT(sockets, YOUNG_SOCKET_BITS, socket);

    return slot->socket == socket ? slot->process : 0;
}
