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
// A bit for each cell in use, so that the collector need not read the others.
TABLE(__u64, cell_bits);

// Keys of these types reach the ledger as names, through the method of `Names` that is so called.
typedef __u32 opcode_t, syscall_t, errno_t;

#define DECLARE_COUNTER(name, destination, keys, values)                                           \
    enum {                                                                                         \
        name##_kind = __COUNTER__ + 1                                                              \
    };                                                                                             \
    union name##_counter {                                                                         \
        struct cell cell;                                                                          \
        struct {                                                                                   \
            __u32 kind : KIND_BITS;                                                                \
            keys;                                                                                  \
            __u32 process;                                                                         \
            __u64 detail;                                                                          \
            values;                                                                                \
        };                                                                                         \
    };                                                                                             \
    /* Never loaded. Its prototype in BTF is what cli/build/counters.rs reads. */                  \
    int counter_##name(union name##_counter *destination, char(*kind)[name##_kind])                \
    {                                                                                              \
        return 0;                                                                                  \
    }                                                                                              \
    _Static_assert(name##_kind < 1 << KIND_BITS &&                                                 \
                       sizeof(union name##_counter) == sizeof(struct cell) &&                      \
                       __builtin_offsetof(union name##_counter, process) == sizeof(__u32),         \
                   "a counter has up to 26 bits of keys, and three values")

#define KEYS(...) __VA_ARGS__
#define VALUES(...) __u64 __VA_ARGS__

// A counter whose keys (bit-fields) and values are columns of `table` in snapshot/ledger.rs. The
// code that turns its cells into rows is generated.
#define COUNTER(name, table, keys, values)                                                         \
    DECLARE_COUNTER(name, table_##table, KEYS(keys), KEYS(values))

// A counter that `function` in collector/read/derived.rs turns into rows. It may use `detail`, a
// further key of 64 bits.
#define DERIVED_COUNTER(name, function, keys, values)                                              \
    DECLARE_COUNTER(name, function_##function, KEYS(keys), KEYS(values))

// A counter's cell as a value, from designators: CELL(faults, .process = process, .role = role).
// An initializer would leave the unused key bits undefined.
#define CELL(name, ...)                                                                            \
    ({                                                                                             \
        union name##_counter fields = {.cell = {name##_kind}};                                     \
        ASSIGN(fields, __VA_ARGS__, .kind, .kind, .kind, .kind, .kind, .kind, .kind, .kind, .kind, \
               .kind, .kind);                                                                      \
        fields.cell;                                                                               \
    })
// A designator past the tenth would be dropped, so it fails to compile.
#define ASSIGN(to, a, b, c, d, e, f, g, h, i, j, unused, ...)                                      \
    _Static_assert(sizeof(#unused) == sizeof(".kind"), "a cell takes up to ten designators");      \
    (void)(to a);                                                                                  \
    (void)(to b);                                                                                  \
    (void)(to c);                                                                                  \
    (void)(to d);                                                                                  \
    (void)(to e);                                                                                  \
    (void)(to f);                                                                                  \
    (void)(to g);                                                                                  \
    (void)(to h);                                                                                  \
    (void)(to i);                                                                                  \
    (void)(to j)

// The kernel never nests a program in itself on one CPU, so a counter that only one program writes
// needs no atomics. The others go through COUNT_SHARED, which takes no detail.
#define COUNT(name, ...) add(CELL(name, __VA_ARGS__))
#define COUNT_SHARED(name, ...)                                                                    \
    ({                                                                                             \
        struct cell delta_ = CELL(name, __VA_ARGS__);                                              \
        add_shared(delta_.tag, delta_.value[0], delta_.value[1], delta_.value[2]);                 \
    })

// `shift` is 32 less the bits that index one part.
static __always_inline __u64 cell_index(__u64 part, __u32 shift, __u64 key, __u32 probe)
{
    __u32 hash = (key * HASH_FACTOR >> 32) + (probe ? probe << shift : 0);

    return (part << 32 | hash) >> shift;
}

static __always_inline struct cell *cell_at(__u64 index, __u32 limit)
{
    barrier_var(index);
    return index < limit ? SLOT(cells, index) : NULL;
}

// Returns the cell's index, or NO_CELL if another key has it. This and claim_cell() are global, so
// that each is verified once per program and not once per call.
__noinline __u32 try_cell(__u64 tag, __u64 detail, __u32 cpu, __u32 probe)
{
    __u32 online_cpus = options.online_cells >> (32 - options.cell_shift);
    __u32 index = cpu < online_cpus ? cell_index(cpu, options.cell_shift, tag + detail, probe)
                                    : options.online_cells + cell_index(cpu - online_cpus,
                                                                        options.spare_cell_shift,
                                                                        tag + detail, probe);
    struct cell *cell = cell_at(index, options.cells);

    if (!cell || (cell->tag == tag && cell->detail == detail))
        return index;
    // An interrupt on this CPU may want the same free cell.
    if (cell->tag || __sync_val_compare_and_swap(&cell->tag, 0, tag))
        return NO_CELL;
    cell->detail = detail;
    __u64 word = index / 64;

    barrier_var(word);
    if (word < options.cell_words)
        __sync_fetch_and_or(SLOT(cell_bits, word), 1ULL << index % 64);
    if (probe >= CROWDED_PROBES)
        wake_collector();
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
    wake_collector();
    return NO_CELL;
}

static __always_inline struct cell *cell_for(__u64 tag, __u64 detail)
{
    // A CPU that came online later always takes the slower way.
    struct cell *cell =
        cell_at(cell_index(bpf_get_smp_processor_id(), options.cell_shift, tag + detail, 0),
                options.online_cells);
    bool has_detail = !__builtin_constant_p(detail) || detail;

    if (RARELY(!cell || cell->tag != tag || (has_detail && cell->detail != detail)))
        cell = cell_at(claim_cell(tag, detail), options.cells);
    return cell;
}

static __always_inline void add(struct cell delta)
{
    struct cell *cell = cell_for(delta.tag, delta.detail);

    if (!cell)
        return;
    cell->value[0] += delta.value[0];
    cell->value[1] += delta.value[1];
    cell->value[2] += delta.value[2];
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
