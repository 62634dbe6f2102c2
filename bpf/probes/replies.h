// The `replies` table's counts and times. An exchange on an accepted connection begins when data
// arrives, is owed an answer once that data is read, and ends with the next data that is sent.
#pragma once

#include "slow_replies.h"

DERIVED_COUNTER(replies, replies,
                KEYS(__u32 time_bucket
                     : BUCKET_BITS;
                     __u32 port : 16),
                VALUES(weight, timed, weighted_ns));
COUNTER(odd_replies, replies, KEYS(__u32 port : 16), VALUES(count, ambiguous, unanswered));

// Data that is read with no send in between may be one request in parts, several requests, or one
// that needs no answer and then another. If it arrived further apart than this, the difference
// matters, and the reply gets no time.
#define LONGEST_PAUSE_NS 1000000

static __always_inline __u64 window_id(void)
{
    return options.has_budget ? shared.window_opened_ns + 1 : 1;
}

// What happened on the connection before this window is unknown. All up to `read_seq` was read.
static __always_inline void meet_connection(struct connection *connection, __u64 socket,
                                            __u32 read_seq)
{
    connection->window = window_id();
    connection->is_past_unknown = true;
    connection->is_ambiguous = false;
    connection->unread_ns = connection->arrived_ns = 0;
    connection->taken_seq = read_seq;
    connection->sent_seq = TCP(socket, snd_nxt);
    __builtin_memset(&connection->notes, 0, sizeof(connection->notes));
}

static __always_inline void count_traced(struct connection *connection, bool is_out, __u32 bytes,
                                         __u32 segments)
{
    if (options.has_budget)
        COUNT_SHARED(traffic, .process = connection->process, .port = connection->port,
                     .is_out = is_out, .is_traced = true, .bytes = bytes,
                     .segments = segments ?: 1);
}

static __always_inline __u32 segments_in(__u64 buffer)
{
    __u64 shared_info = PEEK(struct sk_buff, buffer, head) + PEEK(struct sk_buff, buffer, end);

    return options.has_budget ? PEEK(struct skb_shared_info, shared_info, gso_segs) : 0;
}

// For data that begins at `seq`, in order, and is about to be queued. Returns the time, if it read
// the clock.
static __always_inline __u64 note_request(__u64 socket, __u64 buffer, __u32 seq, __u32 bytes)
{
    struct connection *connection = connection_of(socket);
    __u64 now = 0;

    if (!connection)
        return 0;
    if (RARELY(connection->window != window_id()))
        meet_connection(connection, socket, TCP(socket, copied_seq));
    count_traced(connection, false, bytes, segments_in(buffer));
    if (connection->unread_ns)
        return 0;
    if (RARELY(seq != connection->taken_seq))
        connection->unread_ns = last_arrival_ns(socket, TCP(socket, tcp_mstamp));
    else
        connection->unread_ns = now = bpf_ktime_get_ns();
    exchange_arrived(connection, socket);
    return now;
}

static __always_inline void note_request_read(__u64 socket, __u32 read_seq, struct thread *thread)
{
    struct connection *connection = connection_of(socket);

    if (RARELY(!connection) && !(connection = adopt_connection(socket, thread->process)))
        return;
    if (RARELY(connection->window != window_id()))
        meet_connection(connection, socket, read_seq - 1);
    connection->process = thread->process;
    connection->held_round = socket_walk.round;
    note_step(thread, socket);
    // The rest of an arrival belongs to the exchange that its first part began.
    if (!is_after(read_seq, connection->taken_seq))
        return;
    __u64 arrived = connection->unread_ns ?: last_arrival_ns(socket, TCP(socket, tcp_mstamp));

    connection->taken_seq = TCP(socket, rcv_nxt);
    connection->unread_ns = 0;
    connection->is_past_unknown = false;
    if (connection->arrived_ns) {
        connection->is_ambiguous |= excess(arrived, connection->arrived_ns) > LONGEST_PAUSE_NS;
        return;
    }
    connection->arrived_ns = arrived;
    exchange_read(connection, socket, thread);
}

