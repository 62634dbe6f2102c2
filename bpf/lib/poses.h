// What a thread is doing, read from its task and its event loop. The thread can be on any CPU or on
// none, so all is read through bare addresses.
#pragma once

#include "user_stacks.h"
#include "watches.h"

#define SEARCHED_DESCRIPTORS 256

// The syscall that the thread is in, if it is in the kernel.
static __always_inline __u32 syscall_at(__u64 task)
{
    int number = syscall_number_at(task);

    return number < 0 ? NO_SYSCALL : slot_of_call(in_32_bit_call_at(task), number);
}

static __always_inline enum syscall_kind kind_of_syscall(__u32 slot)
{
    barrier_var(slot);
    return slot < SYSCALL_SLOTS ? options.syscall_kinds[slot] : SYSCALL_PLAIN;
}

static __always_inline bool is_loop_call(enum syscall_kind kind)
{
    return kind == SYSCALL_URING_ENTER || kind == SYSCALL_EPOLL_WAIT;
}

__noinline __u64 file_of_task(__u64 task, __u32 fd)
{
    __u64 files = PEEK(struct task_struct, task, files);
    __u64 table = PEEK(struct files_struct, files, fdt);

    if (fd >= PEEK(struct fdtable, table, max_fds))
        return 0;
    return peek_pointer(PEEK(struct fdtable, table, fd) + fd * sizeof(void *));
}

// For a thread in io_uring_enter or an epoll wait. Returns zero if the call asks for no events.
__noinline __u64 loop_of_call(__u64 task, __u32 kind)
{
    __u32 fd = FIRST_ARGUMENT_AT(task), flags = FOURTH_ARGUMENT_AT(task);
    __u64 file = file_of_task(task, fd);

    if (kind == SYSCALL_EPOLL_WAIT)
        return file;
    if (!(flags & IORING_ENTER_GETEVENTS))
        return 0;
    if (flags & IORING_ENTER_REGISTERED_RING)
        file = peek_pointer(PEEK(struct task_struct, task, io_uring) +
                            bpf_core_field_offset(struct io_uring_task, registered_rings) +
                            fd % REGISTERED_RINGS * sizeof(void *));
    return PEEK(struct file, file, private_data);
}

static __always_inline void learn_loop(struct watch *watch, enum syscall_kind kind)
{
    __u64 loop = loop_of_call(watch->task, kind);

    if (loop && watch->loop != loop) {
        watch->loop = loop;
        watch->call = kind == SYSCALL_EPOLL_WAIT ? CALL_EPOLL : CALL_IO_URING_ENTER;
    }
}

// Starts to watch a thread that is found in an event loop's call.
__noinline int notice_loop(struct thread *thread, __u64 task, __u32 syscall)
{
    enum syscall_kind kind = kind_of_syscall(syscall);

    if (!thread || thread->role != ROLE_APP || !is_loop_call(kind))
        return 0;
    struct watch *watch = ensure_watch(task, thread);

    if (watch && !watch->loop)
        learn_loop(watch, kind);
    return 0;
}

// A coarser why_asleep(), which needs no typed task.
__noinline __u32 reason_at(__u64 task, __u32 slot, __u32 state)
{
    if (state & TASK_STOPPED_OR_TRACED)
        return REASON_SIGNAL;
    if (slot >= SYSCALL_SLOTS)
        return REASON_PAGE_FAULT;
    if (state & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT))
        return REASON_LOCK;
    if (is_on_file(kind_of_syscall(slot)))
        return kind_of_file(file_of_task(task, FIRST_ARGUMENT_AT(task))) == FILE_SOCKET
                   ? REASON_SOCKET
                   : REASON_OTHER;
    barrier_var(slot);
    return options.syscall_reasons[slot & (SYSCALL_SLOTS - 1)];
}

static __always_inline void name_rival(struct pose *pose, __u64 rival)
{
    __u64 leader = PEEK(struct task_struct, rival, group_leader);

    // The idle task has no name here.
    if (PEEK(struct task_struct, rival, pid))
        bpf_probe_read_kernel(pose->rival, sizeof(pose->rival),
                              (void *)(leader + bpf_core_field_offset(struct task_struct, comm)));
}

static __always_inline __u64 first_ready_item(__u64 epoll_file)
{
    __u64 list = PEEK(struct file, epoll_file, private_data) +
                 bpf_core_field_offset(struct eventpoll, rdllist);
    __u64 first = peek_pointer(list);

    return first && first != list ? CONTAINER(struct epitem, first, rdllink) : 0;
}

static __always_inline __u32 unreaped_cqes(__u64 ring)
{
    __u64 queues = PEEK(struct io_ring_ctx, ring, rings);

    return PEEK(struct io_rings, queues, cq.tail) - PEEK(struct io_rings, queues, cq.head);
}

