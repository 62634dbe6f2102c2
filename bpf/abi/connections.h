// How the collector steers the walk over the targets' sockets.
#pragma once

enum walk_limit {
    // A walk that would take more steps looks at a part of the descriptors, and the next walks at
    // the rest. A file is a whole step, and an empty slot a fraction of one.
    STEPS_PER_WALK = 8192,
    EMPTY_SLOTS_PER_STEP = 16,
} EXPORT(walk_limit);

struct socket_walk {
    __u64 attached_ns;         // since boot, like a task's start
    __u64 slots;               // what the last walk cost, in empty slots
    __u32 round;               // counts the walks
    __u32 stride;              // a power of two: the walk looks at one descriptor in so many
    __u32 any_without_backlog; // a connection of listen(fd, 0) has been added
} socket_walk;
