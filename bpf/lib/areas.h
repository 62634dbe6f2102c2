// From a user address to its VMA.
#pragma once

#include "base.h"

#define MAX_TREE_HEIGHT 8
#define MAPLE_LEAF 1
#define MAPLE_ARANGE 3
#define VM_EXEC 4
#define VM_PFNMAP 0x400
#define VM_IO 0x4000

// One step down a maple tree. A node's type is in the low bits of the pointer to it.
__noinline __u64 maple_child(__u64 entry, __u64 address)
{
    bool has_gaps = (entry >> 3 & 15) == MAPLE_ARANGE;
    __u64 node = entry & ~255ULL;
    __u64 pivots = has_gaps ? bpf_core_field_offset(struct maple_arange_64, pivot)
                            : bpf_core_field_offset(struct maple_range_64, pivot);
    __u64 slots = has_gaps ? bpf_core_field_offset(struct maple_arange_64, slot)
                           : bpf_core_field_offset(struct maple_range_64, slot);
    __u64 offset = 0;

    for (; pivots + offset < slots; offset += sizeof(__u64)) {
        __u64 pivot = peek_pointer(node + pivots + offset);

        if (pivot >= address || (offset && !pivot))
            break;
    }
    return peek_pointer(node + slots + offset);
}

// The last address under the child that holds `address`, where `last` is the node's own.
__noinline __u64 maple_child_end(__u64 entry, __u64 address, __u64 last)
{
    bool has_gaps = (entry >> 3 & 15) == MAPLE_ARANGE;
    __u64 pivots = (entry & ~255ULL) + bpf_core_field_offset(struct maple_range_64, pivot);
    __u64 bytes = has_gaps ? bpf_core_field_size(struct maple_arange_64, pivot)
                           : bpf_core_field_size(struct maple_range_64, pivot);

    for (__u64 offset = 0; offset < bytes; offset += sizeof(__u64)) {
        __u64 pivot = peek_pointer(pivots + offset);

        if (offset && !pivot)
            break;
        if (pivot >= address)
            return pivot;
    }
    return last;
}

// The leaf that holds `address`, and the last address in it. It takes no lock.
static __always_inline __u64 leaf_at(__u64 mm, __u64 address, __u64 *last)
{
    __u64 entry = PEEK(struct mm_struct, mm, mm_mt.ma_root);

    for (int level = 0; level < MAX_TREE_HEIGHT && (entry >> 3 & 15) != MAPLE_LEAF; level++) {
        *last = maple_child_end(entry, address, *last);
        entry = maple_child(entry, address);
    }
    return entry & ~255ULL;
}

// bpf_find_vma works only once while interrupts are off, as they are in the scheduler. This takes
// no lock, so it checks what it finds.
static __always_inline __u64 area_at(__u64 mm, __u64 address)
{
    __u64 entry = PEEK(struct mm_struct, mm, mm_mt.ma_root);

    for (int level = 0; entry && level < MAX_TREE_HEIGHT; level++) {
        bool is_leaf = (entry >> 3 & 15) == MAPLE_LEAF;

        entry = maple_child(entry, address);
        if (is_leaf)
            break;
    }
    if (address < PEEK(struct vm_area_struct, entry, vm_start) ||
        address >= PEEK(struct vm_area_struct, entry, vm_end))
        return 0;
    return entry;
}
