// Provided-buffer rings. The collector empties their table at the end of each interval.
#pragma once

struct buffer_ring_key {
    __u64 ring;
    __u64 group;
} EXPORT(buffer_ring_key);

struct buffer_ring {
    __u32 process;
    __u32 ring; // its id
    __u32 entries;
    __u32 fewest; // buffers left after a completion
    __u32 buffer_bytes;
    __u32 refusals;
    __u32 worst_shortfall;

    // The shortage in progress, which lasts until the program gives a buffer back.
    __u32 shortfall;
    __u64 first_refused; // a file
    __u64 tail;
} EXPORT(buffer_ring);
