// Names the file behind a punt, a slow submit or a blocked loop.
#pragma once

#include "call_clock.h"
#include "file_paths.h"
#include "files.h"
#include "threads.h"

// The detail is the file's key in `blamed_files`, or zero if that was full. `what` is an opcode or
// a syscall's slot, and `why` a punt's or a sleep's reason. No two programs use the same keys.
DERIVED_COUNTER(blamed, blamed,
                KEYS(enum trouble trouble : 2; __u32 what : 11; __u32 is_syscall : 1; __u32 why : 5;
                     __u32 facts : 5; __u32 in_walk : 1),
                VALUES(count, ns));

// The collector empties this at the end of each interval.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 256);
    __type(key, __u64);
    __type(value, struct blamed_file);
} blamed_files SEC(".maps");

const volatile struct blamed_file undescribed_file;

static __always_inline bool has_path(enum file_kind kind)
{
    return kind == FILE_ON_FILESYSTEM || kind == FILE_BLOCK || kind == FILE_CHAR;
}

// Returns the file's key, or zero if the table is full.
__noinline __u64 describe_file(__u64 file)
{
    __u64 inode = PEEK(struct file, file, f_inode), superblock = superblock_of(file);
    __u64 dentry = PEEK(struct file, file, f_path.dentry);
    // The name's hash tells a file from an earlier one that had its memory and its number.
    __u64 key =
        (dentry * HASH_FACTOR + PEEK(struct dentry, dentry, d_name.hash_len)) * HASH_FACTOR +
        PEEK(struct inode, inode, i_ino);

    if (bpf_map_lookup_elem(&blamed_files, &key))
        return key;
    long error =
        bpf_map_update_elem(&blamed_files, &key, (const void *)&undescribed_file, BPF_NOEXIST);
    struct blamed_file *blamed = bpf_map_lookup_elem(&blamed_files, &key);

    if (!blamed || error)
        return blamed ? key : 0;
    __u64 type = PEEK(struct super_block, superblock, s_type);

    if (kind_of_file(file) == FILE_ON_FILESYSTEM)
        bpf_probe_read_kernel_str(blamed->filesystem, sizeof(blamed->filesystem),
                                  (void *)PEEK(struct file_system_type, type, name));
    write_path(&blamed->path, file);
    __sync_lock_test_and_set(&blamed->is_described, true);
    return key;
}

// For a read or write that was tried. As bits of enum file_fact.
__noinline __u32 facts_of(__u64 request, __u64 file)
{
    __u64 inode = PEEK(struct file, file, f_inode), flags = PEEK(struct kiocb, request, ki_flags);
    bool is_vectored =
        options.op_traits[(__u8)PEEK(struct io_kiocb, request, opcode)] & OP_VECTORED;
    __s64 end =
        PEEK(struct kiocb, request, ki_pos) + (is_vectored ? 1 : PEEK(struct io_rw, request, len));
    bool extends = flags & IOCB_APPEND || end > (__s64)PEEK(struct inode, inode, i_size);

    return (PEEK(struct file, file, f_mode) & FMODE_NOWAIT ? 0 : FACT_LACKS_NOWAIT) |
           (has_async_buffered_writes(file) ? 0 : FACT_LACKS_ASYNC_WRITES) |
           (flags & IOCB_DIRECT ? FACT_IS_DIRECT : 0) | (flags & IOCB_DSYNC ? FACT_SYNCS : 0) |
           (extends ? FACT_EXTENDS : 0);
}

__noinline int blame_for_punt(__u32 process, __u64 request, __u64 file, __u32 why)
{
    __u8 op = PEEK(struct io_kiocb, request, opcode);
    __u32 facts = 0;

    if (why == PUNT_WOULD_BLOCK && options.op_traits[op] & OP_READ_WRITE &&
        kind_of_file(file) == FILE_ON_FILESYSTEM)
        facts = facts_of(request, file);
    COUNT(blamed, .process = process, .trouble = TROUBLE_PUNT, .what = op, .why = why,
          .facts = facts, .detail = describe_file(file), .count = 1);
    return 0;
}

// The request that a submitting call spends most time on, by a majority vote. It is kept only for
// calls that outlast a tick. Two threads that share a slot lose their votes.
struct submit_vote {
    __u64 task, file;
    __u32 entered_jiffies, counted_jiffies;
    __u64 lead_ns;
    __u16 counted_clock, op;
};

#define SUBMIT_VOTE_BITS 8

struct submit_vote submit_votes[1 << SUBMIT_VOTE_BITS] SEC(".bss.votes");

static __always_inline struct submit_vote *vote_of_current(void)
{
    return &submit_votes[ADDRESS(bpf_get_current_task_btf()) * HASH_FACTOR >>
                         (64 - SUBMIT_VOTE_BITS)];
}

