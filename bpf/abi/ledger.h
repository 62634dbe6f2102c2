// What the probes and the collector share. The Rust types are generated from the files in abi/.
#pragma once

// Bindings are generated only for the types that a global variable leads to.
#define EXPORT(type) exported_##type
#define CACHE_LINE __attribute__((aligned(64)))

#include "keys.h"

enum limit {
    ROLES = 3,
    NO_WAKER = 15,
    UNKNOWN_OP = 255,
    // Native syscall numbers, then the 32-bit ABI's. The last of each stands for all above it.
    SYSCALLS_PER_ABI = 1024,
    SYSCALL_SLOTS = 2048,
    LAST_BUCKET = 407,
    BUCKET_BITS = 9,
    KIND_BITS = 6,
    CGROUP_BYTES = 512,
    NAME_BYTES = 256,
    MAX_CGROUP_DEPTH = 24,
    MAX_QUOTAS = 4,
} EXPORT(limit);

struct cell {
    __u64 tag; // zero when free; COUNTER gives the layout
    __u64 detail;
    __u64 value[3];
} EXPORT(cell);

enum file_kind {
    FILE_NONE,
    FILE_ON_FILESYSTEM,
    FILE_SOCKET,
    FILE_PIPE,
    FILE_BLOCK,
    FILE_CHAR,
    FILE_ANON
} EXPORT(file_kind);

// What a request uses. The low seven bits are the SQE's flags.
enum feature_bit {
    USES_FIXED_FILE = 1,
    USES_DRAIN = 2,
    USES_LINK = 4 | 8,
    USES_ASYNC = 16,
    USES_BUFFER_SELECT = 32,
    USES_SKIP_CQE = 64,
    USES_MULTISHOT = 128,
    // These are a send's or receive's own flags, moved up a byte.
    USES_POLL_FIRST = 1 << 8,
    USES_FIXED_BUFFER = 4 << 8,
    USES_BUNDLE = 16 << 8,
    // These take bits that those flags leave free.
    USES_EXACT_RECEIVE = 2 << 8,
    USES_SKIP_WITHOUT_DATA = 8 << 8,
} EXPORT(feature_bit);

enum loss {
    LOST_COUNTERS,
    LOST_REQUESTS,
    LOST_THREADS,
    LOST_RECORDS,
    LOST_RINGS,
    LOST_SWITCHES,
    LOST_WAKERS,
    LOST_DISK,
    LOST_BUFFERS,
    LOST_CONNECTIONS,
    LOST_LOOKS,
    LOSSES
} EXPORT(loss);

enum stop {
    STOPPED_FOR_GOOD = 1,
    STOPPED_BETWEEN_WINDOWS = 2
} EXPORT(stop);

// What the probes of one event cost, in tenths of what a syscall's two do. `make bench` gives
// these.
enum event_cost {
    COST_OF_SYSCALL = 10,
    COST_OF_SWITCH = 10,
    COST_OF_SUBMISSION = 3,
    COST_OF_COMPLETION = 3,
    COST_OF_BLOCK_REQUEST = 12,
    COST_OF_DELAY = 4,        // each of its two ends
    COST_OF_BUFFER_EVENT = 15 // with the collector's work on it
} EXPORT(event_cost);

// The probes wake the collector when `spent` passes `limit`. It fills one cache line.
struct cpu_cost {
    __u64 spent, limit, unused[6];
} EXPORT(cpu_cost);

// Read on hot paths and almost never written.
struct read_mostly {
    __u64 pid_namespace; // ours; zero until the first walk over the tasks
    __u32 pid_level;
    __u32 own_tgid;
    __u32 command_tgid;     // of the process that we forked
    __u32 registers_offset; // of the user registers in a kernel stack
    __u32 ring_epoch;       // changes when a ring's address may have been reused
    __u8 seeding;
    __u8 stopped; // enum stop: the probes then find no thread and no request
    __u8 any_iopoll;
    __u8 any_spilled;
    __u8 any_recv_zc;
    __u8 sees_interrupts;
} read_mostly CACHE_LINE;

// Written on rare events.
struct shared {
    __u64 lost[LOSSES];
    __u64 jiffies;      // at the last walk over the tasks
    __u64 clock_offset; // from bpf_ktime_get_ns to the scheduler's clock
    __u64 window_opened_ns;
    __u64 lease_end_ns; // after it the hot probes are gone, whatever `stopped` says
    __u32 buffer_epoch;
    __u32 last_process;
    __u32 last_ring;
    __u32 tasks_tracked;
    __u32 wants_window;
} shared CACHE_LINE;

// The cgroup of --cgroup, then its ancestors. One that is removed and made again gets a new id.
struct cgroup_directory {
    __u64 id;
    __u8 name[NAME_BYTES];
} target_cgroup[MAX_CGROUP_DEPTH] CACHE_LINE;

#include "buffer_rings.h"
#include "buffers.h"
#include "files.h"
#include "inflight.h"
#include "options.h"
#include "outside.h"
#include "records.h"
#include "socket_health.h"
