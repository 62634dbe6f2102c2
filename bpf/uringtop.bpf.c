// SPDX-License-Identifier: MIT OR GPL-2.0-only
// All the probes, compiled as one unit so that the hot paths inline across files.

#include "probes/backlog.h"
#include "probes/block.h"
#include "probes/completions.h"
#include "probes/connections.h"
#include "probes/outside.h"
#include "probes/sampler.h"
#include "probes/scheduler.h"
#include "probes/syscalls.h"
#include "probes/tasks.h"
#include "probes/windows.h"

#include "drilldown/hooks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
