// What `trace` and `stacks` share with the collector. The Rust types are generated from it.
#pragma once

enum drill_mode {
    DRILL_OFF,
    DRILL_TRACE,
    DRILL_SLEEPS,
    DRILL_WAKERS,
    DRILL_PUNTS,
    DRILL_FAULTS,
    DRILL_SAMPLES
} EXPORT(drill_mode);

// Fixed before loading. With DRILL_OFF the verifier removes every hook.
struct drill_options {
    __u64 shortest_ns;
    __u32 mode;
    __u32 causes; // a bit for each enum reason, or enum activity, that is kept
    __u32 by_thread;
    __u32 most_looks; // zero if stacks follow frame pointers only
    __u8 keeps_op[256];
    __u8 keeps_syscall[SYSCALL_SLOTS];
};

enum span_kind {
    SPAN_REQUEST,
    SPAN_SYSCALL,
    SPAN_RUN,
    SPAN_WAIT,
    SPAN_KINDS
} EXPORT(span_kind);

struct drill_state {
    __u64 stopped_ns; // the moment at which a walk ends what is still open; zero for the first walk
    __u32 is_on;
    __u32 looks;
    __u64 dropped[SPAN_KINDS];
    __u64 untracked; // events of threads for which the table had no room
    __u64 uncounted; // events for whose stack it had none
    __u64 uncopied;  // events whose stack could not be sent to be unwound
};

// Every span is whole in itself, so dropping one, or trimming a window, spoils no other.

enum span_flag {
    SPAN_UNFINISHED = 1,
    SPAN_NO_RESULT = 2,
    SPAN_START_UNSEEN = 4,
    SPAN_MORE = 8,
    SPAN_PUNTED = 16,
    SPAN_POLLED = 32,
    SPAN_FOR_REQUEST = 64,
    SPAN_END_ESTIMATED = 128,
} EXPORT(span_flag);

struct span {
    __u64 start_ns;
    __u64 end_ns;
    __u32 kind;
    __u32 flags;
};

struct task_info {
    __u32 pid;
    __u32 tid;
    __u32 role; // ROLES for a kernel thread
    __u32 cpu;
    __u8 comm[16];
    __u8 process_comm[16];
};

// Kept in the spare words of struct inflight.
struct request_notes {
    __u64 user_data;
    __u32 pid;
    __u32 tid;
    __u32 punt; // microseconds after submission << 2 | enum punt_reason
    __u32 polled_us;
};

struct request_span {
    struct span span;
    struct request_notes notes;
    __u8 process_comm[16]; // empty if another process posted the CQE
    __s32 result;
    __u32 ring;
    __u32 op;
    __u32 path;
} EXPORT(request_span);

struct syscall_span {
    struct span span;
    struct task_info thread;
    __s64 result;
    __u64 slot;
} EXPORT(syscall_span);

struct run_span {
    struct span span;
    struct task_info thread;
} EXPORT(run_span);

struct wait_span {
    struct span span;
    struct task_info thread;
    struct task_info waker;
    __u64 woken_ns;  // zero without a waker
    __u64 user_data; // of the request that a worker was serving
    __u16 op;
    __u16 reason;
    __u32 by;
} EXPORT(wait_span);

enum stack_limit {
    MAX_FRAMES = 127,
    // Stack ids that are not hashes.
    NO_STACK = 0,
    LOST_STACK = 1,
} EXPORT(stack_limit);

struct stack {
    __u32 depth;
    __u32 pid;
    __u64 frames[MAX_FRAMES]; // innermost first
};

struct stack_key {
    __u64 kernel;
    __u64 user; // as far as frame pointers lead
    __u64 look; // see drilldown/whole_stacks.h
    __u8 comm[16];
    __u8 waker_comm[16];
    __u8 thread_comm[16]; // this and tid only with by_thread
    __u32 tid;
    __u32 role;
    __u32 cause;  // enum reason, enum punt_reason, enum activity, or whether a fault was major
    __u32 detail; // enum waker, or the opcode
};

struct stack_weight {
    __u64 count;
    __u64 ns;
};
