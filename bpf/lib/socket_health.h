// Trouble at a socket, from what the socket itself counts: drops, a queue that is not taken, and
// time in which a small buffer held TCP back. The walk over the descriptors finds the sockets, and
// each look then reads them all.
#pragma once

#include "abi/connections.h"
#include "files.h"
#include "tcp.h"
#include "threads.h"
#include "young_sockets.h"

#define MOST_WATCHED 8192
#define MOST_WAITERS 1024
// What setsockopt makes of 64 KiB.
#define SMALL_BUFFER_BYTES (128 << 10)

// By the socket's address.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MOST_WATCHED);
    __type(key, __u64);
    __type(value, struct watched_socket);
} watched_sockets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MOST_WATCHED);
    __type(key, struct health_key);
    __type(value, struct health);
} socket_health SEC(".maps");

// At the last look, and added since.
__u32 sockets_watched;

// Zero once its last descriptor is closed.
static __always_inline __u64 inode_of_socket(__u64 socket)
{
    __u64 file = PEEK(struct socket, PEEK(struct sock, socket, sk_socket), file);

    return PEEK(struct inode, PEEK(struct file, file, f_inode), i_ino);
}

// The smaller of the buffers whose size the program has set, or else all ones.
__noinline __u32 set_buffer_bytes(__u64 socket)
{
    struct sock *sock = (struct sock *)socket;
    __u32 locks = BPF_CORE_READ_BITFIELD_PROBED(sock, sk_userlocks);
    __u32 to_send = locks & SOCK_SNDBUF_LOCK ? PEEK(struct sock, socket, sk_sndbuf) : ~0U;
    __u32 to_receive = locks & SOCK_RCVBUF_LOCK ? PEEK(struct sock, socket, sk_rcvbuf) : ~0U;

    return to_send < to_receive ? to_send : to_receive;
}

// The stretch in progress is not in the kernel's sum yet.
__noinline __u32 chrono_ticks(__u64 socket, __u32 type)
{
    __u64 sums = socket + bpf_core_field_offset(struct tcp_sock, chrono_stat);
    __u32 ticks = peek_pointer(sums + (type - TCP_CHRONO_BUSY) * sizeof(__u32));
    struct tcp_sock *tcp = (struct tcp_sock *)socket;

    if (BPF_CORE_READ_BITFIELD_PROBED(tcp, chrono_type) == type)
        ticks += (__u32)bpf_jiffies64() - (__u32)TCP(socket, chrono_start);
    return ticks;
}

// For each socket that a target holds. The past of one that may be older than the attach is left
// out.
__noinline int watch_socket(__u64 socket, __u32 process, bool may_be_old)
{
    bool is_udp = PEEK(struct sock, socket, sk_protocol) == IPPROTO_UDP &&
                  PEEK(struct sock, socket, sk_type) == SOCK_DGRAM;

    if (!is_udp && !is_tcp(socket))
        return 0;
    struct watched_socket new = {
        .process = process, .held_round = socket_walk.round, .port = local_port(socket)};

    new.kind = is_udp ? SOCKET_UDP : tcp_state(socket) == TCP_LISTEN ? SOCKET_LISTENER : SOCKET_TCP;
    if (new.kind == SOCKET_LISTENER)
        note_listener(socket, process);
    if (new.kind == SOCKET_TCP) {
        // Half of the table is kept for the other kinds, of which there are few.
        if (tcp_state(socket) == TCP_CLOSE || sockets_watched >= MOST_WATCHED / 2 ||
            (has_backlog(socket) && set_buffer_bytes(socket) > SMALL_BUFFER_BYTES))
            return 0;
        new.port = has_backlog(socket) ? new.port : 0;
    }
    struct watched_socket *present = bpf_map_lookup_elem(&watched_sockets, &socket);

    new.inode = inode_of_socket(socket);
    if (present && present->inode == new.inode && present->kind == new.kind) {
        // After a fork two processes hold it. It passes on only when its owner has let it go.
        if (present->process == process ||
            socket_walk.round - present->held_round > socket_walk.stride) {
            present->process = process;
            present->held_round = socket_walk.round;
        }
        present->port = new.port;
        return 0;
    }
    if (may_be_old) {
        new.drops = socket_drops(socket);
        new.looked_jiffies = bpf_jiffies64();
        new.chrono[0] = chrono_ticks(socket, TCP_CHRONO_RWND_LIMITED);
        new.chrono[1] = chrono_ticks(socket, TCP_CHRONO_SNDBUF_LIMITED);
    }
    if (bpf_map_update_elem(&watched_sockets, &socket, &new, BPF_ANY))
        lose(LOST_CONNECTIONS, 1);
    sockets_watched++;
    return 0;
}

// Not inlined, so that its two structs are off its callers' stacks.
static __noinline struct health *health_of(struct watched_socket *watched)
{
    struct health_key key = {watched->process, watched->port, watched->kind};
    struct health none = {};

    bpf_map_update_elem(&socket_health, &key, &none, BPF_NOEXIST);
    return bpf_map_lookup_elem(&socket_health, &key);
}

static __always_inline void take_drops(struct health *health, struct watched_socket *watched,
                                       __u64 socket)
{
    __u32 drops = socket_drops(socket);

    __sync_fetch_and_add(&health->drops, drops - __sync_lock_test_and_set(&watched->drops, drops));
}

struct waiter_walk {
    __u64 head, node;
    __u32 woken_by_all;
};

