// What the ring buffer and the walks tell of processes, threads and rings.
#pragma once

enum record {
    RECORD_PROCESS = 1,
    RECORD_THREAD,
    RECORD_RING,
    RECORD_RENAME
} EXPORT(record);

// The counters of one cgroup's CPU quota.
struct quota {
    __u64 id, quota_ns, throttled_ns;
    __u32 period_ns, periods, throttled_periods;
    __u32 levels_up; // from the process's own cgroup
};

// Those over a process, the nearest first. The rest are zero.
struct quotas {
    struct quota each[MAX_QUOTAS];
};

// Every record begins with its kind and its size in bytes.
struct process_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    __u64 started_ns;
    struct quotas quota;
    __u32 pid;
    __u32 ppid;
    __u32 peak_threads[ROLES];
    __u16 exited;
    __u16 is_barred; // from io_uring_setup, by seccomp
    __u8 comm[16];
    __u8 cgroup[CGROUP_BYTES + NAME_BYTES]; // names from the leaf up, each ending in a zero
} EXPORT(process_record);

// A task's own counters, or what they gained.
struct usage {
    __u64 cpu_ns, user_ns, system_ns, runqueue_ns, migrations, minor_faults, major_faults;
    __u64 disk_bytes, switches, preemptions, syscalls;
};

enum thread_state {
    THREAD_ALIVE,
    THREAD_EXITING, // found by the walk, before or after its last record
    THREAD_RENAMED,
    THREAD_EXITED
} EXPORT(thread_state);

struct thread_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    struct usage usage; // since the thread's last record
    __u64 joined_ns;    // the pool that `comm` names
    __u64 left_ns;
    __u32 tid;
    __u32 cpu;
    __u16 role;
    __u16 state;
    __u16 runs_event_loop;
    __u16 allowed_cpus;
    __u32 slept[SLEEP_KINDS]; // samples; see lib/sleeps.h
    __u8 comm[16];
} EXPORT(thread_record);

struct rename_record {
    __u16 kind;
    __u16 size;
    __u32 process;
    __u8 comm[16];
    struct quotas quota; // a container's process joins its cgroup just before it execs
} EXPORT(rename_record);

enum registration {
    REGISTERED_FILES = 1,
    REGISTERED_BUFFERS = 2,
    REGISTERED_PROVIDED_BUFFERS = 4,
    REGISTERED_RING_FD = 8,
    REGISTERED_EVENTFD = 16,
    REGISTERED_NAPI = 32,
} EXPORT(registration);

// What the probes saw of a queue in which an entry can take two slots.
struct slot_use {
    __u32 entries, slots;
};

enum queue {
    QUEUE_SQ,
    QUEUE_CQ,
    QUEUES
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
    __u32 registered; // enum registration
    __u16 is_shared;
    __u16 was_seen_made;
    __u32 descriptor; // only if it was seen made
    __u32 unused;
    // Under --budget, the ring's own counts since it was first seen.
    __u32 is_last;              // they will not be read again
    __u64 submitted, completed; // in slots
    struct slot_use slot_use[QUEUES];
};

// What an inspection found waiting, and since when.
struct sighting {
    __u64 state;
    __u32 jiffies;
    __u32 is_present;
};

struct ring {
    __u64 fingerprint; // tells this ring from whatever takes its memory later
    __u32 first_sq_head, first_cq_tail;
    struct ring_record record;
    __u32 slot;       // in `ring_keys`
    __u32 first_user; // a thread's id
    __u32 last_slot[QUEUES];

    // For probes/multishots.h: where the CQ's tail was at the last look, and in which window.
    __u32 scanned_tail;
    __u64 scanned_window;

    // For probes/backlog.h.
    struct sighting sightings[BACKLOG_CLOSED + 1];
    __u64 witness;  // a request that holds a closed socket
    __u64 idle_sqe; // a digest of the entry at the SQ's tail, when that tail was first seen
    __u64 idle_sq_tail;
} EXPORT(ring);
