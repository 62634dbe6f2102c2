// What the BPF programs and the collector share. The Rust types are generated from it.
#pragma once

// These seven list their values in the order of cli/src/snapshot/keys.rs; a test compares them.
enum role {
    ROLE_APP,
    ROLE_WORKER,
    ROLE_SQPOLL
};

enum reason {
    REASON_PREEMPTED,
    REASON_YIELD,
    REASON_URING_WAIT,
    REASON_EPOLL_WAIT,
    REASON_POLL_WAIT,
    REASON_AIO_WAIT,
    REASON_DISK,
    REASON_PAGE_FAULT,
    REASON_FUTEX,
    REASON_SLEEP,
    REASON_SOCKET,
    REASON_PIPE,
    REASON_LOCK,
    REASON_IDLE,
    REASON_HYBRID_SLEEP,
    REASON_CHILD,
    REASON_SIGNAL,
    REASON_EXIT,
    REASON_OTHER,
};

enum waker {
    WAKER_APP,
    WAKER_WORKER,
    WAKER_SQPOLL,
    WAKER_PROCESS,
    WAKER_KTHREAD,
    WAKER_IRQ,
    WAKER_SOFTIRQ,
};

enum call {
    CALL_IO_URING_ENTER,
    CALL_EPOLL,
    CALL_AIO
};

enum request_path {
    PATH_INLINE,
    PATH_FAST_POLL,
    PATH_WORKER,
    PATH_IRQ,
    PATH_IOPOLL,
    PATH_HYBRID,
    PATH_PAGE_CACHE,
    PATH_TIMER,
    PATH_OTHER,
    PATH_UNKNOWN,
};

enum punt {
    PUNT_FORCED,
    PUNT_ALWAYS,
    PUNT_WOULD_BLOCK
};

enum disk {
    DISK_IRQ,
    DISK_POLLED
};

enum limit {
    ROLES = 3,
    NO_WAKER = 15,
    UNKNOWN_OP = 255,
    // Native syscall numbers, then the 32-bit ABI's. The last of each stands for all above it.
    SYSCALLS_PER_ABI = 1024,
    SYSCALL_SLOTS = 2048,
    LAST_BUCKET = 407,
    CGROUP_BYTES = 512,
    NAME_BYTES = 256,
};

// A counter's key is (kind, a, b, c) and a 64-bit detail. The comments give keys -> values.
enum counter {
    COUNTER_CPU_TIME = 1,   // role -> ns, user ticks in ns, system ticks in ns
    COUNTER_SCHEDULING,     // role -> runqueue ns, migrations, threads started
    COUNTER_FAULTS,         // role -> minor, major
    COUNTER_OFF_CPU,        // reason, role, waker << 1 | iowait -> switches in, ns, switches out
    COUNTER_STILL_OFF,      // the same, for threads that have not come back yet
    COUNTER_EXITING,        // the same, for threads that may never come back
    COUNTER_SYSCALLS,       // slot -> count
    COUNTER_SYSCALL_ERRORS, // slot -> calls refused before entry, errors
    COUNTER_REFUSALS,       // -, -, errno -> count
    COUNTER_WAITS,          // call, wait_flag bits -> calls, submitted, events
    COUNTER_WAIT_TIME,      // call, -, bucket -> weight, timed, weighted ns
    COUNTER_STALLS,         // the same
    COUNTER_REQUESTS,       // op, failed to prepare; ring -> struct sampler
    COUNTER_COMPLETIONS,    // op, path -> count, errors, bytes
    COUNTER_OVERFLOWS,      // the same, by ring, for CQEs that found the queue full
    COUNTER_LATENCY,        // op, path, bucket -> weight, timed, weighted ns
    COUNTER_ERRORS,         // op, -, errno -> count
    COUNTER_PUNTS,          // op, punt, file_kind; filesystem name -> count
    COUNTER_DISK,           // disk -> count
    COUNTER_SPIN,           // role -> ns
};

enum tag_shift {
    TAG_C = 0,
    TAG_B = 12,
    TAG_A = 16,
    TAG_KIND = 27,
    TAG_PROCESS = 32,
    TAG_RETIRED = 63
};

struct cell {
    __u64 tag; // zero when free
    __u64 detail;
    __u64 value[3];
};

enum wait_flag {
    WAIT_SUBMITTING = 1,
    WAIT_WAITING = 2,
    WAIT_EMPTY = 4
};

enum file_kind {
    FILE_NONE,
    FILE_ON_FILESYSTEM,
    FILE_SOCKET,
    FILE_PIPE,
    FILE_BLOCK,
    FILE_CHAR,
    FILE_ANON
};