// Gives the time since the last vote to the request that was submitted last, or to no file. A wait
// for a CPU is nobody's.
__noinline int vote_for_last_request(struct thread *thread, __u32 jiffies, bool is_to_blame)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct submit_vote *vote = vote_of_current();

    if (!thread)
        return 0;
    __u32 entered = thread->call_sampler.jiffies;

    if (vote->task != ADDRESS(task) || vote->entered_jiffies != entered)
        *vote = (struct submit_vote){ADDRESS(task), 0, entered, entered, 0, thread->call_base};
    if (jiffies == vote->counted_jiffies)
        return 0;
    __u16 clock = call_clock(task, thread);
    __u64 ns = (__u64)(__u16)(clock - vote->counted_clock) << CALL_CLOCK_SHIFT;

    if (!thread->wants_events)
        ns = excess((jiffies - vote->counted_jiffies) * options.tick_ns, ns);
    vote->counted_jiffies = jiffies;
    vote->counted_clock = clock;
    __u8 op = PEEK(struct io_kiocb, thread->issuing, opcode);
    __u64 file = is_to_blame && options.op_traits[op] & OP_HAS_FILE
                     ? PEEK(struct io_kiocb, thread->issuing, file)
                     : 0;

    if (file == vote->file) {
        vote->lead_ns += ns;
    } else if (ns <= vote->lead_ns) {
        vote->lead_ns -= ns;
    } else {
        vote->lead_ns = ns - vote->lead_ns;
        vote->file = file;
        vote->op = op;
    }
    return 0;
}

struct iocb_walk {
    __u64 list, word;
    __u32 fd;
};

static long compare_next_iocb(__u32 index, struct iocb_walk *walk)
{
    __u64 iocb = 0;
    __u32 fd = 0;

    bpf_probe_read_user(&iocb, walk->word == 4 ? 4 : 8, (void *)(walk->list + index * walk->word));
    if (bpf_probe_read_user(&fd, sizeof(fd), (void *)(iocb + IOCB_FD_OFFSET)) ||
        (index && fd != walk->fd))
        fd = ~0U;
    walk->fd = fd;
    return fd == ~0U;
}

// No tracepoint lies between the requests of an io_submit, so its file is known only if it has one.
__noinline __u64 only_file_of_aio_call(void)
{
    const __u64 most_requests = 65536;
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = user_registers(task);
    struct iocb_walk walk = {THIRD_ARGUMENT(task, regs), in_32_bit_call(task) ? 4 : 8, ~0U};
    __u64 count = SECOND_ARGUMENT(task, regs);

    bpf_loop(count < most_requests ? count : most_requests, compare_next_iocb, &walk, 0);
    return file_at(task, walk.fd);
}

// At the return of a submitting call that kept its thread for `ns`.
__noinline int blame_for_slow_submit(struct thread *thread, __u32 call, __u64 ns, __u32 submitted)
{
    const __s32 large_result = 1 << 20;
    struct task_struct *task = bpf_get_current_task_btf();
    struct submit_vote *vote = vote_of_current();
    __u64 file;
    __u32 what;

    if (!thread)
        return 0;
    if (call == CALL_AIO) {
        file = only_file_of_aio_call();
        what = syscall_slot(task, syscall_number(user_registers(task)));
    } else {
        // The end of the call also finishes the other requests, so a small last one is not blamed.
        __s32 result = PEEK(struct io_kiocb, thread->issuing, cqe.res);

        vote_for_last_request(thread, bpf_jiffies64(), submitted == 1 || result >= large_result);
        // A lead of a third of the time takes a majority, which the vote is sure to find.
        file = vote->lead_ns * 3 >= ns ? vote->file : 0;
        what = vote->op;
    }
    if (has_path(kind_of_file(file)))
        COUNT(blamed, .process = thread->process, .trouble = TROUBLE_SUBMIT, .what = what,
              .is_syscall = call == CALL_AIO, .detail = describe_file(file), .count = 1, .ns = ns);
    return 0;
}

// `tag` lacks nothing but the file, which is the syscall's first argument.
__noinline int count_blocked_loop(__u64 tag, __u64 file, __u64 count, __u64 ns)
{
    enum file_kind kind = kind_of_file(file);

    if (ns && (kind == FILE_ON_FILESYSTEM || kind == FILE_BLOCK))
        add((struct cell){tag, describe_file(file), {count, ns}});
    return 0;
}

// Only a thread that has made an event loop's call keeps others waiting.
static __always_inline bool may_sleep_on_file(struct thread *thread)
{
    const __u32 reasons = 1 << REASON_DISK | 1 << REASON_LOCK | 1 << REASON_OTHER;

    return reasons >> thread->reason & 1 && thread->call_sampler.events;
}

// For a sleep of `ns` that has ended, or that the walk found going on.
static __always_inline void blame_for_sleep(struct task_struct *task, struct thread *thread,
                                            __u64 ns, bool in_walk)
{
    struct pt_regs *regs = user_registers(task);
    __u32 slot = syscall_slot(task, syscall_number(regs));
    enum syscall_kind kind = options.syscall_kinds[slot];

    if (is_on_file(kind) || kind == SYSCALL_ACCEPT_OR_SYNC)
        count_blocked_loop(CELL(blamed, .process = thread->process, .trouble = TROUBLE_BLOCKED,
                                .what = slot, .is_syscall = true, .why = thread->reason,
                                .in_walk = in_walk)
                               .tag,
                           file_at(task, FIRST_ARGUMENT(task, regs)), !in_walk, ns);
}
