// Work that is ready and not taken, and sockets held after their close. No event marks either, so
// the collector has this look at each ring and socket once an interval. What is still there at the
// next look is counted.
#pragma once

#include "rings.h"
#include "sockets.h"

// The detail is the age in nanoseconds.
DERIVED_COUNTER(backlog, backlog, KEYS(enum backlog_kind what : 8), VALUES(count));

// Of one ring's requests that wait on a poll. A later look begins at another bucket.
#define MOST_INSPECTED 512
#define MOST_HOLDERS 4
// A look cannot be preempted, so the nth ring gets an nth of these steps, and at least a few.
#define STEPS_FOR_ALL_RINGS 65536
#define FEWEST_STEPS 16
// This many waiting on one file are a crowd.
#define CROWD 16
// With more unread, a reader is likely holding its peer back on purpose.
#define MOST_UNREAD_BYTES 16384

// `state` names what waits, and is the same at the next look only if that was not taken.
__noinline int note_backlog(struct sighting *seen, __u32 process, __u32 kind, __u64 state,
                            __u32 count)
{
    __u32 now = bpf_jiffies64();

    if (!seen)
        return 0;
    if (!count || !seen->is_present || seen->state != state)
        *seen = (struct sighting){state, now, !!count};
    else
        COUNT(backlog, .process = process, .what = kind,
              .detail = (now - seen->jiffies) * options.tick_ns, .count = count);
    return 0;
}

// liburing moves the SQ's tail only when it submits, so a prepared SQE shows only as a change in
// the entry at the tail. Before the ring has wrapped, that entry is known to have been zero.
__noinline int has_prepared_sqe(__u64 address, struct ring *ring, __u32 tail)
{
    __u32 entries = PEEK(struct io_ring_ctx, address, sq_entries), index = tail & (entries - 1);
    __u64 order = PEEK(struct io_ring_ctx, address, sq_array);
    __u64 words[5] = {};

    if (!ring || ring->record.flags & (IORING_SETUP_SQ_REWIND | IORING_SETUP_SQE_MIXED))
        return false;
    // A program that fills the index array as it goes may keep its SQEs anywhere.
    if (order && ((__u32)peek_pointer(order + index * sizeof(__u32)) != index ||
                  (!tail && entries > 1 && peek_pointer(order) >> 32 != 1)))
        return false;
    __u64 size = ring->record.flags & IORING_SETUP_SQE128 ? 128 : 64;

    bpf_probe_read_kernel(words, sizeof(words),
                          (void *)(PEEK(struct io_ring_ctx, address, sq_sqes) + index * size));
    __u64 content =
        (((words[0] * HASH_FACTOR + words[1]) * HASH_FACTOR + words[2]) * HASH_FACTOR + words[3]) *
            HASH_FACTOR +
        words[4];

    if (ring->idle_sq_tail != tail || tail < entries) {
        ring->idle_sq_tail = tail;
        ring->idle_sqe = tail < entries ? 0 : content;
    }
    return content != ring->idle_sqe;
}

// Whether nothing but requests keeps this request's socket open.
__noinline int holds_closed_socket(__u64 request)
{
    __u64 file = PEEK(struct io_kiocb, request, file);
    __u64 is_fixed = PEEK(struct io_kiocb, request, flags) & REQ_F_FIXED_FILE;
    __u64 references = file_references(file), holders = 0;

    if (is_fixed)
        references = references == 1 ? fixed_file_references(request) : 0;
    if (!references || references > MOST_HOLDERS || kind_of_file(file) != FILE_SOCKET)
        return false;
    __u64 queue =
        PEEK(struct file, file, private_data) + bpf_core_field_offset(struct socket, wq.wait.head);
    __u64 node = peek_pointer(queue);

    for (int step = 0; step < MOST_HOLDERS && node != queue; step++, node = peek_pointer(node)) {
        __u64 entry = CONTAINER(struct wait_queue_entry, node, entry);
        __u64 waiter = PEEK(struct wait_queue_entry, entry, private) & ~1ULL;
        __u64 differs = (PEEK(struct io_kiocb, waiter, file) ^ file) |
                        ((PEEK(struct io_kiocb, waiter, flags) & REQ_F_FIXED_FILE) ^ is_fixed);

        holders += 1 - ((differs | -differs) >> 63);
    }
    return holders == references;
}

__noinline int waits_in_a_crowd(__u64 request)
{
    bool is_poll = options.op_traits[(__u8)PEEK(struct io_kiocb, request, opcode)] & OP_POLL_ADD;
    __u64 poll = is_poll ? request : PEEK(struct io_kiocb, request, apoll);
    __u64 own = poll + bpf_core_field_offset(struct io_poll, wait.entry), node = own;

    // The list is a circle, with the queue's head in it.
    for (int step = 0; step < CROWD; step++) {
        node = peek_pointer(node);
        if (!node || node == own)
            return false;
    }
    return true;
}

struct poll_walk {
    __u64 table, node, witness;
    __u32 bucket, buckets_left, inspected, held, crowded;
};

__noinline int visit_next_poll(struct poll_walk *walk)
{
    if (!walk)
        return 1;
    if (!walk->node) {
        if (!walk->buckets_left)
            return 1;
        __u32 mask = (1 << PEEK(struct io_hash_table, walk->table, hash_bits)) - 1;
        __u64 bucket = PEEK(struct io_hash_table, walk->table, hbs) +
                       (walk->bucket++ & mask) * bpf_core_type_size(struct io_hash_bucket);

        walk->buckets_left--;
        walk->node = PEEK(struct io_hash_bucket, bucket, list.first);
        return 0;
    }
    __u64 request = CONTAINER(struct io_kiocb, walk->node, hash_node);

    walk->node = peek_pointer(walk->node);
    walk->crowded += waits_in_a_crowd(request);
    if (holds_closed_socket(request)) {
        walk->held++;
        // The oldest comes last in its bucket.
        walk->witness = request;
    }
    return ++walk->inspected >= MOST_INSPECTED;
}