static long count_next_waiter(__u32 step, struct waiter_walk *walk)
{
    walk->node = peek_pointer(walk->node);
    if (!walk->node || walk->node == walk->head)
        return 1;
    __u64 entry = CONTAINER(struct wait_queue_entry, walk->node, entry);

    walk->woken_by_all += ~PEEK(struct wait_queue_entry, entry, flags) & WQ_FLAG_EXCLUSIVE;
    return 0;
}

// The epoll sets, polls and rings that every new connection wakes.
__noinline __u32 count_waiters(__u64 socket)
{
    __u64 head =
        PEEK(struct sock, socket, sk_socket) + bpf_core_field_offset(struct socket, wq.wait.head);
    // From a start that it knows, the verifier would follow each count that the loop can reach.
    __u32 start = bpf_jiffies64();
    struct waiter_walk walk = {head, head, start};

    bpf_loop(MOST_WAITERS, count_next_waiter, &walk, 0);
    return walk.woken_by_all - start;
}

// A connection that has sent nothing still has the tick of its birth as that of its last send.
static __always_inline __u64 longest_wait_for_accept(__u64 socket)
{
    __u64 first = PEEK(struct inet_connection_sock, socket, icsk_accept_queue.rskq_accept_head);
    __u64 connection = PEEK(struct request_sock, first, sk);
    __s32 ticks = bpf_jiffies64() - TCP(connection, lsndtime);

    // It may have been accepted, and its memory used again, since the head was read.
    if (!first || !connection || ticks <= 0 ||
        first != PEEK(struct inet_connection_sock, socket, icsk_accept_queue.rskq_accept_head))
        return 0;
    return ticks * options.tick_ns;
}

static __always_inline void look_at_listener(struct health *health, __u64 socket)
{
    __u64 waited = longest_wait_for_accept(socket);
    __u32 waiters = count_waiters(socket);

    health->limit = PEEK(struct sock, socket, sk_max_ack_backlog);
    health->queued += PEEK(struct sock, socket, sk_ack_backlog);
    health->oldest_ns = waited > health->oldest_ns ? waited : health->oldest_ns;
    health->waiters = waiters > health->waiters ? waiters : health->waiters;
}

// The ticks since the last look in which a small buffer held the socket back, if they are many.
__noinline __u32 take_stall(struct watched_socket *watched, __u64 socket)
{
    const __u32 least_share = 4;

    if (!watched)
        return 0;
    __u32 buffer = set_buffer_bytes(socket), now = bpf_jiffies64();
    __u32 by_window = chrono_ticks(socket, TCP_CHRONO_RWND_LIMITED);
    __u32 by_buffer = chrono_ticks(socket, TCP_CHRONO_SNDBUF_LIMITED);
    __u32 passed = watched->looked_jiffies
                       ? now - watched->looked_jiffies
                       : chrono_ticks(socket, TCP_CHRONO_BUSY) + by_window + by_buffer;
    __s32 stalled = by_buffer - watched->chrono[1];

    // A slow reader shuts its window. One that is open, and too narrow for a segment, is no sign
    // of that: TCP then sends only when a timer fires.
    if (TCP(socket, snd_wnd) && buffer / 2 < TCP(socket, mss_cache))
        stalled += by_window - watched->chrono[0];
    watched->chrono[0] = by_window;
    watched->chrono[1] = by_buffer;
    watched->looked_jiffies = now;
    if (buffer > SMALL_BUFFER_BYTES || stalled <= 0 || stalled * least_share < passed)
        return 0;
    return (__u32)stalled < passed ? stalled : passed;
}

static long look_at_socket(void *map, __u64 *address, struct watched_socket *watched, void *unused)
{
    __u64 socket = *address;

    if (inode_of_socket(socket) != watched->inode || watched->is_settled) {
        bpf_map_delete_elem(&watched_sockets, &socket);
        return 0;
    }
    sockets_watched++;
    __u32 stalled = watched->kind == SOCKET_TCP ? take_stall(watched, socket) : 0;
    bool has_news = watched->kind == SOCKET_UDP ? socket_drops(socket) != watched->drops : stalled;
    struct health *health =
        has_news || watched->kind == SOCKET_LISTENER ? health_of(watched) : NULL;

    if (!health)
        return 0;
    if (watched->kind == SOCKET_TCP) {
        health->stalled_ns += stalled * options.tick_ns;
        health->limit = set_buffer_bytes(socket);
        return 0;
    }
    take_drops(health, watched, socket);
    if (watched->kind == SOCKET_LISTENER)
        look_at_listener(health, socket);
    else
        health->limit = PEEK(struct sock, socket, sk_rcvbuf);
    return 0;
}

// After the walk over the descriptors.
static __always_inline void look_at_sockets(void)
{
    sockets_watched = 0;
    bpf_for_each_map_elem(&watched_sockets, look_at_socket, NULL, 0);
}

// Takes the last drops of a listener that the current thread is closing.
__noinline int note_listener_end(__u64 socket)
{
    struct thread *thread = thread_at_any_time(bpf_get_current_task_btf());
    struct watched_socket *watched = bpf_map_lookup_elem(&watched_sockets, &socket);
    struct watched_socket unseen = {.port = local_port(socket), .kind = SOCKET_LISTENER};

    note_listener(socket, 0);
    if (!watched || watched->port != unseen.port || watched->kind != SOCKET_LISTENER ||
        watched->is_settled) {
        if (!thread)
            return 0;
        unseen.process = thread->process;
        watched = &unseen;
    }
    struct health *health = socket_drops(socket) != watched->drops ? health_of(watched) : NULL;

    watched->is_settled = true;
    if (health) {
        take_drops(health, watched, socket);
        health->limit = PEEK(struct sock, socket, sk_max_ack_backlog);
    }
    return 0;
}
