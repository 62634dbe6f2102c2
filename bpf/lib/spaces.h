// Tells the collector where code is mapped, so that it can unwind a stack without asking /proc,
// which takes a lock of the target's and knows nothing of a process that has exited.
#pragma once

#include "mapped_files.h"
#include "threads.h"

// A leaf of the tree holds up to 16 areas. A larger address space takes several samples.
#define LEAVES_AT_A_TIME 48
#define LEAF_SLOTS 16
// A process maps its libraries one by one, but a JIT can change its mappings without end.
#define PROMPT_WALKS 64
#define NS_BETWEEN_WALKS 500000000
#define WALKED (~0ULL)

#define CODE_MARK_SHIFT 16
#define MOST_MARKS_PER_AREA (1 << 13)

struct space {
    __u64 code_pages; // as the last walk began
    __u64 next_address;
    __u64 walked_ns;
    __u64 walks;
};

// The collector removes those that it has not heard from.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1 << 12);
    __type(key, __u64);
    __type(value, struct space);
} spaces SEC(".maps");

// Only for `stacks`: whether a word may be a return address. It errs only towards yes.
TABLE(__u8, code_marks);
const volatile bool marks_code;

static __always_inline __u8 *code_mark(__u64 space, __u64 address)
{
    __u64 index = (address >> CODE_MARK_SHIFT) + space;

    barrier_var(index);
    return SLOT(code_marks, index & (CODE_MARKS - 1));
}

// The same address is other code in another process, or after an exec.
static __always_inline __u64 space_of(__u64 task)
{
    __u64 leader = PEEK(struct task_struct, task, group_leader);
    __u64 id = PEEK(struct task_struct, leader, start_boottime) * HASH_FACTOR;

    id = (id ^ PEEK(struct task_struct, task, mm)) * HASH_FACTOR;
    return id + PEEK(struct task_struct, task, self_exec_id);
}

static long mark_code(__u64 index, struct mapping_record *record)
{
    __u64 address = record->mapping.start + (index << CODE_MARK_SHIFT);

    *code_mark(record->space, address) = 1;
    return address >> CODE_MARK_SHIFT >= (record->mapping.end - 1) >> CODE_MARK_SHIFT ||
           index >= MOST_MARKS_PER_AREA;
}

// False if there was no room.
__noinline int announce_area(__u64 area, __u64 space)
{
    __u64 task = bpf_get_current_task(), mm = PEEK(struct task_struct, task, mm);

    // The last slot of a leaf can hold other things than an area.
    if (!holds_code(area) || PEEK(struct vm_area_struct, area, vm_mm) != mm)
        return true;
    __u32 pid = visible_id(PEEK(struct task_struct, task, group_leader));
    __u32 file = file_of_area(mm, area, pid);
    struct mapping_record record = {CODE_MAPPING, space};

    describe_area(&record.mapping, area, file, pid);
    if (marks_code)
        bpf_loop(MOST_MARKS_PER_AREA, mark_code, &record, 0);
    return !bpf_ringbuf_output(&code_records, &record, sizeof(record), BPF_RB_NO_WAKEUP);
}

// Returns the address at which to go on.
__noinline __u64 announce_leaf(__u64 address, __u64 space)
{
    __u64 mm = PEEK(struct task_struct, bpf_get_current_task(), mm), last = WALKED;
    __u64 slots = leaf_at(mm, address, &last) + bpf_core_field_offset(struct maple_range_64, slot);

    for (int slot = 0; slot < LEAF_SLOTS; slot++)
        if (!announce_area(peek_pointer(slots + slot * sizeof(__u64)), space))
            return address;
    return last == WALKED ? WALKED : last + 1;
}

// For the current task, if its code has changed since the last time.
__noinline int announce_space(__u64 id)
{
    __u64 mm = PEEK(struct task_struct, bpf_get_current_task(), mm);
    __u64 code_pages = PEEK(struct mm_struct, mm, exec_vm);
    struct space *space = bpf_map_lookup_elem(&spaces, &id);

    if (!space) {
        bpf_map_update_elem(&spaces, &id, &(struct space){code_pages}, BPF_NOEXIST);
        if (!(space = bpf_map_lookup_elem(&spaces, &id)))
            return 0;
    }
    if (space->next_address == WALKED) {
        if (space->code_pages == code_pages)
            return 0;
        __u64 now = bpf_ktime_get_ns();

        if (space->walks >= PROMPT_WALKS && now - space->walked_ns < NS_BETWEEN_WALKS)
            return 0;
        *space = (struct space){code_pages, 0, now, space->walks + 1};
    }
    __u64 address = space->next_address;

    for (int leaf = 0; leaf < LEAVES_AT_A_TIME && address != WALKED; leaf++) {
        __u64 next = announce_leaf(address, id);

        if (next <= address)
            break;
        address = next;
    }
    space->next_address = address;
    return 0;
}
