// What the collector tells the probes before it loads them.
#pragma once

enum syscall_kind {
    SYSCALL_PLAIN,
    SYSCALL_URING_ENTER,
    SYSCALL_EPOLL_WAIT,
    SYSCALL_AIO_WAIT,
    SYSCALL_AIO_SUBMIT,
    SYSCALL_URING_SETUP,
    SYSCALL_URING_REGISTER,
    SYSCALL_UNMAP,
    SYSCALL_EPOLL_CTL,
    // From here on they can be operations,
    SYSCALL_CONNECT,
    SYSCALL_ACCEPT_OR_SYNC,
    // from here on their result is an amount of data,
    SYSCALL_SEND,
    SYSCALL_ON_FILE, // why it sleeps depends on the file in its first argument
    SYSCALL_READ,    // likewise, and its third argument is its buffer's size, as recv's is
    SYSCALL_RECV,
    SYSCALL_RECVMSG,
    // and from here on that amount is in messages.
    SYSCALL_SENDMMSG,
    SYSCALL_RECVMMSG,
} EXPORT(syscall_kind);

// What the probes need to know of an opcode. The collector fills these in by name.
enum op_trait {
    OP_MOVES_BYTES = 1,
    OP_READ_WRITE = 2, // begins with a kiocb
    OP_TIMER = 4,
    OP_WAITS_UNSEEN = 8, // can wait without passing a tracepoint
    OP_ALWAYS_ASYNC = 16,
    OP_SOMETIMES_ASYNC = 32, // the kernel forces it to a worker for some arguments
    OP_HAS_FILE = 64,
    OP_ZERO_COPY = 128,
    OP_SYNCS = 256,
    OP_POLL_ADD = 512,
    OP_TIMEOUT = 1024,
    OP_NOP = 2048,
    OP_RECEIVES = 4096,     // has recv's flags
    OP_SOCKET_FLAGS = 8192, // begins with an io_sr_msg
    OP_VECTORED = 16384,
    OP_COMMAND = 32768,
} EXPORT(op_trait);

enum target {
    TARGET_NOTHING,
    TARGET_HOST,
    TARGET_PIDS,
    TARGET_COMM,
    TARGET_CGROUP,
    TARGET_COMMAND
} EXPORT(target);

// Fixed before loading, so the verifier removes the branches that they rule out.
struct options {
    // The hot probes read only this first cache line, and the arrays.
    __u64 tick_ns;
    __u64 multishot_flags; // REQ_F_MULTISHOT and REQ_F_APOLL_MULTISHOT, whose bits move
    // x86: distances from a CPU's runqueue to two of its other per-CPU variables.
    __s64 runqueue_to_preempt_count;
    __s64 runqueue_to_current_task;
    __u32 hardirq_mask;
    __u32 online_cells; // the parts of the CPUs that were online at the attach
    __u32 cell_shift;   // 32 less the bits that index a CPU's part
    __u32 last_inflight_slot;
    __u32 last_ring_slot;
    __u32 cell_words;        // of 64 cells each
    __u32 thread_slot_shift; // 64 less the bits that index the thread slots
    __u8 track_switches;
    __u8 track_syscalls;
    __u8 track_rings;
    __u8 drilling; // `trace` or `stacks` is running
    __u8 can_cast;
    __u8 storage_can_be_busy;
    __u8 has_budget;
    __u8 track_delays;
    __u8 check_buffers;

    __u8 follow_children;
    __u8 watch_threads;
    __u8 rings_are_restricted; // by the sysctl io_uring_disabled
    __u32 cpus;                // possible ones
    __u32 target;
    __u32 cells; // with the smaller parts of the CPUs that may come online later
    __u32 spare_cell_shift;
    __u8 comm[16];
    __u32 cgroup_hierarchy;
    __u32 timed_per_tick; // zero times everything
    __u32 page_shift;
    __u32 skip_failed_flag; // REQ_F_SKIP_LINK_CQES, which replaces REQ_F_CQE_SKIP on failure
    __u32 polled_flag;      // REQ_F_POLLED
    __u32 draining_flag;    // IO_RING_F_DRAIN_ACTIVE, where the ring has int_flags
    __u32 compat_flag;      // IO_RING_F_COMPAT, likewise
    __u16 op_traits[256];
    __u8 syscall_kinds[SYSCALL_SLOTS];
    __u8 syscall_reasons[SYSCALL_SLOTS];
};

const volatile struct options options;
