// The connections that each process holds and the memory beside them, as one walk finds them.
#pragma once

#include "buffer_rings.h"
#include "probes/rings.h"
#include "tcp.h"

COUNTER(opened, connections, KEYS(__u32 port : 16), VALUES(opened));

// Programs number their groups from zero, or else have few, which requests then show.
#define GROUPS_LOOKED_AT 64

// The collector empties this after each walk, and only the walk writes it.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct holding_key);
    __type(value, struct holding);
} holdings SEC(".maps");

static __noinline struct holding *holding_of(__u32 process, __u32 port)
{
    struct holding_key key = {process, port};
    struct holding *holding = bpf_map_lookup_elem(&holdings, &key), none = {};

    if (holding)
        return holding;
    if (bpf_map_update_elem(&holdings, &key, &none, BPF_NOEXIST))
        lose(LOST_CONNECTIONS, 1);
    return bpf_map_lookup_elem(&holdings, &key);
}

// A walk that looks at one descriptor in `weight` takes each for that many.
__noinline int hold_connection(__u64 socket, __u32 process, __u32 port, __u32 weight)
{
    struct holding *holding = holding_of(process, port);
    __s32 bytes = PEEK(struct sock, socket, sk_backlog.rmem_alloc.counter) +
                  PEEK(struct sock, socket, sk_wmem_queued) +
                  PEEK(struct sock, socket, sk_forward_alloc);

    if (holding) {
        holding->connections += weight;
        holding->congested += is_congested(socket) ? weight : 0;
        holding->socket_bytes += bytes > 0 ? (__u64)bytes * weight : 0;
    }
    return 0;
}

__noinline int hold_own_memory(__u64 mm, __u32 process)
{
    struct holding *holding = mm ? holding_of(process, 0) : NULL;

    if (holding)
        holding->own_bytes = (memory_pages(mm, MM_ANONPAGES) + memory_pages(mm, MM_SWAPENTS))
                             << options.page_shift;
    return 0;
}

struct group_walk {
    __u64 ring, bytes;
};

static long add_next_group(__u32 group, struct group_walk *walk)
{
    __u64 list = find_buffer_ring(walk->ring, group);

    if (list)
        walk->bytes += (PEEK(struct io_buffer_list, list, mask) + 1) *
                       (__u64)buffer_length(list, tail_of_buffers(list) - 1);
    return 0;
}

__noinline int hold_ring(__u64 address, __u32 process)
{
    const __u64 sqe_bytes = 64, cqe_bytes = 16;
    __u32 flags = PEEK(struct io_ring_ctx, address, flags);
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);
    // A ring that children inherit is counted once.
    struct holding *holding =
        !ring || ring->record.process == process ? holding_of(process, 0) : NULL;

    if (!holding)
        return 0;
    struct group_walk walk = {address, holding->provided_bytes};

    holding->ring_bytes += (PEEK(struct io_ring_ctx, address, sq_entries) * sqe_bytes
                            << !!(flags & IORING_SETUP_SQE128)) +
                           (PEEK(struct io_ring_ctx, address, cq_entries) * cqe_bytes
                            << !!(flags & IORING_SETUP_CQE32));
    if (registrations_of(address) & REGISTERED_PROVIDED_BUFFERS)
        bpf_loop(GROUPS_LOOKED_AT, add_next_group, &walk, 0);
    holding->provided_bytes = walk.bytes;
    return 0;
}
