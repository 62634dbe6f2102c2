// SPDX-License-Identifier: MIT OR GPL-2.0-only
// All the probes, compiled as one unit so that the hot paths inline across files.

#include "block.h"
#include "completions.h"
#include "scheduler.h"
#include "syscalls.h"
#include "tasks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Rust bindings are generated only for the types that a global variable leads to.
struct {
    enum reason reason;
    enum limit limit;
    enum counter counter;
    enum tag_shift tag_shift;
    enum wait_flag wait_flag;
    enum file_kind file_kind;
    enum loss loss;
    enum syscall_kind syscall_kind;
    enum op_trait op_trait;
    enum target target;
    enum address_flag address_flag;
    enum flight_flag flight_flag;
    enum bio_evidence bio_evidence;
    enum record record;
    struct cell cell;
    struct flight flight;
    struct process_record process_record;
    struct thread_record thread_record;
    struct rename_record rename_record;
    struct ring ring;
} bindings;
