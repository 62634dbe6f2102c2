// Everything that differs between kernel versions or configurations. No other file asks what the
// kernel has. What only the loader can find out arrives in `options`.
#pragma once

#include "types.h"
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "abi/ledger.h"

// A name with ___suffix is the same type as another kernel version lays it out.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___before_5_16 {
    unsigned int cpu;
};

struct kernfs_node___before_6_15 {
    struct kernfs_node *parent;
};

struct io_file_table___before_6_13 {
    struct io_fixed_file *files;
};

struct io_ring_ctx___before_6_13 {
    unsigned int nr_user_files;
    unsigned int nr_user_bufs;
    struct io_hash_table cancel_table_locked;
    struct io_file_table___before_6_13 file_table;
};

struct io_ring_ctx___with_bit_fields {
    unsigned int drain_active : 1;
    unsigned int compat : 1;
};

struct llist_head {
    struct llist_node *first;
};

struct io_ring_ctx___with_llist {
    struct llist_head work_llist;
};

struct io_ring_ctx___with_buffer_array {
    struct io_buffer_list *io_bl;
};

struct io_buffer_list___before_6_4 {
    __u16 buf_nr_pages;
};

struct io_buffer_list___before_6_9 {
    __u8 is_mapped;
};

struct io_buffer_list___before_6_12 {
    __u8 is_buf_ring;
};

struct mm_rss_stat {
    atomic64_t count[4];
};

struct mm_struct___before_6_2 {
    struct mm_rss_stat rss_stat;
};

struct file___before_6_13 {
    atomic64_t f_count;
};

struct io_kiocb___before_6_13 {
    struct task_struct *task;
};

struct bpf_subprog_info___allows_calls {
    bool might_sleep : 1;
};

#pragma clang attribute pop

// Reading kernel memory

// The verifier forbids arithmetic on pointers. A byte swap that changes nothing makes one a number.
static __always_inline __u64 as_number(__u64 value)
{
    asm("%0 = le64 %0" : "+r"(value));
    return value;
}

#define ADDRESS(pointer) as_number((__u64)(pointer))

extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

// The first test is settled at load time, which spares a read of the options where it holds.
#define CAN_CAST                                                                                   \
    (bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast) || options.can_cast)

// Reads a field of the struct at a bare address, giving zero for a bad address. From 6.2 on a cast
// makes this a plain load; before that it takes a helper call.
#define PEEK(type, address, field)                                                                 \
    ({                                                                                             \
        type *peeked = (type *)(address);                                                          \
        CAN_CAST                                                                                   \
        ? ADDRESS(((type *)bpf_rdonly_cast(peeked, bpf_core_type_id_kernel(type)))->field)         \
        : (__u64)BPF_CORE_READ(peeked, field);                                                     \
    })

// For each pointer loaded through a trusted one, on each path, the verifier searches all of BTF by
// name. Reading through a cast avoids that, but checks the address at run time. So a probe loads
// directly before it branches, and through a cast after.
#define READ_ONLY(pointer)                                                                         \
    (CAN_CAST                                                                                      \
         ? (typeof(pointer))bpf_rdonly_cast(pointer, bpf_core_type_id_kernel(typeof(*(pointer))))  \
         : (pointer))

static __always_inline __u64 peek_pointer(__u64 address)
{
    return PEEK(struct list_head, address, next);
}

#define CONTAINER(type, address, field) ((address)-bpf_core_field_offset(type, field))

// Tasks and the scheduler

static __always_inline bool has_runqueue(void)
{
    return bpf_core_field_exists(struct sched_entity, cfs_rq) &&
           bpf_core_field_exists(struct cfs_rq, rq);
}

// The scheduler has just read its clock, so using that saves reading one at every switch.
// `task` must be on this CPU.
static __always_inline __u64 scheduler_clock(struct task_struct *task)
{
    return has_runqueue() ? READ_ONLY(task)->se.cfs_rq->rq->clock : bpf_ktime_get_ns();
}

// How long a running task has run since the kernel last added to its time. `now` is on the
// scheduler's clock.
static __always_inline __u64 uncounted_run_time(struct task_struct *task, __u64 now)
{
    if (!has_runqueue() || !task->on_cpu)
        return 0;
    struct rq *queue = READ_ONLY(task)->se.cfs_rq->rq;
    __s64 time = (queue->clock_task - task->se.exec_start) + (now - queue->clock);

    return time > 0 ? time : 0;
}

