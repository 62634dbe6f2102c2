// Rings: a serial number for each, found at creation, at attach or at first use.
#pragma once

#include "lib/budget.h"
#include "lib/files.h"
#include "lib/reaping.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u64);
    __type(value, struct ring);
} rings SEC(".maps");

// The keys of `rings`, near their ids. Going through a hash reads every bucket, which takes half a
// millisecond however few the rings are.
TABLE(__u64, ring_keys);

#define RING_SLOT_TRIES 8
#define NO_RING_SLOT 0xffffffff

static __always_inline __u64 *ring_key_at(__u64 slot)
{
    barrier_var(slot);
    return SLOT(ring_keys, slot & options.last_ring_slot);
}

__noinline __u32 claim_ring_slot(__u64 address, __u32 id)
{
    // Rings that live long are neighbours, so a later try is far away.
    const __u32 stride = 4099;

    for (__u32 try = 0; try < RING_SLOT_TRIES; try++) {
        __u32 slot = (id - 1 + try * stride) & options.last_ring_slot;

        if (!__sync_val_compare_and_swap(ring_key_at(slot), 0, address))
            return slot;
    }
    return NO_RING_SLOT;
}

// A try after the first is made only once the ids have gone round the table.
static __always_inline __u32 ring_slots_used(void)
{
    return shared.last_ring > options.last_ring_slot ? options.last_ring_slot + 1
                                                     : shared.last_ring;
}

static __always_inline struct ring *ring_in_slot(__u32 slot, __u64 *address)
{
    *address = *ring_key_at(slot);
    return *address ? bpf_map_lookup_elem(&rings, address) : NULL;
}

__noinline int forget_ring(__u64 address)
{
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (ring) {
        __sync_val_compare_and_swap(ring_key_at(ring->slot), address, 0);
        bpf_map_delete_elem(&rings, &address);
    }
    return 0;
}

__noinline __u32 read_registrations(__u64 address)
{
    return registrations_of(address);
}

// Zero if the table is full. `descriptor` is negative unless the ring has just been made.
__noinline __u32 add_ring(__u64 address, __u32 process, int descriptor)
{
    struct ring *known = bpf_map_lookup_elem(&rings, &address);

    if (known)
        return known->record.id;
    __u64 poller_data = PEEK(struct io_ring_ctx, address, sq_data);
    struct ring ring;

    __builtin_memset(&ring, 0, sizeof(ring));
    ring.fingerprint = PEEK(struct io_ring_ctx, address, refs.data);
    ring.first_sq_head = PEEK(struct io_ring_ctx, address, cached_sq_head);
    ring.first_cq_tail = PEEK(struct io_ring_ctx, address, cached_cq_tail);
    ring.record = (struct ring_record){
        .kind = RECORD_RING,
        .size = sizeof(ring.record),
        .process = process,
        .id = __sync_fetch_and_add(&shared.last_ring, 1) + 1,
        .flags = PEEK(struct io_ring_ctx, address, flags),
        .sq_entries = PEEK(struct io_ring_ctx, address, sq_entries),
        .cq_entries = PEEK(struct io_ring_ctx, address, cq_entries),
        .poller = poller_data ? visible_id(PEEK(struct io_sq_data, poller_data, thread)) : 0,
        .registered = read_registrations(address),
        .was_seen_made = descriptor >= 0,
        .descriptor = descriptor,
    };
    if (ring.record.flags & IORING_SETUP_IOPOLL && !read_mostly.any_iopoll)
        read_mostly.any_iopoll = true;
    ring.slot = claim_ring_slot(address, ring.record.id);
    if (ring.slot != NO_RING_SLOT) {
        if (!bpf_map_update_elem(&rings, &address, &ring, BPF_NOEXIST)) {
            send_record(&ring.record, sizeof(ring.record));
            return ring.record.id;
        }
        *ring_key_at(ring.slot) = 0;
    }
    known = bpf_map_lookup_elem(&rings, &address);
    if (!known)
        lose(LOST_RINGS, 1);
    return known ? known->record.id : 0;
}

static __always_inline __u32 ring_id(__u64 address, __u32 process)
{
    return add_ring(address, process, -1);
}

// Notes that the current thread uses the ring. Returns the ring's id, or zero if it is not known.
__noinline __u32 note_user(__u64 address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!ring)
        return 0;
    if (!(task->flags & PF_IO_WORKER) && !ring->record.is_shared) {
        __u32 first = __sync_val_compare_and_swap(&ring->first_user, 0, task->pid);

        if (first && first != (__u32)task->pid) {
            ring->record.is_shared = true;
            send_record(&ring->record, sizeof(ring->record));
        }
    }
    return ring->record.id;
}

// For a thread that entered a ring without submitting. Its descriptor may not be a ring's.
static __always_inline void note_waiter(struct thread *thread)
{
    __u32 id = note_user(thread->entered_ring);

    if (id) {
        thread->ring_address = thread->entered_ring;
        thread->ring = id;
    }
}

// Under a budget the ring's own counts give the amounts, and those are of slots. `position` is the
// queue's, just after one entry. The step to it includes any slot that was skipped at a wrap.
__noinline int note_slot_use(__u64 address, __u32 queue, __u32 position)
{
    const __u32 widest_step = 3;
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!ring || queue >= QUEUES)
        return 0;
    __u32 step = position - ring->last_slot[queue];

    ring->last_slot[queue] = position;
    if (step && step <= widest_step) {
        ring->record.slot_use[queue].entries++;
        ring->record.slot_use[queue].slots += step;
    }
    return 0;
}

