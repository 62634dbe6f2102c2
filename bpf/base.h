// Options, shared state and ways to read kernel memory.
#pragma once

#include "kernel.h"
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "ledger.h"

#define CACHE_LINE __attribute__((aligned(64)))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

const volatile struct options options;

// Read on hot paths and almost never written.
struct settled {
    __u64 pid_namespace; // ours; zero until the first walk over the tasks
    __u32 pid_level;
    __u32 own_tgid;
    __u32 registers_offset; // of the user registers in a kernel stack
    __u32 ring_epoch;       // changes when a ring's address may have been reused
    __u8 seeding;
    __u8 any_iopoll;
    __u8 any_spilled;
    __u8 sees_interrupts;
} settled CACHE_LINE;

// Written on rare events.
struct shared {
    __u64 lost[LOSSES];
    __u64 jiffies; // at the last walk over the tasks
    __u32 last_process;
    __u32 last_ring;
    __u32 adopted;
    __u32 nudged;
} shared CACHE_LINE;

static __always_inline void lose(enum loss what, __u64 count)
{
    __sync_fetch_and_add(&shared.lost[what], count);
}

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

// A table that the collector sizes before loading. It is global data and not an array map, because
// indexing that takes three instructions where a lookup takes eleven.
#define TABLE(type, name) type name[1] SEC(".bss." #name)

// The compiler must not conclude from the declared size that the index is zero.
#define SLOT(table, index)                                                                         \
    ({                                                                                             \
        typeof(&(table)[0]) first = (table);                                                       \
        asm("" : "+r"(first));                                                                     \
        __builtin_assume(first);                                                                   \
        first + (index);                                                                           \
    })

static __always_inline __u64 peek_pointer(__u64 address)
{
    return PEEK(struct list_head, address, next);
}

#define CONTAINER(type, address, field) ((address)-bpf_core_field_offset(type, field))

static __always_inline bool is_error(long result)
{
    return (unsigned long)result >= (unsigned long)-MAX_ERRNO;
}