// When the scheduler last put the task on a CPU, or zero if that is not known on our clock.
static __always_inline __u64 last_arrival(struct task_struct *task)
{
    return has_runqueue() && bpf_core_field_exists(task->sched_info.last_arrival)
               ? task->sched_info.last_arrival
               : 0;
}

static __always_inline __u64 run_delay(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

static __always_inline __u64 run_delay_at(__u64 task)
{
    return bpf_core_field_exists(((struct task_struct *)0)->sched_info.run_delay)
               ? PEEK(struct task_struct, task, sched_info.run_delay)
               : 0;
}

// When the task joined the runqueue that it now waits on, or zero.
static __always_inline __u64 last_queued(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.last_queued) ? task->sched_info.last_queued : 0;
}

// The mode of a task that is running on a nohz_full CPU. For any other task it is below VTIME_SYS.
static __always_inline enum vtime_state tickless_mode(struct task_struct *task)
{
    return has_runqueue() && bpf_core_field_exists(task->vtime.state) ? task->vtime.state : 0;
}

// RHEL 9 has both fields, and keeps only the older one up to date.
static __always_inline __u32 task_cpu(struct task_struct *task)
{
    if (bpf_core_field_exists(struct task_struct___before_5_16, cpu))
        return PEEK(struct task_struct___before_5_16, task, cpu);
    return task->thread_info.cpu;
}

// PREEMPT_RT keeps these bits in the task.
static __always_inline __u32 softirq_count(struct task_struct *current, __u32 preempt_count)
{
    return bpf_core_field_exists(current->softirq_disable_cnt) ? current->softirq_disable_cnt
                                                               : preempt_count;
}

// Whether CONFIG_IRQ_TIME_ACCOUNTING is at work, which leaves interrupts out of a task's CPU time.
static __always_inline bool times_interrupts_apart(struct task_struct *current)
{
    return has_runqueue() && bpf_core_field_exists(struct rq, prev_irq_time) &&
           READ_ONLY(current)->se.cfs_rq->rq->prev_irq_time;
}

// The task that has the CPU on whose runqueue this one is, or zero.
static __always_inline __u64 running_beside(__u64 task)
{
    __u64 group = has_runqueue() ? PEEK(struct task_struct, task, se.cfs_rq) : 0;
    __u64 queue = has_runqueue() ? PEEK(struct cfs_rq, group, rq) : 0;

    return PEEK(struct rq, queue, curr);
}

// For a task that is off its CPU. It last ran by its runqueue's clock for tasks.
static __always_inline __u64 time_since_it_ran(__u64 task)
{
    if (!has_runqueue())
        return 0;
    __u64 group = PEEK(struct task_struct, task, se.cfs_rq), queue = PEEK(struct cfs_rq, group, rq);
    __s64 time = scheduler_clock(bpf_get_current_task_btf()) - PEEK(struct rq, queue, clock) +
                 PEEK(struct rq, queue, clock_task) - PEEK(struct task_struct, task, se.exec_start);

    return time > 0 ? time : 0;
}

// From 6.18 a quota takes each task off its CPU. Before, it took off the group's whole runqueue.
static __always_inline bool is_throttled(__u64 task)
{
    if (bpf_core_field_exists(struct task_struct, throttled))
        return PEEK(struct task_struct, task, throttled);
    if (!has_runqueue() || !bpf_core_field_exists(struct cfs_rq, throttle_count))
        return false;
    __u64 group = PEEK(struct task_struct, task, se.cfs_rq);

    return (__u32)PEEK(struct cfs_rq, group, throttle_count);
}

static __always_inline bool is_under_seccomp(struct task_struct *task)
{
    return bpf_core_field_exists(task->seccomp.mode) && task->seccomp.mode;
}

#define NR_IO_URING_SETUP 425

// The kernel keeps a bit for each call that all of a task's filters allow whatever its arguments.
// A filter that it cannot work out has no bit at all, and so tells nothing.
static __always_inline bool seccomp_bars_io_uring(struct task_struct *task)
{
    if (!bpf_core_field_exists(struct action_cache, allow_native) || !is_under_seccomp(task))
        return false;
    __u64 filter = ADDRESS(task->seccomp.filter);

    return filter && PEEK(struct seccomp_filter, filter, cache.allow_native[0]) &&
           !(PEEK(struct seccomp_filter, filter, cache.allow_native[NR_IO_URING_SETUP / 64]) >>
                 NR_IO_URING_SETUP % 64 &
             1);
}

