// Stacks without frame pointers. The collector unwinds a copy, which is too dear to send for every
// switch or fault. So a stack is known by the words in it that could be return addresses, and is
// sent the first time. Two stacks that differ in a caller never look alike. One stack can have
// several looks, through what earlier calls left in its buffers.
#pragma once

#include "lib/user_stacks.h"
#include "state.h"

#define SHALLOW_STACK 4096
#define USUAL_STACK 16384
#define DEEP_STACK 65536
// It is searched at every event.
#define DEEPEST_SEARCH 32768
#define CHUNK_WORDS (STACK_CHUNK / sizeof(__u64))

_Static_assert(sizeof(struct stack_key) <= LABEL_WORDS * sizeof(__u64), "a key is a label");

// The collector sizes it only when it takes stacks.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u8);
} stacks_sent SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64[CHUNK_WORDS]);
} chunk_scratch SEC(".maps");

static __always_inline __u64 mix(__u64 hash, __u64 address)
{
    hash = (hash ^ address) * HASH_FACTOR;
    return (hash ^ hash >> 29) | (LOST_STACK + 1);
}

// `depth` is the chunk's distance from the stack pointer, and is negative for the first. The loop
// has no branch, so that the verifier walks it once.
__noinline __u64 mix_chunk(__u64 hash, __u64 space, __u64 address, __s64 depth)
{
    __u32 zero = 0;
    __u64 *words = marks_code ? bpf_map_lookup_elem(&chunk_scratch, &zero) : NULL;

    if (!words || bpf_probe_read_user(words, STACK_CHUNK, (void *)address))
        return hash;
#pragma nounroll
    for (__u64 index = 0; index < CHUNK_WORDS; index++, depth += sizeof(__u64)) {
        __u64 word = without_signature(words[index]), is_live = ~depth >> 63;

        barrier_var(is_live);
        hash += (word * *code_mark(space, word) & is_live) * ((depth + 1) * HASH_FACTOR | 1);
    }
    return hash;
}

// `seed` stands for the innermost frame, and for any that frame pointers lead to.
__noinline __u64 look_of_stack(__u64 seed, __u64 space)
{
    struct pt_regs *regs = user_registers(bpf_get_current_task_btf());
    __u64 hash = mix(mix(seed, instruction_pointer(regs)), link_register(regs) ^ space);
    __u64 base = stack_base(), depth = base - stack_pointer(regs), extent = stack_extent(base);

#pragma nounroll
    for (__u64 at = 0; at < DEEPEST_SEARCH && at < extent; at += STACK_CHUNK) {
        barrier_var(extent);
        hash = mix_chunk(hash, space, base + at, depth + at);
    }
    return mix(hash, 0);
}

// The label is the key, or without one the look.
__noinline int send_whole_stack(struct stack_key *key, __u64 look)
{
    if (!drill.most_looks)
        return false;
    __u64 extent = stack_extent(stack_base());
    enum code_record kind = look ? CODE_STACK : CODE_RUNNING;
    struct stack_record *record = extent <= SHALLOW_STACK ? copy_stack(kind, SHALLOW_STACK)
                                  : extent <= USUAL_STACK ? copy_stack(kind, USUAL_STACK)
                                  : look                  ? copy_stack(kind, DEEPEST_SEARCH)
                                                          : copy_stack(kind, DEEP_STACK);

    if (!record)
        return false;
    record->label[0] = look;
    if (key)
        __builtin_memcpy(record->label, key, sizeof(*key));
    send_stack(record);
    return true;
}

// Comes before a stack is taken. It is called from the top of a probe, for want of stack further
// in.
static __always_inline void announce_code(void)
{
    if (drill.most_looks && has_user_stack(bpf_get_current_task_btf()))
        announce_space(space_of(bpf_get_current_task()));
}

// The look under which the collector has the current thread's stack. Zero if there was no room.
static __always_inline __u64 look_sent(__u64 seed)
{
    __u64 look = look_of_stack(seed, space_of(bpf_get_current_task()));

    if (bpf_map_lookup_elem(&stacks_sent, &look))
        return look;
    if (drilled.looks >= drill.most_looks || !send_whole_stack(NULL, look)) {
        __sync_fetch_and_add(&drilled.uncopied, 1);
        return 0;
    }
    __sync_fetch_and_add(&drilled.looks, 1);
    bpf_map_update_elem(&stacks_sent, &look, &look, BPF_NOEXIST);
    return look;
}

// Samples are few enough, and varied enough, to send every one. The collector then counts it.
static __always_inline bool send_running_stack(struct stack_key *key)
{
    if (send_whole_stack(key, 0))
        return true;
    __sync_fetch_and_add(&drilled.uncopied, 1);
    return false;
}
