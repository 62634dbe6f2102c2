// A sample of the replies, each with its thread's last times off the CPU. The collector splits a
// reply's time by those, and by the looks at the thread before them.
#pragma once

#include "lib/connections.h"
#include "lib/poses.h"

// A thread sends about this many replies of each octave of time in each epoch, and each stands for
// those that it did not send. So rare slow replies are all sent, whatever is slow for this service.
#define SENT_PER_OCTAVE_BITS 4
#define EPOCH_SHIFT 28

static __always_inline void exchange_arrived(struct connection *connection, __u64 socket)
{
}

// For every read of an accepted connection.
static __always_inline void note_step(struct thread *thread, __u64 socket)
{
    struct watch *watch = ensure_watch(ADDRESS(bpf_get_current_task_btf()), thread);

    if (!watch)
        return;
    watch->steps++;
    if (watch->read_last == socket) {
        watch->repeats++;
        watch->repeated = socket;
    }
    watch->read_last = socket;
}

static __always_inline void exchange_read(struct connection *connection, __u64 socket,
                                          struct thread *thread)
{
    connection->notes = (struct exchange_notes){
        .read_ns = bpf_ktime_get_ns(),
        .reader = thread->watch,
    };
}

// For a segment that finds data written and not sent. TCP's stamp is still that of its last try.
__noinline int note_hold(__u64 socket)
{
    struct connection *connection = connection_of(socket);
    struct tcp_sock *tcp = (struct tcp_sock *)socket;

    if (!connection || !connection->arrived_ns || connection->notes.hold)
        return 0;
    __u32 held = TCP(socket, write_seq) - TCP(socket, snd_nxt), size = TCP(socket, mss_cache);
    __u32 in_flight = TCP(socket, snd_nxt) - TCP(socket, snd_una);

    connection->notes.written_ns = TCP(socket, tcp_clock_cache);
    if (in_flight + (held < size ? held : size) > TCP(socket, snd_wnd))
        connection->notes.hold = HOLD_PEER_WINDOW;
    else if (held >= size || TCP(socket, packets_out) >= TCP(socket, snd_cwnd))
        connection->notes.hold = HOLD_CONGESTION;
    else if (in_flight && !BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle))
        connection->notes.hold = HOLD_NAGLE;
    else
        connection->notes.hold = HOLD_CORK;
    return 0;
}

static __always_inline void notice_hold(__u64 socket)
{
    if (RARELY(TCP(socket, write_seq) != TCP(socket, snd_nxt)))
        note_hold(socket);
}

// The number of replies that this one stands for, or zero if it is not to be sent.
__noinline __u32 weigh_reply(__u32 index, __u64 ns, __u64 now)
{
    struct watch *watch = watch_at(index);
    __u32 epoch = now >> EPOCH_SHIFT, octave = floor_log2(ns >> 8);

    if (RARELY(watch->epoch != epoch)) {
        bool follows = epoch - watch->epoch == 1;

        for (int each = 0; each < OCTAVES; each++) {
            watch->earlier_replies[each] = watch->replies[each] * follows;
            watch->replies[each] = 0;
        }
        watch->epoch = epoch;
    }
    barrier_var(octave);
    octave &= OCTAVES - 1;
    __u32 count = ++watch->replies[octave], earlier = watch->earlier_replies[octave];
    __u32 weight = ((count > earlier ? count : earlier) >> SENT_PER_OCTAVE_BITS) + 1;

    // The clock's low bits are chance enough, and cost no call.
    return (now * HASH_FACTOR >> 32) * weight >> 32 ? 0 : weight;
}

__noinline int send_reply(__u64 socket, __u32 index, __u32 weight, __u64 ns, bool is_held)
{
    struct connection *connection = connection_of(socket);
    struct watch *watch = watch_at(index);
    struct sampled_reply *reply = connection ? reserve_watch_record(sizeof(*reply)) : NULL;

    if (!reply)
        return 0;
    __u32 segments_in = TCP(socket, data_segs_in), segments_out = TCP(socket, data_segs_out);

    reply->kind = WATCH_REPLY;
    reply->watch = index;
    reply->reader = connection->notes.reader;
    // No segment came before the cork's timer.
    reply->hold = is_held ? connection->notes.hold ?: HOLD_CORK : HOLD_NONE;
    reply->pid = watch->pid;
    reply->tid = watch->tid;
    reply->weight = weight;
    reply->socket = socket;
    reply->arrived_ns = connection->arrived_ns;
    reply->read_ns = connection->notes.read_ns;
    reply->written_ns = connection->notes.written_ns;
    reply->answered_ns = connection->arrived_ns + ns;
    reply->traced_ns = options.has_budget ? shared.window_opened_ns : 0;
    reply->is_running = !is_held && options.track_switches;
    reply->steps = watch->steps;
    reply->repeats = watch->repeats;
    reply->segments = segments_in < segments_out ? segments_in : segments_out;
    reply->port = connection->port;
    reply->was_repeated = watch->repeated == socket;
    reply->role = watch->role;
    bpf_probe_read_kernel(reply->stays, sizeof(reply->stays), watch->stays);
    submit_watch_record(reply);
    return 0;
}

static __always_inline void exchange_answered(void *context, struct connection *connection,
                                              __u64 socket, __u64 ns)
{
    struct task_struct *task = bpf_get_current_task_btf();
    // Whoever is interrupted when an acknowledgement or a timer lets the data go did not write it.
    struct thread *thread =
        softirq_count(task, preempt_count(task)) & SOFTIRQ_OFFSET ? NULL : thread_of(task);
    struct watch *watch = thread ? ensure_watch(ADDRESS(task), thread) : NULL;
    __u32 index = thread ? thread->watch : connection->notes.reader;

    if (watch) {
        watch->steps++;
        watch->read_last = 0;
    }
    if (RARELY(!index)) {
        if (are_watches_full())
            lose(LOST_LOOKS, 1);
        return;
    }
    __u32 weight = weigh_reply(index, ns, connection->arrived_ns + ns);

    if (RARELY(weight))
        send_reply(socket, index, weight, ns, !thread);
}