// Calls of read and its like. Zero without CONFIG_TASK_XACCT.
static __always_inline __u64 reads_made(__u64 task)
{
    return bpf_core_field_exists(struct task_io_accounting, syscr)
               ? PEEK(struct task_struct, task, ioac.syscr)
               : 0;
}

// Zero without CONFIG_TASK_IO_ACCOUNTING.
static __always_inline __u64 disk_bytes_at(__u64 task)
{
    if (!bpf_core_field_exists(struct task_io_accounting, read_bytes))
        return 0;
    return PEEK(struct task_struct, task, ioac.read_bytes) +
           PEEK(struct task_struct, task, ioac.write_bytes);
}

// The registers that the thread had when it entered the kernel.
static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
    if (!CAN_CAST)
        return (struct pt_regs *)bpf_task_pt_regs(task);
    return READ_ONLY((struct pt_regs *)(ADDRESS(task->stack) + read_mostly.registers_offset));
}

extern struct task_struct *bpf_task_from_pid(int pid) __ksym __weak;
extern void bpf_task_release(struct task_struct *task) __ksym __weak;

// Kernels that have the cast no longer trust a task reached through another object.
static __always_inline struct task_struct *get_task(struct task_struct *task)
{
    return CAN_CAST ? bpf_task_from_pid(task->pid) : task;
}

static __always_inline void put_task(struct task_struct *task)
{
    if (CAN_CAST)
        bpf_task_release(task);
}

#define DEFERRED_WAKERS 1024

// Before 6.2, task storage is out of reach for an interrupt that lands inside another lookup.
// The waker then waits here, as pid << 8 | waker.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, DEFERRED_WAKERS);
    __type(key, __u32);
    __type(value, __u32);
} deferred_wakers SEC(".maps");

static __always_inline __u32 *deferred_waker_of(__u32 pid)
{
    __u32 index = pid % DEFERRED_WAKERS;

    return bpf_map_lookup_elem(&deferred_wakers, &index);
}

extern void bpf_preempt_disable(void) __ksym __weak;
extern void bpf_preempt_enable(void) __ksym __weak;