enum loss {
    LOST_COUNTERS,
    LOST_REQUESTS,
    LOST_THREADS,
    LOST_RECORDS,
    LOST_RINGS,
    LOST_SWITCHES,
    LOST_WAKERS,
    LOST_DISK,
    LOSSES
};

enum syscall_kind {
    SYSCALL_PLAIN,
    SYSCALL_URING_ENTER,
    SYSCALL_EPOLL_WAIT,
    SYSCALL_AIO_WAIT,
    SYSCALL_AIO_SUBMIT,
    SYSCALL_URING_SETUP,
    SYSCALL_ON_FILE, // why it sleeps depends on the file in its first argument
};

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
};

enum target {
    TARGET_NOTHING,
    TARGET_HOST,
    TARGET_PIDS,
    TARGET_COMM,
    TARGET_CGROUP,
    TARGET_COMMAND
};

enum address_flag {
    // A request that skips its CQE ends unseen, so another may take its slot.
    ADDRESS_EVICTABLE = 1,
    ADDRESS_SPILLED = 2,
};

enum flight_flag {
    FLIGHT_LINKED = 1,
    FLIGHT_MULTISHOT = 2,
    FLIGHT_NOTIFICATION = 4,
    FLIGHT_BIO = 8,
};

enum bio_evidence {
    BIO_ISSUED = 1,
    BIO_MISSED_CACHE = 2,
};

// A request, or a bio, between submission and completion. It fills one cache line.
struct flight {
    __u64 address;      // zero when free; the low bits are enum address_flag
    __u64 submitted_ns; // zero when not timed
    __u32 process;
    __u32 ring;
    __u32 sq_position;
    __u32 submitted_jiffies;
    __u8 op;
    __u8 flags;
    __u8 weight_shift;
    __u8 has_spilled; // of the slot: an address that leads here was once put in the hash
    // Evidence has a byte each, because different CPUs write it without a lock.
    __u8 punted;
    __u8 polled;
    __u8 disk; // enum disk + 1
    __u8 bio;  // enum bio_evidence
    __u64 spare[3];
};

enum record {
    RECORD_PROCESS = 1,
    RECORD_THREAD,
    RECORD_RING,
    RECORD_RENAME,
    RECORD_NUDGE
};

// Every record begins with its kind and its size in bytes.
struct process_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    __u64 started_ns;
    __u32 pid;
    __u32 ppid;
    __u32 peak_threads[ROLES];
    __u32 exited;
    __u8 comm[16];
    __u8 cgroup[CGROUP_BYTES + NAME_BYTES]; // names from the leaf up, each ending in a zero
};

struct thread_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    __u64 cpu_ns;
    __u64 runqueue_ns;
    __u32 migrations;
    __u32 tid;
    __u32 role;
    __u32 cpu;
    __u8 comm[16];
};

struct rename_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    __u8 comm[16];
};

struct ring_record {
    __u16 kind;
    __u16 size;
    __u32 process; // the first one seen with it
    __u32 id;
    __u32 flags;
    __u32 sq_entries;
    __u32 cq_entries;
    __u32 poller;
};

struct ring {
    __u64 fingerprint; // tells this ring from whatever takes its memory later
    struct ring_record record;
};

// Fixed before loading, so the verifier removes the branches that they rule out.
struct options {
    // The hot probes read only this first cache line, and the arrays.
    __u64 tick_ns;
    __u64 multishot_flags; // REQ_F_MULTISHOT and REQ_F_APOLL_MULTISHOT, whose bits move
    // x86: distances from a CPU's runqueue to two of its other per-CPU variables.
    __s64 runqueue_to_preempt_count;
    __s64 runqueue_to_current_task;
    __u32 hardirq_mask;
    __u32 cells;
    __u32 cell_shift; // 32 less the bits that index a CPU's part
    __u32 last_flight_slot;
    __u32 seat_shift; // 64 less the bits that index the seats
    __u8 track_switches;
    __u8 track_syscalls;
    __u8 track_rings;
    __u8 drilling; // `trace` or `stacks` is running
    __u8 can_cast;
    __u8 storage_can_be_busy;

    __u8 follow_children;
    __u32 target;
    __u64 cgroup_id;
    __u8 comm[16];
    __u32 cgroup_hierarchy;
    __u32 timed_per_tick; // zero times everything
    __u32 page_shift;
    __u16 op_traits[256];
    __u8 syscall_kinds[SYSCALL_SLOTS];
    __u8 syscall_reasons[SYSCALL_SLOTS];
};
