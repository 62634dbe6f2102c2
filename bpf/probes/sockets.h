// How long data waits in a TCP or MPTCP socket: to be read, or to be let out by Nagle's algorithm.
// The same programs tell probes/replies.h of arrivals and reads.
#pragma once

#include "lib/delays.h"
#include "replies.h"

#define SOCKET_WATCH_BITS 13
#define SOCKET_WATCHES (1 << SOCKET_WATCH_BITS)

// A segment names no process, so every socket on the host may have a slot. Its reader tells whose
// it is. One segment at a time is timed.
struct socket_watch {
    __u64 socket;
    __u64 arrived_ns; // zero when none is being timed
    __u32 arrived_seq;
    __u32 process;        // that read it last; zero for an untracked one
    __u32 read_seq;       // after that read. If the socket has another, `process` means nothing
    __u32 unread_jiffies; // when an inspection first found data behind that read, or zero
};

struct socket_watch socket_watches[SOCKET_WATCHES] SEC(".bss.sockets");

static __always_inline struct socket_watch *socket_watch_of(__u64 socket)
{
    return &socket_watches[socket * HASH_FACTOR >> (64 - SOCKET_WATCH_BITS)];
}

// NULL while another socket's segment is being timed there.
static __always_inline struct socket_watch *claim_socket_watch(__u64 socket)
{
    struct socket_watch *watch = socket_watch_of(socket);

    if (watch->socket == socket)
        return watch;
    if (is_in_window(watch->arrived_ns) &&
        bpf_ktime_get_ns() - watch->arrived_ns < LONGEST_CLAIM_NS)
        return NULL;
    *watch = (struct socket_watch){.socket = socket};
    return watch;
}

static __always_inline bool is_mptcp(__u64 socket)
{
    return can_follow_mptcp() && RARELY(PEEK(struct sock, socket, sk_protocol) == IPPROTO_MPTCP);
}

// Where the stream has been read to, and where what has arrived ends.
static __always_inline __u32 read_seq(__u64 socket)
{
    return is_mptcp(socket) ? PEEK(struct mptcp_sock, socket, bytes_consumed)
                            : PEEK(struct tcp_sock, socket, copied_seq);
}

static __always_inline __u32 received_seq(__u64 socket)
{
    return is_mptcp(socket) ? PEEK(struct mptcp_sock, socket, bytes_received)
                            : PEEK(struct tcp_sock, socket, rcv_nxt);
}

// The socket that the program reads, which for an MPTCP subflow is its connection.
static __always_inline __u64 socket_read_for(__u64 socket)
{
    if (!can_follow_mptcp() || !RARELY(PEEK(struct tcp_sock, socket, is_mptcp)))
        return socket;
    __u64 subflow = PEEK(struct inet_connection_sock, socket, icsk_ulp_data);

    return PEEK(struct mptcp_subflow_context, subflow, conn);
}

// For a segment that is about to be processed. The kernel's stamp is still that of the socket's
// last send, read or segment, so this gives the least that the held data has waited.
static __always_inline void note_nagle(struct socket_watch *watch, __u64 socket, __u64 segment)
{
    __u32 sent = PEEK(struct tcp_sock, socket, snd_nxt);
    __u32 held = PEEK(struct tcp_sock, socket, write_seq) - sent;

    if (!held || held >= PEEK(struct tcp_sock, socket, mss_cache))
        return;
    struct tcp_sock *tcp = (struct tcp_sock *)socket;
    __u32 acked = PEEK(struct tcp_sock, socket, snd_una);
    __u32 small_end = PEEK(struct tcp_sock, socket, snd_sml);
    bool has_room =
        sent + held - acked <= PEEK(struct tcp_sock, socket, snd_wnd) &&
        PEEK(struct tcp_sock, socket, packets_out) < PEEK(struct tcp_sock, socket, snd_cwnd);
    // Only a small segment in flight holds data back, and its ACK lets the data go.
    bool frees_it = (__s32)(small_end - acked) > 0 &&
                    (__s32)(PEEK(struct tcp_skb_cb, segment, ack_seq) - small_end) >= 0;

    if (has_room && frees_it && !BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle) &&
        watch->read_seq == PEEK(struct tcp_sock, socket, copied_seq))
        count_delay(watch->process, STAGE_NAGLE,
                    excess(bpf_ktime_get_ns(), PEEK(struct tcp_sock, socket, tcp_mstamp) * 1000),
                    1);
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_segment, void *sock, void *buffer)
{
    __u64 socket = ADDRESS(sock);
    __u64 segment = ADDRESS(buffer) + bpf_core_field_offset(struct sk_buff, cb);
    struct socket_watch *watch = socket_watch_of(socket);

    charge(COST_OF_DELAY);
    if (RARELY(read_mostly.stopped))
        return 0;
    if (options.track_delays && watch->socket == socket && watch->process)
        note_nagle(watch, socket, segment);
    notice_hold(socket);
    __u32 seq = PEEK(struct tcp_skb_cb, segment, seq);
    __u32 bytes = PEEK(struct tcp_skb_cb, segment, end_seq) - seq;

    if (!bytes || seq != PEEK(struct tcp_sock, socket, rcv_nxt))
        return 0;
    bytes -= PEEK(struct tcp_skb_cb, segment, tcp_flags) & TCPHDR_FIN;
    __u64 now = bytes ? note_request(socket, ADDRESS(buffer), seq, bytes) : 0;

    if (!options.track_delays)
        return 0;
    socket = socket_read_for(socket);
    if (!(watch = claim_socket_watch(socket)))
        return 0;
    __u32 read = read_seq(socket);

    seq = received_seq(socket);
    if (is_in_window(watch->arrived_ns) && watch->arrived_seq - read < seq - read)
        return 0;
    watch->arrived_seq = seq;
    watch->arrived_ns = now ?: bpf_ktime_get_ns();
    return 0;
}

static __always_inline int note_read(__u64 socket, __u32 read, struct thread *thread)
{
    // A stamp further behind is that of an earlier socket at this address.
    const __u32 longest_read = 1 << 26;
    struct socket_watch *watch = thread ? claim_socket_watch(socket) : socket_watch_of(socket);

    if (!watch || watch->socket != socket)
        return 0;
    __u64 arrived = watch->arrived_ns;

    watch->process = thread ? thread->process : 0;
    watch->read_seq = read;
    watch->unread_jiffies = 0;
    if (read - watch->arrived_seq - 1 >= longest_read)
        return 0;
    watch->arrived_ns = 0;
    if (thread && is_in_window(arrived))
        count_delay(thread->process, STAGE_SOCKET, excess(bpf_ktime_get_ns(), arrived), 1);
    return 0;
}

// Runs after each piece that a receive copies, under every I/O model.
SEC("tp_btf/tcp_rcv_space_adjust")
int BPF_PROG(on_socket_read, void *sock)
{
    struct thread *thread = first_thread_of(bpf_get_current_task_btf());
    __u64 socket = ADDRESS(sock);
    __u32 read = PEEK(struct tcp_sock, socket, copied_seq);

    charge(COST_OF_DELAY);
    if (thread)
        note_request_read(socket, read, thread);
    return options.track_delays ? note_read(socket, read, thread) : 0;
}

// MPTCP's receives do not pass that tracepoint.
SEC("tp_btf/sock_recv_length")
int BPF_PROG(on_mptcp_read, void *sock, int result)
{
    __u64 socket = ADDRESS(sock);

    if (result <= 0 || !is_mptcp(socket))
        return 0;
    charge(COST_OF_DELAY);
    return note_read(socket, read_seq(socket), current_thread());
}
