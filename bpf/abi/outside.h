// Samples of work that the kernel does for a process outside its threads.
#pragma once

// With an `owner` of zero, the host's.
struct outside_key {
    __u32 owner;
    __u32 running; // the measured process whose thread was on the CPU, or zero
    __u16 kind;    // enum outside_kind
    __u16 is_at_socket;
} EXPORT(outside_key);
