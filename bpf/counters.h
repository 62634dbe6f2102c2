// Every count lives in one open-addressed table, of which each CPU owns a part. The collector maps
// it, reads the differences and frees idle cells. Freeing can leave a key in two cells; it adds
// them.
#pragma once

#include "records.h"

#define MAX_PROBES 48
#define CROWDED_PROBES 8
#define NO_CELL 0xffffffff
// The fractions of the golden ratio and of the root of two, so that both halves of a key mix well.
#define HASH_FACTOR 0x9e3779b96a09e667ULL

TABLE(struct cell, cells);

static __always_inline __u64 tag(__u32 process, enum counter kind, __u32 a, __u32 b, __u32 c)
{
    return (__u64)process << TAG_PROCESS | (__u32)kind << TAG_KIND | a << TAG_A | b << TAG_B | c;
}

static __always_inline __u64 cell_index(__u64 cpu, __u64 tag, __u64 detail, __u32 probe)
{
    __u32 hash = ((tag + detail) * HASH_FACTOR >> 32) + (probe ? probe << options.cell_shift : 0);

    return (cpu << 32 | hash) >> options.cell_shift;
}

static __always_inline struct cell *cell_at(__u64 index)
{
    barrier_var(index);
    return index < options.cells ? SLOT(cells, index) : NULL;
}

// Returns the cell's index, or NO_CELL if another key has it. This and claim_cell() are global, so
// that each is verified once per program and not once per call.
__noinline __u32 try_cell(__u64 tag, __u64 detail, __u32 cpu, __u32 probe)
{
    __u32 index = cell_index(cpu, tag, detail, probe);
    struct cell *cell = cell_at(index);

    if (!cell || (cell->tag == tag && cell->detail == detail))
        return index;
    // An interrupt on this CPU may want the same free cell.
    if (cell->tag || __sync_val_compare_and_swap(&cell->tag, 0, tag))
        return NO_CELL;
    cell->detail = detail;
    if (probe >= CROWDED_PROBES)
        nudge_collector();
    return index;
}

__noinline __u32 claim_cell(__u64 tag, __u64 detail)
{
    __u32 cpu = bpf_get_smp_processor_id();

    for (__u32 probe = 0; probe < MAX_PROBES; probe++) {
        __u32 index = try_cell(tag, detail, cpu, probe);

        if (index != NO_CELL)
            return index;
    }
    lose(LOST_COUNTERS, 1);
    nudge_collector();
    return NO_CELL;
}

// The kernel never nests a program in itself on one CPU, so a kind of counter that only one program
// writes needs no atomics. The others go through add_shared().
static __always_inline struct cell *cell_for(__u64 tag, __u64 detail)
{
    struct cell *cell = cell_at(cell_index(bpf_get_smp_processor_id(), tag, detail, 0));
    bool has_detail = !__builtin_constant_p(detail) || detail;

    if (RARELY(!cell || cell->tag != tag || (has_detail && cell->detail != detail)))
        cell = cell_at(claim_cell(tag, detail));
    return cell;
}

static __always_inline void add(__u64 tag, __u64 detail, __u64 first, __u64 second, __u64 third)
{
    struct cell *cell = cell_for(tag, detail);

    if (!cell)
        return;
    cell->value[0] += first;
    cell->value[1] += second;
    cell->value[2] += third;
}

__noinline int add_shared(__u64 tag, __u64 first, __u64 second, __u64 third)
{
    struct cell *cell = first | second | third ? cell_for(tag, 0) : NULL;

    if (!cell)
        return 0;
    __sync_fetch_and_add(&cell->value[0], first);
    __sync_fetch_and_add(&cell->value[1], second);
    __sync_fetch_and_add(&cell->value[2], third);
    return 0;
}
