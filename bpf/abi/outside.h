// Samples of work that the kernel does for a process outside its threads.
#pragma once

enum packet_stage {
    BEFORE_SOCKET,
    AT_SOCKET,
    // A tick that falls in a hard interrupt is taken just before the softirqs that it raised.
    IN_INTERRUPT,
    IN_OTHER_SOFTIRQ,
} EXPORT(packet_stage);

// With an `owner` of zero, the host's.
struct outside_key {
    __u32 owner;
    __u32 running; // the measured process whose thread was on the CPU, or zero
    __u16 kind;    // enum outside_kind
    __u16 stage;
} EXPORT(outside_key);
