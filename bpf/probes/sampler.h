// Gives each sample of a measured thread one activity, by the anchors on its kernel stack.
#pragma once

#include "abi/sampler.h"
#include "lib/areas.h"
#include "lib/files.h"
#include "lib/hooks.h"
#include "lib/user_stacks.h"
#include "looks.h"
#include "rings.h"

#define SAMPLED_FRAMES 127

// The detail is whether the sample fell between a budget's windows.
DERIVED_COUNTER(samples, samples,
                KEYS(enum role role : 2; enum activity activity : 5; __u32 entry : 2;
                     __u32 syscall : 11; __u32 fault : 2; __u32 part : 3; __u32 is_uncharged : 1),
                VALUES(count));

// Stretches of kernel code in order of address, each as start << 16 | reach << 8 | activity. The
// top bits that this drops are all ones. The first starts at zero, and the unused ones are all
// ones.
TABLE(__u64, anchors);

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64[SAMPLED_FRAMES]);
} sampled_frames SEC(".maps");

// Tells the collector which CPUs' clocks still run.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} sampler_ticks SEC(".maps");

// One step of a binary search. Global, so that the verifier does not walk every outcome of all.
__noinline __u64 narrow_anchors(__u64 index, __u64 step, __u64 key)
{
    __u64 further = (index + step) & ((1 << ANCHOR_BITS) - 1);

    return *SLOT(anchors, further) <= key ? further : index;
}

__noinline __u32 anchor_at(__u64 address)
{
    __u64 index = 0;

    for (__u64 step = 1 << (ANCHOR_BITS - 1); step; step /= 2)
        index = narrow_anchors(index, step, address << 16 | 0xffff);
    return *SLOT(anchors, index & ((1 << ANCHOR_BITS) - 1)) & 0xffff;
}

// Zero past the last frame that fits.
static __always_inline __u32 anchor_of_frame(__u32 index)
{
    __u32 zero = 0;
    __u64 *frames = bpf_map_lookup_elem(&sampled_frames, &zero), at = index;

    barrier_var(at);
    // A return address may lie just past the function that made the call.
    return frames && at < SAMPLED_FRAMES ? anchor_at(frames[at] - !!index) : 0;
}

// In outside.h.
static void sample_outside(void *context, struct task_struct *task, __u64 *frames, __u32 running);

struct verdict {
    __u32 activity;
    __u32 reach; // of the anchor that gave the activity
    __u32 fault;
    __u32 in_interrupt;
    __u32 role;
    __u32 part;
    __u16 in_unknown_code, is_waking;
};

// For a frame on the way to a tracepoint's probes. Ours would have ended the walk.
static __always_inline void weigh_dispatch(struct verdict *verdict)
{
    if (verdict->part >= PART_DISPATCH)
        return;
    bool in_probe = verdict->in_unknown_code || verdict->activity == ACTIVITY_BPF;

    verdict->activity = in_probe ? ACTIVITY_BPF : ACTIVITY_TRACING;
    verdict->part = in_probe ? PART_OTHER_PROBE : PART_DISPATCH;
    verdict->reach = REACH_DISPATCH;
}

// Takes the next frame outwards. True at the last one that matters.
__noinline int weigh_frame(struct verdict *verdict, __u32 index)
{
    if (!verdict)
        return true;
    __u32 anchor = anchor_of_frame(index), reach = anchor >> 8;
    bool is_weak = reach == REACH_OWN_CODE || reach == REACH_STRANDED;

    if (reach == REACH_OUR_PROGRAM) {
        *verdict = (struct verdict){ACTIVITY_TRACING, reach};
        return true;
    }
    if (reach == REACH_DISPATCH) {
        weigh_dispatch(verdict);
        return false;
    }
    if (reach == REACH_WAKING) {
        verdict->is_waking = true;
        return false;
    }
    verdict->in_unknown_code |= reach == REACH_STRANDED;
    if (!reach || (is_weak && index) || (reach == REACH_TASK_WORK && verdict->role == ROLE_SQPOLL))
        return false;
    // Syscalls, faults and interrupts leave the kernel through the same code.
    bool shares_exit = reach == REACH_INTERRUPT || reach == REACH_FAULT_ENTRY;

    if (!verdict->reach || verdict->reach == REACH_STRANDED || reach == REACH_EVERYTHING ||
        (verdict->reach == REACH_OWN_CODE && shares_exit)) {
        verdict->activity = anchor & 0xff;
        verdict->reach = reach;
        verdict->part = reach >= REACH_LOOKUP ? PART_LOOKUP + reach - REACH_LOOKUP : PART_NONE;
    }
    if (!verdict->fault && reach >= REACH_FAULT_ENTRY && reach <= REACH_COPY_ON_WRITE)
        verdict->fault = FAULT_ENTRY_OR_EXIT + reach - REACH_FAULT_ENTRY;
    return verdict->in_interrupt = reach == REACH_INTERRUPT;
}

