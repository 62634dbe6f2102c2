// What a TCP socket knows of its own past, with no probe's help.
#pragma once

#include "base.h"

#define TCP(socket, field) PEEK(struct tcp_sock, socket, field)

static __always_inline bool is_after(__u32 seq, __u32 other)
{
    return (__s32)(seq - other) > 0;
}

static __always_inline bool is_tcp(__u64 socket)
{
    return PEEK(struct sock, socket, sk_protocol) == IPPROTO_TCP &&
           PEEK(struct sock, socket, sk_type) == SOCK_STREAM;
}

static __always_inline __u32 tcp_state(__u64 socket)
{
    return PEEK(struct sock, socket, __sk_common.skc_state);
}

static __always_inline __u16 local_port(__u64 socket)
{
    return __builtin_bswap16(PEEK(struct inet_sock, socket, inet_sport));
}

// The kernel counts a FIN as a byte.
static __always_inline __u64 bytes_received(__u64 socket)
{
    __u64 has_fin = PEEK(struct sock, socket, __sk_common.skc_flags) >> SOCK_DONE & 1;

    return excess(TCP(socket, bytes_received), has_fin);
}

static __always_inline __u64 bytes_sent(__u64 socket)
{
    return excess(TCP(socket, bytes_sent), TCP(socket, bytes_retrans));
}

static __always_inline __u32 segments_sent(__u64 socket)
{
    return excess(TCP(socket, data_segs_out), TCP(socket, total_retrans));
}

// An accepted socket is a copy of its listener, backlog and all.
static __always_inline bool has_backlog(__u64 socket)
{
    return PEEK(struct sock, socket, sk_max_ack_backlog);
}

// This also finds those of listen(fd, 0): only the end that connected counts its SYN as an
// acknowledged byte. The counts agree only while the socket is locked.
static __always_inline bool was_accepted(__u64 socket)
{
    __u32 in_flight = TCP(socket, snd_nxt) - TCP(socket, snd_una);

    return has_backlog(socket) || (TCP(socket, data_segs_in) &&
                                   TCP(socket, bytes_acked) + in_flight == bytes_sent(socket));
}

// The kernel notes in which tick data last arrived, so that was more than this long ago, and less
// than two ticks more.
static __always_inline __s64 least_age_of_arrival(__u64 socket)
{
    __u32 arrived = PEEK(struct inet_connection_sock, socket, icsk_ack.lrcvtime);

    return ((__s64)(__s32)(bpf_jiffies64() - arrived) - 1) * options.tick_ns;
}

// When data last arrived. `stamp_us` is a finer stamp of the socket's, which is that of the arrival
// unless something else has moved it since. A stamp that the tick rules out gives way to the latest
// time that the tick allows.
__noinline __u64 last_arrival_ns(__u64 socket, __u64 stamp_us)
{
    __u64 now = bpf_ktime_get_ns();
    __s64 least = least_age_of_arrival(socket), age = now - stamp_us * 1000;

    // The tick can be late, which makes an arrival seem older or younger than it is.
    if (age >= least - (__s64)options.tick_ns && age <= least + 3 * (__s64)options.tick_ns)
        return now - (age > 0 ? age : 0);
    return now - (least > 0 ? least : 0);
}

// Whether data waits for the link: in this host's queues, or behind the congestion window.
static __always_inline bool is_congested(__u64 socket)
{
    const __u64 longest_transmit_ns = 1000000;
    __u32 sent = TCP(socket, snd_nxt), packets = TCP(socket, packets_out);
    bool has_room = sent - TCP(socket, snd_una) + TCP(socket, mss_cache) <= TCP(socket, snd_wnd);

    if (!packets || !has_room)
        return false;
    // The count starts at one, and has each packet's size until the device has sent it.
    if (PEEK(struct sock, socket, sk_wmem_alloc.refs.counter) > 1 &&
        excess(bpf_ktime_get_ns(), TCP(socket, tcp_wstamp_ns)) > longest_transmit_ns)
        return true;
    return TCP(socket, write_seq) != sent &&
           (packets >= TCP(socket, snd_cwnd) ||
            PEEK(struct sock, socket, sk_wmem_alloc.refs.counter) > 1);
}

// Whether the peer acknowledges replies with its next request, and hardly ever apart from it.
static __always_inline bool acks_with_requests(__u64 socket)
{
    __u32 with_data = TCP(socket, data_segs_in);

    return TCP(socket, segs_in) - with_data <= with_data / 16;
}