static __always_inline __u32 cached_ring_id(struct thread *thread, __u64 address)
{
    __u16 epoch = read_mostly.ring_epoch;

    if (RARELY(thread->ring_address != address || thread->ring_epoch != epoch)) {
        thread->ring_epoch = epoch;
        thread->ring_address = address;
        thread->ring = ring_id(address, thread->process);
        note_user(address);
    }
    return thread->ring;
}

SEC("tp_btf/io_uring_create")
int BPF_PROG(on_new_ring, int fd, void *ring)
{
    __u64 address = ADDRESS(ring);
    struct thread *thread = thread_at_any_time(bpf_get_current_task_btf());

    // No tracepoint marks a ring's end, so this may be the first sign that its address is reused.
    forget_ring(address);
    __sync_fetch_and_add(&read_mostly.ring_epoch, 1);
    forget_cq_watch(address);
    if (thread) {
        add_ring(address, thread->process, fd);
        note_user(address);
    }
    return 0;
}

static __always_inline void note_size(__u64 address)
{
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (!ring)
        return;
    ring->record.sq_entries = PEEK(struct io_ring_ctx, address, sq_entries);
    ring->record.cq_entries = PEEK(struct io_ring_ctx, address, cq_entries);
    // The SQEs have moved, so what lay at the tail says nothing now.
    ring->idle_sq_tail = ~0ULL;
    send_record(&ring->record, sizeof(ring->record));
}

__noinline int note_registered(__u64 address, __u32 more)
{
    struct ring *ring = bpf_map_lookup_elem(&rings, &address);

    if (ring && more & ~ring->record.registered) {
        ring->record.registered |= more;
        send_record(&ring->record, sizeof(ring->record));
    }
    return 0;
}

SEC("tp_btf/io_uring_register")
int BPF_PROG(on_register, void *ring, __u32 opcode, __u32 files, __u32 buffers, long result)
{
    __u32 more = opcode == IORING_REGISTER_RING_FDS ? REGISTERED_RING_FD
                 : opcode == IORING_REGISTER_NAPI   ? REGISTERED_NAPI
                                                    : 0;

    if (result < 0)
        return 0;
    if (opcode == IORING_REGISTER_RESIZE_RINGS)
        note_size(ADDRESS(ring));
    note_registered(ADDRESS(ring), more | read_registrations(ADDRESS(ring)));
    note_user(ADDRESS(ring));
    return 0;
}

static __always_inline bool is_ring_file(struct file *file)
{
    static const char expected[16] __attribute__((aligned(8))) = "[io_uring]";
    __u64 name[2] = {};

    if (file->f_inode->i_sb->s_magic != ANON_INODE_FS_MAGIC)
        return false;
    bpf_probe_read_kernel_str(name, sizeof(name), file->f_path.dentry->d_name.name);
    return name[0] == ((const __u64 *)expected)[0] && name[1] == ((const __u64 *)expected)[1];
}

SEC("iter/task_file")
int find_open_rings(struct bpf_iter__task_file *walk)
{
    struct task_struct *task = walk->task;
    struct file *file = walk->file;
    struct thread *thread = task && file && is_ring_file(file) ? thread_of(task) : NULL;

    if (thread)
        ring_id(ADDRESS(file->private_data), thread->process);
    return 0;
}

// A registered ring needs no descriptor.
SEC("iter/task")
int find_registered_rings(struct bpf_iter__task *walk)
{
    struct task_struct *task = walk->task;
    struct thread *thread = task && task->io_uring ? thread_of(task) : NULL;

    for (int index = 0; thread && index < REGISTERED_RINGS; index++) {
        __u64 file = registered_ring_at(task, index);

        if (!file)
            continue;
        __u64 ring = PEEK(struct file, file, private_data);

        ring_id(ring, thread->process);
        note_registered(ring, REGISTERED_RING_FD);
    }
    return 0;
}

// The kernel's counts have 32 bits. Two CPUs may extend one at once, and get the same result.
static __always_inline void extend_count(__u64 *count, __u32 low_bits)
{
    __u64 before = *(volatile __u64 *)count;
    __s32 rise = low_bits - (__u32)before;

    *count = before + (__u32)(rise < 0 && rise > -65536 ? 0 : rise);
}

// `leaving` is a process of which a thread is exiting, or zero.
__noinline int visit_ring(__u32 slot, __u32 leaving)
{
    __u64 key;
    struct ring *ring = ring_in_slot(slot, &key);

    if (!ring)
        return 0;
    __u32 sq_head = PEEK(struct io_ring_ctx, key, cached_sq_head);
    __u32 cq_tail = PEEK(struct io_ring_ctx, key, cached_cq_tail);
    bool is_freed = PEEK(struct io_ring_ctx, key, refs.data) != ring->fingerprint;
    bool is_closed = is_freed || is_ring_closed(key);

    if (options.has_budget && !is_freed) {
        if (!(ring->record.flags & IORING_SETUP_SQ_REWIND))
            extend_count(&ring->record.submitted, sq_head - ring->first_sq_head);
        extend_count(&ring->record.completed, cq_tail - ring->first_cq_tail);
        if (is_closed || ring->record.process == leaving) {
            struct ring_record last = ring->record;

            last.is_last = true;
            send_record(&last, sizeof(last));
        }
    }
    if (is_closed && !leaving)
        forget_ring(key);
    return 0;
}

static long visit_next_ring(__u32 slot, __u32 *leaving)
{
    visit_ring(slot, *leaving);
    return 0;
}

// Leaves only open rings for the collector to read. Some hosts refuse map iterators, so this runs
// at the end of the walk over tasks. Under --budget it also takes their counts, and runs at exits.
static __always_inline void visit_rings(__u32 leaving)
{
    if (options.track_rings)
        bpf_loop(ring_slots_used(), visit_next_ring, &leaving, 0);
}