static long next_frame(__u64 index, struct verdict *verdict)
{
    return !!weigh_frame(verdict, index);
}

// Compilers inline the wait and IOPOLL's loop into io_uring_enter.
static __always_inline enum activity activity_of_ring_call(struct task_struct *task)
{
    struct pt_regs *regs = user_registers(task);
    __u32 fd = FIRST_ARGUMENT(task, regs), flags = FOURTH_ARGUMENT(task, regs);

    if (!(flags & IORING_ENTER_GETEVENTS))
        return ACTIVITY_URING_SUBMIT;
    __u64 file =
        flags & IORING_ENTER_REGISTERED_RING ? registered_ring_at(task, fd) : file_at(task, fd);
    __u64 ring = PEEK(struct file, file, private_data);
    __u32 polling = IORING_SETUP_IOPOLL | IORING_SETUP_SQPOLL;

    return (PEEK(struct io_ring_ctx, ring, flags) & polling) == IORING_SETUP_IOPOLL
               ? ACTIVITY_SPIN
               : ACTIVITY_URING_WAIT;
}

static __always_inline void count_sample(void *context, struct thread *thread,
                                         enum activity activity, enum entry entry, __u32 syscall,
                                         enum fault_stage fault, enum part part)
{
    struct task_struct *task = bpf_get_current_task_btf();
    bool is_uncharged = times_interrupts_apart(task) && read_mostly.sees_interrupts &&
                        softirq_count(task, preempt_count(task)) & SOFTIRQ_OFFSET;

    COUNT(samples, .process = thread->process, .role = thread->role, .activity = activity,
          .entry = entry, .syscall = syscall, .fault = fault, .part = part,
          .is_uncharged = is_uncharged, .detail = is_between_windows(), .count = 1);
    drill_sample(context, thread, activity);
    // Neither the probes nor an interrupt are the doing of the code that they land on.
    if (activity != ACTIVITY_TRACING && activity != ACTIVITY_IRQ &&
        activity != ACTIVITY_UNSAMPLED && !is_uncharged)
        send_sample(thread->process, activity);
}

// Reading a device's registers, as a driver in user space maps them, can change its state. Older
// kernels map rings in the same way.
__noinline int is_safe_to_read(__u64 address)
{
    __u64 area = area_at(ADDRESS(READ_ONLY(bpf_get_current_task_btf())->mm), address);
    __u64 file = PEEK(struct vm_area_struct, area, vm_file);
    __u64 ring = PEEK(struct file, file, private_data);

    return area && (!(PEEK(struct vm_area_struct, area, vm_flags) & (VM_IO | VM_PFNMAP)) ||
                    bpf_map_lookup_elem(&rings, &ring));
}

// Whether this user address is the head or tail of a CQ, by the mask and size that lie beside them.
__noinline int is_cq_index(__u64 address)
{
    __u64 offset = address & 0xfff;
    void *queues = (void *)(address - offset);
    __u32 mask = 0, entries = 0;

    if (offset != bpf_core_field_offset(struct io_rings, cq.head) &&
        offset != bpf_core_field_offset(struct io_rings, cq.tail))
        return false;
    if (!is_safe_to_read(address))
        return false;
    bpf_probe_read_user(&mask, 4, queues + bpf_core_field_offset(struct io_rings, cq_ring_mask));
    bpf_probe_read_user(&entries, 4,
                        queues + bpf_core_field_offset(struct io_rings, cq_ring_entries));
    return mask && mask + 1 == entries && !(mask & entries);
}

