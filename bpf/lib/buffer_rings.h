// Provided-buffer rings: how low each one runs, how far it falls short, and what it holds.
#pragma once

#include "files.h"

#define XA_CHUNK_SIZE 64
// Enough for the 16 bits of a group's id.
#define XA_LEVELS 3

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, struct buffer_ring_key);
    __type(value, struct buffer_ring);
} buffer_rings SEC(".maps");

// The group's struct io_buffer_list if it is a ring of buffers, and else zero.
__noinline __u64 find_buffer_ring(__u64 ring, __u32 group)
{
    __u64 list = buffer_list_in_array(ring, group);

    if (list)
        return is_buffer_ring(list) ? list : 0;
    __u32 rest = group;

    list = PEEK(struct io_ring_ctx, ring, io_bl_xa.xa_head);
    // An xarray marks its nodes by the low bits.
    for (int level = 0; level < XA_LEVELS && (list & 3) == 2; level++) {
        __u64 node = list - 2, shift = PEEK(struct xa_node, node, shift) & 31;
        __u64 slot = rest >> shift & (XA_CHUNK_SIZE - 1);

        rest -= slot << shift;
        list = peek_pointer(node + bpf_core_field_offset(struct xa_node, slots) + slot * 8);
    }
    return list && !rest && is_buffer_ring(list) ? list : 0;
}

static __always_inline __u16 tail_of_buffers(__u64 list)
{
    return PEEK(struct io_uring_buf, PEEK(struct io_buffer_list, list, buf_ring), resv);
}

// The length of the buffer that the ring has, or last had, at this position.
static __always_inline __u32 buffer_length(__u64 list, __u32 position)
{
    __u64 entry = PEEK(struct io_buffer_list, list, buf_ring) +
                  (position & PEEK(struct io_buffer_list, list, mask)) *
                      bpf_core_type_size(struct io_uring_buf);

    return PEEK(struct io_uring_buf, entry, len);
}

// How many buffers it would take to receive what waits in the file now.
__noinline __u32 buffers_wanted_by(__u64 file, __u32 buffer_bytes)
{
    if (kind_of_file(file) != FILE_SOCKET)
        return 1;
    __u64 sock = PEEK(struct socket, PEEK(struct file, file, private_data), sk);
    __u32 packets = PEEK(struct sock, sock, sk_receive_queue.qlen);

    if (PEEK(struct sock, sock, sk_protocol) == IPPROTO_UDP)
        return packets + PEEK(struct udp_sock, sock, reader_queue.qlen);
    if (!buffer_bytes || !is_plain_tcp(file))
        return packets;
    __u32 unread = PEEK(struct tcp_sock, sock, rcv_nxt) - PEEK(struct tcp_sock, sock, copied_seq);

    return (unread + buffer_bytes - 1) / buffer_bytes;
}

static __always_inline void note_refusal(struct buffer_ring *seen, __u64 file, __u16 tail)
{
    // A file that is refused again would have its data counted twice.
    if (seen->tail != tail || seen->first_refused == file || !seen->first_refused) {
        seen->tail = tail;
        seen->first_refused = file;
        seen->shortfall = 0;
    }
    seen->shortfall += buffers_wanted_by(file, seen->buffer_bytes);
    // A receive needs a buffer even to learn that nothing is left.
    if (seen->shortfall >= seen->worst_shortfall)
        seen->worst_shortfall = seen->shortfall + 1;
    seen->fewest = 0;
    seen->refusals++;
}

// For a completion that took a provided buffer, or found none. The ring's lock is held.
__noinline int note_buffer_use(__u64 request, __u32 process, __u32 ring_id, bool was_refused)
{
    __u16 traits = options.op_traits[(__u8)PEEK(struct io_kiocb, request, opcode)];

    // A send's ring holds data to send, so an empty one is no trouble.
    if ((traits & OP_SOCKET_FLAGS && !(traits & OP_RECEIVES)) || !(traits & OP_MOVES_BYTES) ||
        (was_refused && !(PEEK(struct io_kiocb, request, flags) & REQ_F_BUFFER_SELECT)))
        return 0;
    struct buffer_ring_key key = {PEEK(struct io_kiocb, request, ctx),
                                  buffer_group_of(request, traits & OP_SOCKET_FLAGS)};
    __u64 list = find_buffer_ring(key.ring, key.group);

    if (!list)
        return 0;
    struct buffer_ring *seen = bpf_map_lookup_elem(&buffer_rings, &key);
    __u16 tail = tail_of_buffers(list), left = tail - PEEK(struct io_buffer_list, list, head);

    if (RARELY(!seen || seen->ring != ring_id)) {
        struct buffer_ring first = {process, ring_id, PEEK(struct io_buffer_list, list, mask) + 1,
                                    left};

        bpf_map_update_elem(&buffer_rings, &key, &first, BPF_ANY);
        if (!(seen = bpf_map_lookup_elem(&buffer_rings, &key))) {
            lose(LOST_COUNTERS, 1);
            return 0;
        }
    }
    // A buffer that is consumed bit by bit shrinks, so the longest stands.
    __u32 length = buffer_length(list, tail - 1);

    if (length > seen->buffer_bytes)
        seen->buffer_bytes = length;
    if (left < seen->fewest)
        seen->fewest = left;
    if (RARELY(was_refused))
        note_refusal(seen, PEEK(struct io_kiocb, request, file), tail);
    return 0;
}