// From 7.0 a probe can be preempted, and the switch would find the thread's state half changed.
// The field came with the verifier's leave to call global functions while preemption is off.
#define WITHOUT_PREEMPTION(call)                                                                   \
    do {                                                                                           \
        if (bpf_core_field_exists(((struct bpf_subprog_info___allows_calls *)0)->might_sleep)) {   \
            bpf_preempt_disable();                                                                 \
            call;                                                                                  \
            bpf_preempt_enable();                                                                  \
        } else {                                                                                   \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

// Each CPU, or before 6.2 each thread, may hold back a few dozen pages from this count.
static __always_inline __u64 memory_pages(__u64 mm, __u32 member)
{
    __s64 pages;

    if (bpf_core_type_exists(struct mm_rss_stat))
        pages = peek_pointer(mm + bpf_core_field_offset(struct mm_struct___before_6_2, rss_stat) +
                             member * sizeof(pages));
    else
        pages = PEEK(struct percpu_counter,
                     mm + bpf_core_field_offset(struct mm_struct, rss_stat) +
                         member * bpf_core_type_size(struct percpu_counter),
                     count);
    return pages > 0 ? pages : 0;
}

// Control groups

static __always_inline bool has_cpu_quotas(void)
{
    return bpf_core_field_exists(struct cfs_bandwidth, throttled_time);
}

static __always_inline __u64 parent_node(__u64 node)
{
    if (bpf_core_field_exists(struct kernfs_node, __parent))
        return PEEK(struct kernfs_node, node, __parent);
    return PEEK(struct kernfs_node___before_6_15, node, parent);
}

// Files

// The newer count starts at zero.
static __always_inline __u64 file_references(__u64 file)
{
    if (bpf_core_field_exists(struct file, f_ref))
        return PEEK(struct file, file, f_ref.refcnt.counter) + 1;
    return peek_pointer(file + bpf_core_field_offset(struct file___before_6_13, f_count));
}

static __always_inline bool has_async_buffered_writes(__u64 file)
{
    if (!bpf_core_field_exists(struct file_operations, fop_flags))
        return PEEK(struct file, file, f_mode) & FMODE_BUF_WASYNC;
    __u64 operations = PEEK(struct file, file, f_op);

    return PEEK(struct file_operations, operations, fop_flags) & FOP_BUFFER_WASYNC;
}

// Sockets

// Newer kernels count a UDP socket's drops apart, in two halves.
static __always_inline __u32 socket_drops(__u64 socket)
{
    __u64 halves = bpf_core_field_exists(struct numa_drop_counters, drops0)
                       ? PEEK(struct sock, socket, sk_drop_counters)
                       : 0;

    if (!halves)
        return PEEK(struct sock, socket, sk_drops.counter);
    return PEEK(struct numa_drop_counters, halves, drops0.counter) +
           PEEK(struct numa_drop_counters, halves, drops1.counter);
}

// From 6.7 an MPTCP connection counts what it has received and what was read.
static __always_inline bool can_follow_mptcp(void)
{
    return bpf_core_field_exists(struct mptcp_sock, bytes_consumed);
}

// io_uring

static __always_inline bool has_recv_zc(void)
{
    return bpf_core_type_exists(struct io_recvzc);
}

static __always_inline struct task_struct *submitter_of(struct io_kiocb *request)
{
    if (bpf_core_field_exists(request->tctx))
        return request->tctx->task;
    return ((struct io_kiocb___before_6_13 *)request)->task;
}

static __always_inline __u64 submitter_at(__u64 request)
{
    if (!bpf_core_field_exists(struct io_kiocb, tctx))
        return PEEK(struct io_kiocb___before_6_13, request, task);
    __u64 context = PEEK(struct io_kiocb, request, tctx);

    return PEEK(struct io_uring_task, context, task);
}

static __always_inline bool is_draining(struct io_ring_ctx *ring)
{
    if (bpf_core_field_exists(ring->int_flags))
        return ring->int_flags & options.draining_flag;
    return BPF_CORE_READ_BITFIELD((struct io_ring_ctx___with_bit_fields *)ring, drain_active);
}

static __always_inline bool is_32_bit_ring(__u64 ring)
{
    if (bpf_core_field_exists(struct io_ring_ctx, int_flags))
        return PEEK(struct io_ring_ctx, ring, int_flags) & options.compat_flag;
    struct io_ring_ctx___with_bit_fields *older = (void *)ring;

    return BPF_CORE_READ_BITFIELD_PROBED(older, compat);
}

// Whether task work waits for a DEFER_TASKRUN ring's thread to ask for events.
static __always_inline bool has_deferred_work(__u64 ring)
{
    if (bpf_core_field_exists(struct io_ring_ctx___with_llist, work_llist))
        return PEEK(struct io_ring_ctx___with_llist, ring, work_llist.first);
    return PEEK(struct io_ring_ctx, ring, work_list.tail) !=
           ring + bpf_core_field_offset(struct io_ring_ctx, work_list.stub);
}

// The second table of requests that wait on a poll, or zero.
static __always_inline __u64 locked_cancel_table(__u64 ring)
{
    if (!bpf_core_field_exists(struct io_ring_ctx___before_6_13, cancel_table_locked))
        return 0;
    return ring + bpf_core_field_offset(struct io_ring_ctx___before_6_13, cancel_table_locked);
}

// The table of registered files has one, and each request on the file. Zero where that is unknown.
static __always_inline __u32 fixed_file_references(__u64 request)
{
    if (!bpf_core_field_exists(struct io_kiocb, file_node))
        return 0;
    __u64 node = PEEK(struct io_kiocb, request, file_node);

    return PEEK(struct io_rsrc_node, node, refs);
}

// What the ring itself shows of enum registration.
static __always_inline __u32 registrations_of(__u64 ring)
{
    bool has_tables = bpf_core_field_exists(struct io_ring_ctx, buf_table);
    __u64 files = has_tables ? PEEK(struct io_ring_ctx, ring, file_table.data.nr)
                             : PEEK(struct io_ring_ctx___before_6_13, ring, nr_user_files);
    __u64 buffers = has_tables ? PEEK(struct io_ring_ctx, ring, buf_table.nr)
                               : PEEK(struct io_ring_ctx___before_6_13, ring, nr_user_bufs);
    __u64 groups = PEEK(struct io_ring_ctx, ring, io_bl_xa.xa_head);
    __u32 found = PEEK(struct io_ring_ctx, ring, io_ev_fd) ? REGISTERED_EVENTFD : 0;

    if (bpf_core_field_exists(struct io_ring_ctx___with_buffer_array, io_bl))
        groups |= PEEK(struct io_ring_ctx___with_buffer_array, ring, io_bl);
    if (bpf_core_field_exists(struct io_ring_ctx, napi_list) &&
        PEEK(struct io_ring_ctx, ring, napi_list.next) !=
            ring + bpf_core_field_offset(struct io_ring_ctx, napi_list))
        found |= REGISTERED_NAPI;
    return found | (files ? REGISTERED_FILES : 0) | (buffers ? REGISTERED_BUFFERS : 0) |
           (groups ? REGISTERED_PROVIDED_BUFFERS : 0);
}

static __always_inline __u32 fixed_file_slots(__u64 ring)
{
    if (bpf_core_field_exists(struct io_file_table, data))
        return PEEK(struct io_ring_ctx, ring, file_table.data.nr);
    return PEEK(struct io_ring_ctx___before_6_13, ring, nr_user_files);
}

static __always_inline __u64 fixed_file_at(__u64 ring, __u32 index)
{
    const __u64 flag_bits = 7;
    __u64 slot;

    if (index >= fixed_file_slots(ring))
        return 0;
    if (bpf_core_field_exists(struct io_file_table, data)) {
        slot = PEEK(struct io_ring_ctx, ring, file_table.data.nodes) + index * sizeof(void *);
        slot = peek_pointer(slot);
        return PEEK(struct io_rsrc_node, slot, file_ptr) & ~flag_bits;
    }
    slot = PEEK(struct io_ring_ctx___before_6_13, ring, file_table.files) + index * sizeof(void *);
    return peek_pointer(slot) & ~flag_bits;
}

// Some older kernels keep the first groups of provided buffers out of the xarray.
static __always_inline __u64 buffer_list_in_array(__u64 ring, __u32 group)
{
    const __u32 groups_in_array = 64;

    if (!bpf_core_field_exists(struct io_ring_ctx___with_buffer_array, io_bl))
        return 0;
    __u64 array = PEEK(struct io_ring_ctx___with_buffer_array, ring, io_bl);

    return array && group < groups_in_array
               ? array + group * bpf_core_type_size(struct io_buffer_list)
               : 0;
}

// As against a list that IORING_OP_PROVIDE_BUFFERS fills.
static __always_inline bool is_buffer_ring(__u64 list)
{
    if (bpf_core_field_exists(struct io_buffer_list, flags))
        return PEEK(struct io_buffer_list, list, flags) & IOBL_BUF_RING;
    if (bpf_core_field_exists(struct io_buffer_list___before_6_12, is_buf_ring))
        return PEEK(struct io_buffer_list___before_6_12, list, is_buf_ring);
    if (bpf_core_field_exists(struct io_buffer_list___before_6_9, is_mapped))
        return PEEK(struct io_buffer_list___before_6_9, list, is_mapped);
    return PEEK(struct io_buffer_list___before_6_4, list, buf_nr_pages);
}

// Taking a buffer puts its id where the request had its group's.
static __always_inline __u16 buffer_group_of(__u64 request, bool is_receive)
{
    if (is_receive && bpf_core_field_exists(struct io_sr_msg, buf_group))
        return PEEK(struct io_sr_msg, request, buf_group);
    if (bpf_core_field_exists(struct io_async_rw, buf_group))
        return PEEK(struct io_async_rw, PEEK(struct io_kiocb, request, async_data), buf_group);
    // These kernels put the group back before they post the CQE.
    return PEEK(struct io_kiocb, request, buf_index);
}

// Direct I/O. iomap may be a module, or absent.

static __always_inline __u64 iomap_dio_iocb(__u64 dio)
{
    return bpf_core_type_exists(struct iomap_dio) ? PEEK(struct iomap_dio, dio, iocb) : 0;
}

static __always_inline __u64 simple_dio_iocb(__u64 bio)
{
    if (!bpf_core_type_exists(struct iomap_dio_simple))
        return 0;
    return PEEK(struct iomap_dio_simple, CONTAINER(struct iomap_dio_simple, bio, bio), iocb);
}
