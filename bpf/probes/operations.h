// What became of the syscalls that can be operations. They are counted when they return, so that
// the call and its outcome share one cell and one interval.
#pragma once

#include "lib/files.h"
#include "lib/threads.h"

COUNTER(operations, syscalls, KEYS(syscall_t name : 11), VALUES(count, empty, bytes));
COUNTER(datagrams, syscalls, KEYS(syscall_t name : 11), VALUES(count, extra_messages, bytes));
COUNTER(aio_bytes, syscalls, KEYS(syscall_t name : 11), VALUES(bytes));
COUNTER(aio_no_data, waits, KEYS(enum call call : 8), VALUES(no_data));
DERIVED_COUNTER(aio_failures, aio_failures,
                KEYS(__u32 is_read : 1; __u32 is_sync : 1; errno_t errno : 12), VALUES(count));

static __always_inline bool can_be_operation(enum syscall_kind kind)
{
    return kind >= SYSCALL_CONNECT;
}

// An array in the caller's memory, which the kernel has just read or written.
struct user_array {
    __u64 address, is_32_bit, bytes, no_data, process;
};

static __always_inline __u64 user_number(__u64 address, __u32 size)
{
    __u64 number = 0;

    if (bpf_probe_read_user(&number, size, (void *)address))
        lose(LOST_COUNTERS, 1);
    return number;
}

static long add_datagram(__u32 index, struct user_array *headers)
{
    // msg_len is the last of the eight words of a struct mmsghdr.
    __u64 word = headers->is_32_bit ? 4 : 8;

    headers->bytes += user_number(headers->address + (index * 8 + 7) * word, sizeof(__u32));
    return 0;
}

static __always_inline __u64 aio_opcode(__u64 iocb)
{
    return user_number(iocb + IOCB_OPCODE_OFFSET, sizeof(__u16));
}

static long add_aio_request(__u32 index, struct user_array *pointers)
{
    __u64 iocb = pointers->is_32_bit ? user_number(pointers->address + index * 4, 4)
                                     : user_number(pointers->address + index * 8, 8);

    pointers->no_data += aio_opcode(iocb) == IOCB_CMD_POLL;
    return 0;
}

__noinline int count_aio_failure(__u32 process, __u32 opcode, __u32 errno)
{
    COUNT(aio_failures, .process = process, .errno = errno, .count = 1,
          .is_read = opcode == IOCB_CMD_PREAD || opcode == IOCB_CMD_PREADV,
          .is_sync = opcode == IOCB_CMD_FSYNC || opcode == IOCB_CMD_FDSYNC);
    return 0;
}

static long add_aio_event(__u32 index, struct user_array *events)
{
    struct user_io_event event;

    if (bpf_probe_read_user(&event, sizeof(event),
                            (struct user_io_event *)events->address + index)) {
        lose(LOST_COUNTERS, 1);
        return 0;
    }
    __u64 opcode = aio_opcode(event.iocb);

    // A poll was counted when it was submitted.
    if (opcode == IOCB_CMD_POLL)
        return 0;
    bool is_sync = opcode == IOCB_CMD_FSYNC || opcode == IOCB_CMD_FDSYNC;

    if (event.result < 0)
        count_aio_failure(events->process, opcode, -event.result);
    if (event.result > 0)
        events->bytes += event.result;
    else if (event.result < 0 || !is_sync)
        events->no_data++;
    return 0;
}

// These two are global, so that the verifier walks their loops once.
__noinline int count_datagrams(__u32 process, __u32 slot, __u64 headers, __u32 count)
{
    struct user_array array = {headers, slot >= SYSCALLS_PER_ABI};

    bpf_loop(count, add_datagram, &array, 0);
    COUNT(datagrams, .process = process, .name = slot, .count = 1, .extra_messages = count - 1,
          .bytes = array.bytes);
    return 0;
}

__noinline int count_aio_results(__u32 process, __u32 count)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = user_registers(task);
    __u32 slot = syscall_slot(task, syscall_number(regs));
    // From a start that it knows, the verifier would follow each count that the loop can reach.
    __u64 start = bpf_jiffies64();
    struct user_array array = {
        .is_32_bit = slot >= SYSCALLS_PER_ABI, .no_data = start, .process = process};

    if (options.syscall_kinds[slot] == SYSCALL_AIO_SUBMIT) {
        array.address = THIRD_ARGUMENT(task, regs);
        bpf_loop(count, add_aio_request, &array, 0);
    } else {
        array.address = FOURTH_ARGUMENT(task, regs);
        bpf_loop(count, add_aio_event, &array, 0);
    }
    if (array.bytes)
        COUNT(aio_bytes, .process = process, .name = slot, .bytes = array.bytes);
    if (array.no_data != start)
        COUNT(aio_no_data, .process = process, .call = CALL_AIO, .no_data = array.no_data - start);
    return 0;
}

// Whether a positive result stands for data that the call took or gave.
static __always_inline bool moved_data(struct task_struct *task, struct pt_regs *regs,
                                       enum syscall_kind kind, long result)
{
    if (is_on_file(kind))
        return !could_be_notification(result) ||
               kind_of_file(file_at(task, FIRST_ARGUMENT(task, regs))) != FILE_ANON;
    if (kind == SYSCALL_RECV || kind == SYSCALL_RECVMMSG)
        return !(FOURTH_ARGUMENT(task, regs) & NOT_CONSUMING);
    return kind != SYSCALL_RECVMSG || !(THIRD_ARGUMENT(task, regs) & NOT_CONSUMING);
}

// Whether this read only found, by EAGAIN, what the thread's last read had shown by being short.
static __always_inline bool is_needless_read(struct task_struct *task, struct thread *thread,
                                             struct pt_regs *regs, long result)
{
    __u32 fd = FIRST_ARGUMENT(task, regs);
    __u8 mark = fd | 128, last = thread->short_read;

    thread->short_read = result > 0 && (__u64)result < THIRD_ARGUMENT(task, regs) ? mark : 0;
    return result == -EAGAIN && last == mark && is_plain_tcp(file_at(task, fd));
}

// Under EPOLLONESHOT or EPOLLET, a call that repeats the interest is what arms it again.
__noinline int changes_level_triggered_interest(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = user_registers(task);
    __u32 events;

    return (__u32)SECOND_ARGUMENT(task, regs) == EPOLL_CTL_MOD &&
           !bpf_probe_read_user(&events, sizeof(events), (void *)FOURTH_ARGUMENT(task, regs)) &&
           !(events & (EPOLLONESHOT | EPOLLET));
}

// For a call that succeeded.
static __always_inline void count_operation(struct task_struct *task, __u32 process,
                                            struct pt_regs *regs, __u32 slot, long result)
{
    enum syscall_kind kind = options.syscall_kinds[slot];
    bool moves_data = kind >= SYSCALL_SEND;
    __u64 moved = moves_data && result && moved_data(task, regs, kind, result) ? result : 0;

    if (RARELY(kind >= SYSCALL_SENDMMSG && moved))
        count_datagrams(process, slot, SECOND_ARGUMENT(task, regs), moved);
    else
        COUNT(operations, .process = process, .name = slot, .count = 1,
              .empty = moves_data && !moved, .bytes = moved);
}