// Peeking at a CQ passes no tracepoint, but leaves its address in a register for a moment.
__noinline int is_peeking(__u64 registers)
{
    for (int index = 0; index < GENERAL_REGISTERS; index++)
        if (is_cq_index(peek_pointer(registers + index * sizeof(__u64))))
            return true;
    return false;
}

// The kernel returns with interrupts off, so a timer that expires on the way out fires at the first
// user instruction.
static __always_inline void sample_user(void *context, struct task_struct *task,
                                        struct thread *thread)
{
    struct pt_regs *regs = user_registers(task);

    if (is_back_from_syscall(regs))
        count_sample(context, thread, ACTIVITY_SYSCALL, ENTRY_SYSCALL_RETURN, 0, FAULT_NONE,
                     PART_NONE);
    else if (is_back_from_fault(regs))
        count_sample(context, thread, ACTIVITY_MEMORY, ENTRY_NONE, 0, FAULT_ENTRY_OR_EXIT,
                     PART_NONE);
    else
        count_sample(context, thread, ACTIVITY_USER, ENTRY_NONE, 0, FAULT_NONE,
                     options.track_rings && is_peeking(ADDRESS(regs)) ? PART_PEEK : PART_NONE);
}

static __always_inline void sample_kernel(void *context, struct task_struct *task,
                                          struct thread *thread, __u32 depth)
{
    // Unwinding from a leaf function can skip its caller, which on a poller is the only anchor.
    enum activity unanchored = thread->role == ROLE_SQPOLL ? ACTIVITY_SPIN : ACTIVITY_OTHER;
    struct verdict verdict = {.activity = unanchored, .role = thread->role};

    bpf_loop(depth, next_frame, &verdict, 0);
    if (verdict.reach == REACH_RING_CALL)
        verdict.activity = activity_of_ring_call(task);
    if (verdict.reach == REACH_SLOW_PATH && !has_slow_syscalls_anyway(task))
        weigh_dispatch(&verdict);
    int number = syscall_number(user_registers(task));
    enum part part = verdict.part;

    if (verdict.activity == ACTIVITY_TRACING)
        verdict.fault = FAULT_NONE;
    // In an interrupt, the packet is not one that this thread sent.
    else if (verdict.is_waking && !part && !verdict.in_interrupt)
        part = PART_WAKING;
    // The other roles carry a copy of their creator's registers.
    if (thread->role != ROLE_APP || number < 0 || verdict.in_interrupt ||
        verdict.activity == ACTIVITY_TRACING)
        count_sample(context, thread, verdict.activity, ENTRY_NONE, 0, verdict.fault, part);
    else
        count_sample(context, thread, verdict.activity, ENTRY_SYSCALL, syscall_slot(task, number),
                     verdict.fault, part);
}

SEC("perf_event")
int on_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 zero = 0;
    __u64 *ticks = bpf_map_lookup_elem(&sampler_ticks, &zero);
    __u64 *frames = bpf_map_lookup_elem(&sampled_frames, &zero);

    if (!ticks || !frames)
        return 0;
    ++*ticks;
    look_around();
    struct thread *thread = thread_at_any_time(task);

    sample_outside(context, task, frames, thread ? thread->process : 0);
    if (!thread)
        return 0;
    if (!is_between_windows())
        watch_reaping(thread->entered_ring);
    long bytes = bpf_get_stack(context, frames, SAMPLED_FRAMES * sizeof(*frames), 0);

    look_at_current(task, thread, bytes > 0);
    if (bytes < 0)
        count_sample(context, thread, ACTIVITY_UNSAMPLED, ENTRY_NONE, 0, FAULT_NONE, PART_NONE);
    else if (!bytes)
        sample_user(context, task, thread);
    else
        sample_kernel(context, task, thread, (__u64)bytes / sizeof(*frames));
    return 0;
}
