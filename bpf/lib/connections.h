// The TCP connections that the targets have accepted, and the traffic that their sockets count.
#pragma once

#include "abi/connections.h"
#include "budget.h"
#include "exchange_hooks.h"
#include "holdings.h"
#include "tcp.h"

// All of it, from the sockets' own counters. Under --budget also the part that windows saw.
DERIVED_COUNTER(traffic, traffic, KEYS(__u32 port : 16; __u32 is_out : 1; __u32 is_traced : 1),
                VALUES(bytes, segments));

// How much of a socket's own counts is in the ledger.
struct settled {
    __u64 bytes, segments;
};

// The hot probes run with the socket locked, so only `settled` is written from two CPUs at once.
struct connection {
    __u32 fingerprint; // tells this socket from a later one at its address
    __u32 process;     // that read it last, or else holds it
    __u32 held_round;  // the last walk in which that process had it
    __u16 port;

    // The exchange in progress, for probes/replies.h. It holds only in `window`.
    __u8 is_past_unknown; // nothing has been read or sent in this window
    __u8 is_ambiguous;
    __u64 window;
    __u64 unread_ns;  // when the oldest data arrived that no read has reached; or zero
    __u64 arrived_ns; // when the data arrived that was read and is not answered; or zero
    __u32 taken_seq;  // the end of what had arrived at the last read
    __u32 sent_seq;

    struct exchange_notes notes;
    struct settled in, out;
    __u32 counted_round; // one more than the last walk that counted it as open
};

// By the socket's address.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct connection);
} connections SEC(".maps");

static __always_inline __u32 fingerprint_of(__u64 socket)
{
    return PEEK(struct sock, socket, __sk_common.skc_hash);
}

static __always_inline struct connection *connection_of(__u64 socket)
{
    // This spares the lookup for all but the host's accepted sockets.
    if (!has_backlog(socket) && !socket_walk.any_without_backlog)
        return NULL;
    struct connection *connection = bpf_map_lookup_elem(&connections, &socket);

    return connection && connection->fingerprint == fingerprint_of(socket) ? connection : NULL;
}

// The past of a socket that may be older than the attach is left out.
__noinline int add_connection(__u64 socket, __u32 process, bool may_be_old)
{
    struct connection new = {fingerprint_of(socket), process, socket_walk.round,
                             local_port(socket)};
    struct connection *present = bpf_map_lookup_elem(&connections, &socket);

    if (may_be_old) {
        new.in = (struct settled){bytes_received(socket), TCP(socket, data_segs_in)};
        new.out = (struct settled){bytes_sent(socket), segments_sent(socket)};
    }
    if (present && present->fingerprint == new.fingerprint)
        return 0;
    if (!has_backlog(socket))
        socket_walk.any_without_backlog = true;
    long error = bpf_map_update_elem(&connections, &socket, &new, present ? BPF_ANY : BPF_NOEXIST);

    if (!may_be_old && !error)
        COUNT_SHARED(opened, .process = process, .port = new.port, .opened = 1);
    if (error && error != -EEXIST)
        lose(LOST_CONNECTIONS, 1);
    return 0;
}

// Whether a process may hold sockets from before the attach that no walk has found.
static __always_inline bool may_hold_old_sockets(struct task_struct *task)
{
    struct tracked_task *leader = tracked_task_of(task->group_leader);

    return task->group_leader->start_boottime < socket_walk.attached_ns &&
           !(leader && leader->were_sockets_walked);
}

// For a socket that the current thread has locked. NULL unless it is an accepted one.
static __always_inline struct connection *adopt_connection(__u64 socket, __u32 process)
{
    if (!was_accepted(socket))
        return NULL;
    add_connection(socket, process, may_hold_old_sockets(bpf_get_current_task_btf()));
    return connection_of(socket);
}

// Returns what `count` has gained. Of two CPUs that see the same gain, one gets it.
static __always_inline __u64 claim_gain(__u64 *count, __u64 before, __s64 gain)
{
    return gain > 0 && __sync_val_compare_and_swap(count, before, before + gain) == before ? gain
                                                                                           : 0;
}

__noinline int settle_one_way(struct settled *settled, __u64 tag, __u64 bytes, __u32 segments)
{
    if (!settled)
        return 0;
    struct settled before = *settled;

    return add_shared(
        tag, claim_gain(&settled->bytes, before.bytes, bytes - before.bytes),
        claim_gain(&settled->segments, before.segments, (__s32)(segments - before.segments)), 0);
}

// Adds to the ledger what the socket has carried since the last time.
static __always_inline void settle_traffic(struct connection *connection, __u64 socket)
{
    __u32 process = connection->process, port = connection->port;

    settle_one_way(&connection->in, CELL(traffic, .process = process, .port = port).tag,
                   bytes_received(socket), TCP(socket, data_segs_in));
    settle_one_way(&connection->out,
                   CELL(traffic, .process = process, .port = port, .is_out = true).tag,
                   bytes_sent(socket), segments_sent(socket));
}