#define NO_REQUEST 0
#define CANNOT_TELL 1

// For the first data that a window sees sent on a connection, with no read before it. Returns when
// the request arrived that it answers. Without this, a window would see no reply that is longer
// than itself.
__noinline __u64 arrival_before_window(__u64 socket, __u32 bytes)
{
    __u32 received = TCP(socket, rcv_nxt);

    // This is where the peer's stream stood when it last acknowledged something.
    if (TCP(socket, snd_wl1) == received || !TCP(socket, data_segs_in))
        return NO_REQUEST;
    if (TCP(socket, copied_seq) != received || TCP(socket, packets_out))
        return CANNOT_TELL;
    // That stamp is of the last acknowledgement, and is renewed only after this send.
    bool has_stamp = acks_with_requests(socket) && bytes_sent(socket) > bytes;
    __u64 arrived = last_arrival_ns(socket, has_stamp ? TCP(socket, delivered_mstamp) : 0);

    return options.has_budget && arrived > shared.window_opened_ns ? shared.window_opened_ns
                                                                   : arrived;
}

static __always_inline void count_reply(void *context, struct connection *connection, __u64 socket)
{
    // TCP has just read the clock for this send.
    __u64 ns = excess(TCP(socket, tcp_clock_cache), connection->arrived_ns);

    if (RARELY(connection->is_ambiguous)) {
        COUNT_SHARED(odd_replies, .process = connection->process, .port = connection->port,
                     .count = 1, .ambiguous = 1);
    } else {
        COUNT_DURATION(replies, ns, 1, .process = connection->process, .port = connection->port);
        exchange_answered(context, connection, socket, ns);
    }
    connection->arrived_ns = 0;
    connection->is_ambiguous = false;
}

// A connection that is made and answered between two walks, and read before the window.
static __always_inline struct connection *adopt_on_send(__u64 socket)
{
    if (!options.has_budget || !has_backlog(socket) || !is_tcp(socket) ||
        !PEEK(struct sock, socket, sk_lock.owned))
        return NULL;
    struct thread *thread = current_thread();

    return thread ? adopt_connection(socket, thread->process) : NULL;
}

// A segment passes here once for each device on its way. The syscall's return would be too late: on
// loopback, the peer's next request can overtake it.
SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_transmit, void *sk_buff)
{
    __u64 buffer = ADDRESS(sk_buff), socket = PEEK(struct sk_buff, buffer, sk);

    charge(COST_OF_DELAY);
    if (!socket || RARELY(read_mostly.stopped))
        return 0;
    struct connection *connection = connection_of(socket);

    if (!connection && !(connection = adopt_on_send(socket)))
        return 0;
    __u64 header =
        PEEK(struct sk_buff, buffer, head) + PEEK(struct sk_buff, buffer, transport_header);
    __u32 seq = __builtin_bswap32(PEEK(struct tcphdr, header, seq));
    __u32 header_bytes = (peek_pointer(header + TCP_DATA_OFFSET_BYTE) >> 4 & 15) * 4;
    __u32 bytes = PEEK(struct sk_buff, buffer, len) - header_bytes -
                  (header - PEEK(struct sk_buff, buffer, data));

    if (!bytes)
        return 0;
    if (RARELY(connection->window != window_id()))
        meet_connection(connection, socket, TCP(socket, copied_seq));
    // A segment that had to wait for a neighbour's address comes after snd_nxt has moved on.
    if (seq != connection->sent_seq &&
        (seq != TCP(socket, snd_nxt) || seq + bytes == connection->sent_seq))
        return 0;
    connection->sent_seq = seq + bytes;
    if (RARELY(connection->is_past_unknown)) {
        __u64 arrived = arrival_before_window(socket, bytes);

        connection->is_past_unknown = false;
        if (arrived == CANNOT_TELL)
            return 0;
        connection->arrived_ns = arrived;
    }
    count_traced(connection, true, bytes, segments_in(buffer));
    if (connection->arrived_ns)
        count_reply(ctx, connection, socket);
    return 0;
}
