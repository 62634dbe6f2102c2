// What the CPU sampler shares with the collector.
#pragma once

// Which samples an anchor claims. See cli/src/collector/sampler/rules.rs.
enum reach {
    REACH_NOTHING,
    REACH_CALLEES,
    REACH_OWN_CODE,
    REACH_EVERYTHING,
    REACH_TASK_WORK,
    REACH_RING_CALL,
    REACH_INTERRUPT,
    REACH_FAULT_ENTRY,
    REACH_FAULT_HANDLER,
    REACH_COPY_ON_WRITE,
    REACH_STRANDED,
    REACH_OUR_PROGRAM,
    REACH_DISPATCH,
    REACH_SLOW_PATH,
    REACH_WAKING,
    REACH_LOOKUP,
    REACH_PINNING,
} EXPORT(reach);

// Why the thread was in the kernel.
enum entry {
    ENTRY_NONE,
    ENTRY_SYSCALL,
    ENTRY_SYSCALL_RETURN, // on its way out of a call whose number is gone
} EXPORT(entry);

enum fault_stage {
    FAULT_NONE,
    FAULT_ENTRY_OR_EXIT,
    FAULT_HANDLER,
    FAULT_COPY_ON_WRITE
} EXPORT(fault_stage);

// What advice and findings need to know beyond the activity.
enum part {
    PART_NONE,
    PART_LOOKUP,
    PART_PINNING,
    PART_PEEK,
    PART_WAKING,
    PART_DISPATCH, // on the way to a tracepoint's probes, whoever's they are
    PART_OTHER_PROBE,
} EXPORT(part);

enum anchor_limit {
    ANCHOR_BITS = 14
} EXPORT(anchor_limit);
