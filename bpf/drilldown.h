// Where `trace` and `stacks` hook into the ledger's probes.
#pragma once

#include "threads.h"

static __always_inline void drill_waking(void *context, struct task_struct *task,
                                         struct thread *thread)
{
}
static __always_inline void drill_switch_out(void *context, struct task_struct *task,
                                             struct thread *thread, bool dead)
{
}
static __always_inline void drill_switch_in(void *context, struct task_struct *task,
                                            struct thread *thread, __u32 waker)
{
}
static __always_inline void drill_syscall(struct task_struct *task, struct thread *thread,
                                          __u32 slot)
{
}
static __always_inline void drill_return(struct task_struct *task, struct thread *thread,
                                         __u32 slot, long result)
{
}
static __always_inline void drill_submit(struct task_struct *task, struct thread *thread,
                                         struct flight *flight)
{
}
static __always_inline void drill_punt(void *context, struct thread *thread, struct flight *flight,
                                       __u8 op, enum punt why)
{
}
static __always_inline void drill_poll(struct flight *flight)
{
}
static __always_inline void drill_complete(__u32 process, struct flight *flight, __u8 op,
                                           enum request_path path, __u64 user_data, int result,
                                           bool is_last)
{
}
