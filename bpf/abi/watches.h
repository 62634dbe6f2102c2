// What the probes tell of the threads that serve: looks at them, and a sample of their replies.
#pragma once

enum watch_limit {
    WATCHES = 256, // the first is never used
    STAYS = 4,
    NO_SYSCALL = 0xffff,
} EXPORT(watch_limit);

enum watch_record {
    WATCH_LOOK = 1,
    WATCH_REPLY,
    WATCH_HELD_REQUEST,
    WATCH_QUOTA,
} EXPORT(watch_record);

enum run_state {
    STATE_RUNNING,
    STATE_QUEUED,
    STATE_THROTTLED,
    STATE_ASLEEP,
} EXPORT(run_state);

enum pose_flag {
    // In a ring's wait for `wanted` completions, of which some have come.
    POSE_HOLDS_OUT = 1,
    // Its loop has nothing for it. At the end of a wait, that means a timeout.
    POSE_HAS_NO_WORK = 2,
    // Something has waited for the loop, which no turn of it would have left there.
    POSE_KEEPS_WAITING = 4,
    // This thread or another is in the loop's call.
    POSE_IS_ATTENDED = 8,
    // It started disk I/O just before it left its CPU.
    POSE_USED_DISK = 16,
    POSE_IS_IN_CALL = 32, // this thread
} EXPORT(pose_flag);

// What a thread is doing.
struct pose {
    __u64 site;  // a digest of where its user code is, under which send_caller() names it
    __u32 steps; // reads and answers on accepted connections, as far as the hot probes saw
    __u16 syscall;
    __u16 wanted;
    __u8 state;  // enum run_state
    __u8 reason; // enum reason, if it is asleep
    __u8 flags;  // enum pose_flag
    __u8 waker;
    __u32 repeats;  // the steps that read again from the connection that was read last
    __u8 rival[16]; // the process that has its CPU
};

// The pose holds until the thread's next look.
struct look {
    __u8 kind;
    __u8 watch;
    __u8 role;
    __u8 call;
    __u32 pid;
    __u32 tid;
    __u32 sleeps;
    __u64 ns;
    __u64 event_loop; // the epoll file or the ring; zero if the thread has none
    __u64 mark;       // changes when the loop takes work
    struct pose pose;
} EXPORT(look);

// A time off the CPU. The pose is that of its end, but its state and reason are of its beginning.
struct stay {
    __u64 left_ns, queued_ns, back_ns;
    __u8 woken_by[16]; // a thread's name
    struct pose pose;
};

struct sampled_reply {
    __u8 kind;
    __u8 watch;  // of the thread that answered
    __u8 reader; // of the one that read the request; zero if that was not seen
    __u8 hold;   // enum hold
    __u32 pid;
    __u32 tid;
    __u32 weight;
    __u64 socket;
    __u64 arrived_ns, read_ns, written_ns, answered_ns;
    __u64 traced_ns; // since when the hot probes have run
    __u32 steps, repeats;
    __u32 segments; // with data, in the direction that has had fewer
    __u16 port;
    __u8 was_repeated; // the thread's last repeat was of this connection
    __u8 is_running;   // the stays are the thread's last, and it has run since
    __u32 role;
    struct stay stays[STAYS];
} EXPORT(sampled_reply);

// Why TCP kept a reply after it was written.
enum hold {
    HOLD_NONE,
    HOLD_NAGLE,
    HOLD_CORK,
    HOLD_PEER_WINDOW,
    HOLD_CONGESTION,
} EXPORT(hold);

// A request in which an iou-wrk thread is asleep.
struct held_request {
    __u8 kind;
    __u8 op;
    __u16 path;
    __u32 pid;
    __u64 ns;
    __u64 request;
} EXPORT(held_request);

// The cgroup whose quota throttles a thread. On cgroup v1 it need not be the one that the process
// is listed under.
struct quota_name {
    __u8 kind;
    __u8 watch;
    __u16 length;
    __u32 pid;
    __u32 tid;
    __u8 names[CGROUP_BYTES + NAME_BYTES]; // from the leaf up, each ending in a zero
} EXPORT(quota_name);