static long next_poll(__u32 step, struct poll_walk *walk)
{
    return !!visit_next_poll(walk);
}

static __always_inline void walk_polls(struct poll_walk *walk, __u64 table, __u32 steps)
{
    if (!table)
        return;
    walk->table = table;
    walk->node = 0;
    walk->buckets_left = 1 << PEEK(struct io_hash_table, table, hash_bits);
    bpf_loop(steps, next_poll, walk, 0);
}

static __always_inline __u64 inode_number(__u64 request)
{
    __u64 file = PEEK(struct io_kiocb, request, file);
    __u64 inode = PEEK(struct file, file, f_inode);

    return PEEK(struct inode, inode, i_ino);
}

// A close just before a cancel is routine, so one such request is followed from look to look.
static __always_inline void inspect_polls(__u64 address, struct ring *ring, __u32 steps)
{
    struct poll_walk walk = {.bucket = bpf_get_prandom_u32()};
    struct sighting *seen = &ring->sightings[BACKLOG_CLOSED];

    walk_polls(&walk, address + bpf_core_field_offset(struct io_ring_ctx, cancel_table), steps);
    walk_polls(&walk, locked_cancel_table(address), steps);
    bool remains = seen->is_present && PEEK(struct io_kiocb, ring->witness, ctx) == address &&
                   inode_number(ring->witness) == seen->state && holds_closed_socket(ring->witness);

    if (!remains)
        ring->witness = walk.witness;
    note_backlog(seen, ring->record.process, BACKLOG_CLOSED, inode_number(ring->witness),
                 walk.held ?: remains);
    // A server may keep a few accepts or receives waiting on one socket, beside its connections'.
    // So many need no second look.
    if (walk.crowded > MOST_INSPECTED / 2)
        COUNT(backlog, .process = ring->record.process, .what = BACKLOG_PILED,
              .count = walk.crowded);
}

// False if the slot has no open ring.
__noinline int inspect_ring(__u32 slot, __u32 steps)
{
    __u64 address;
    struct ring *ring = ring_in_slot(slot, &address);

    if (!ring || PEEK(struct io_ring_ctx, address, refs.data) != ring->fingerprint ||
        is_ring_closed(address))
        return false;
    __u64 queues = PEEK(struct io_ring_ctx, address, rings);
    __u32 process = ring->record.process;
    __u32 sq_head = PEEK(struct io_rings, queues, sq.head);
    __u32 sq_tail = PEEK(struct io_rings, queues, sq.tail);
    __u32 cq_head = PEEK(struct io_rings, queues, cq.head);
    __u32 cq_tail = PEEK(struct io_rings, queues, cq.tail);
    // CQEs that did not fit stay in the kernel until a call fetches them.
    bool has_overflowed = PEEK(struct io_rings, queues, sq_flags.counter) & IORING_SQ_CQ_OVERFLOW;
    __u32 unsubmitted = sq_tail - sq_head ?: has_prepared_sqe(address, ring, sq_tail);

    note_backlog(&ring->sightings[BACKLOG_UNSUBMITTED], process, BACKLOG_UNSUBMITTED, sq_head,
                 unsubmitted);
    note_backlog(&ring->sightings[BACKLOG_DEFERRED], process, BACKLOG_DEFERRED, cq_tail,
                 ring->record.flags & IORING_SETUP_DEFER_TASKRUN && has_deferred_work(address));
    note_backlog(&ring->sightings[BACKLOG_UNREAPED], process, BACKLOG_UNREAPED, cq_head,
                 cq_tail - cq_head ?: has_overflowed);
    inspect_polls(address, ring, steps);
    return true;
}

static long inspect_next_ring(__u32 slot, __u32 *rings_seen)
{
    *rings_seen += inspect_ring(slot, FEWEST_STEPS + STEPS_FOR_ALL_RINGS / (*rings_seen + 1));
    return 0;
}

static long inspect_socket(__u32 index, void *unused)
{
    struct socket_watch *watch = &socket_watches[index & (SOCKET_WATCHES - 1)];
    __u64 socket = watch->socket;
    __u32 process = watch->process, read = watch->read_seq, now = bpf_jiffies64();

    if (!process)
        return 0;
    if (read_seq(socket) != read || !PEEK(struct sock, socket, sk_socket)) {
        watch->process = 0;
        return 0;
    }
    // A FIN takes a sequence number too, so only an established socket is judged.
    if (received_seq(socket) - read - 1 >= MOST_UNREAD_BYTES ||
        PEEK(struct sock, socket, __sk_common.skc_state) != TCP_ESTABLISHED)
        return 0;
    __u32 since = watch->unread_jiffies;

    if (since)
        COUNT(backlog, .process = process, .what = BACKLOG_UNREAD,
              .detail = (now - since) * options.tick_ns, .count = 1);
    else
        watch->unread_jiffies = now;
    return 0;
}

// Never attached; the collector runs it.
SEC("raw_tp")
int inspect_backlog(void *context)
{
    __u32 rings_seen = 0;

    bpf_loop(ring_slots_used(), inspect_next_ring, &rings_seen, 0);
    bpf_loop(SOCKET_WATCHES, inspect_socket, NULL, 0);
    return 0;
}