// For a thread in its loop's call: whether the loop has anything for it, and whether it wants more.
__noinline int describe_wait(struct pose *pose, __u64 task, __u64 loop, __u32 call)
{
    if (!pose)
        return 0;
    if (call == CALL_EPOLL) {
        pose->flags |= first_ready_item(loop) ? 0 : POSE_HAS_NO_WORK;
        return 0;
    }
    __u32 ready = unreaped_cqes(loop), wanted = THIRD_ARGUMENT_AT(task);
    bool has_work = ready || has_deferred_work(loop);

    pose->wanted = wanted;
    if (has_work && ready < wanted && wanted > 1)
        pose->flags |= POSE_HOLDS_OUT;
    if (!has_work && !PEEK(struct task_struct, task, task_works))
        pose->flags |= POSE_HAS_NO_WORK;
    return 0;
}

static __always_inline __u64 digest_of(__u64 digest, __u64 more)
{
    return digest * HASH_FACTOR + more;
}

static __always_inline __u64 call_site_of(__u64 task)
{
    __u64 process = PEEK(struct task_struct, task, tgid);

    return digest_of(digest_of(process, user_address_at(task)), REGISTER_AT(task, sp));
}

#define NAMED_SITE_BITS 11
// A site is named again every few thousand ticks, since the collector forgets.
#define NAMING_EPOCH_SHIFT 12

__u64 named_sites[1 << NAMED_SITE_BITS] SEC(".bss.sites");

// Tells the collector which function the current thread is in, unless it was told lately.
static __always_inline void name_site(__u64 site)
{
    __u64 *named = &named_sites[site * HASH_FACTOR >> (64 - NAMED_SITE_BITS)];
    __u64 lately = site + (bpf_jiffies64() >> NAMING_EPOCH_SHIFT);

    if (*named != lately && (code_state.stride || options.drilling) && send_caller(site))
        *named = lately;
}

// An item stays first on the ready list until the next wait. A level-triggered one that is ready
// again returns there, so its file's progress is part of the mark. One that asks whether it can
// write is always ready, and so shows nothing.
__noinline int mark_epoll(struct look *look, __u64 task)
{
    if (!look)
        return 0;
    __u64 item = first_ready_item(look->event_loop);

    if (!item)
        return 0;
    __u64 file = peek_pointer(item + bpf_core_field_offset(struct epitem, ffd));
    __u32 events = PEEK(struct epitem, item, event.events);
    __u64 progress = reads_made(task);

    if (kind_of_file(file) == FILE_SOCKET) {
        __u64 socket = PEEK(struct file, file, private_data);
        __u64 sock = PEEK(struct socket, socket, sk);

        if (PEEK(struct sock, sock, __sk_common.skc_state) == TCP_LISTEN)
            progress = PEEK(struct inet_connection_sock, sock, icsk_accept_queue.rskq_accept_head);
        else if (PEEK(struct sock, sock, sk_protocol) == IPPROTO_TCP)
            progress = PEEK(struct tcp_sock, sock, copied_seq);
        else
            progress = digest_of(progress, peek_pointer(sock + bpf_core_field_offset(
                                                                   struct sock, sk_receive_queue)));
    }
    look->mark = digest_of(item, progress);
    if (events & EPOLLET || !(events & EPOLLOUT))
        look->pose.flags |= POSE_KEEPS_WAITING;
    return 0;
}

__noinline int mark_ring(struct look *look)
{
    if (!look)
        return 0;
    __u64 ring = look->event_loop, queues = PEEK(struct io_ring_ctx, ring, rings);

    look->mark =
        PEEK(struct io_rings, queues, cq.head) << 32 | PEEK(struct io_rings, queues, sq.head);
    if (unreaped_cqes(ring) || has_deferred_work(ring))
        look->pose.flags |= POSE_KEEPS_WAITING;
    return 0;
}

struct debt_search {
    __u64 task;
    __u32 since_jiffies;
    __u32 is_found;
};

__noinline int owes_reply_on(__u64 task, __u32 fd, __u32 since_jiffies)
{
    __u64 file = file_of_task(task, fd);

    if (!file || !is_plain_tcp(file))
        return false;
    __u64 socket = PEEK(struct file, file, private_data), sock = PEEK(struct socket, socket, sk);
    __u32 received = PEEK(struct inet_connection_sock, sock, icsk_ack.lrcvtime);

    return PEEK(struct sock, sock, __sk_common.skc_state) == TCP_ESTABLISHED &&
           (__s32)(received - since_jiffies) >= 0 &&
           (__s32)(received - PEEK(struct tcp_sock, sock, lsndtime)) >= 0;
}

static long search_debt(__u32 fd, struct debt_search *search)
{
    search->is_found = owes_reply_on(search->task, fd, search->since_jiffies);
    return !!search->is_found;
}

// Whether a connection has received something in the last `ns`, and sent nothing after it. The
// request that a loop has already taken shows nowhere else.
static __always_inline bool owes_a_reply(__u64 task, __u64 ns)
{
    struct debt_search search = {task, bpf_jiffies64() - ns / options.tick_ns - 2};

    bpf_loop(SEARCHED_DESCRIPTORS, search_debt, &search, 0);
    return search.is_found;
}
