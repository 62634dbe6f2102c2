// A task's control group, on cgroup v1 and v2.
#pragma once

#include "base.h"

#define MAX_HIERARCHIES 20
#define DEEPEST_HIERARCHY -1

struct cgroup_search {
    __u64 list, link, found, depth;
    int hierarchy;
};

static long consider_cgroup(__u32 step, struct cgroup_search *search)
{
    search->link = peek_pointer(search->link);
    if (!search->link || search->link == search->list)
        return 1;
    __u64 link = CONTAINER(struct cgrp_cset_link, search->link, cgrp_link);
    __u64 cgroup = PEEK(struct cgrp_cset_link, link, cgrp);
    __u64 root = PEEK(struct cgroup, cgroup, root);
    __u64 depth = PEEK(struct cgroup, cgroup, level);

    if (search->hierarchy == DEEPEST_HIERARCHY
            ? depth > search->depth
            : (int)PEEK(struct cgroup_root, root, hierarchy_id) == search->hierarchy) {
        search->found = PEEK(struct cgroup, cgroup, kn);
        search->depth = depth;
    }
    return 0;
}

// The kernfs node of the task's cgroup in one hierarchy.
__noinline __u64 cgroup_node(__u64 task, int hierarchy)
{
    __u64 set = PEEK(struct task_struct, task, cgroups);
    __u64 list = set + bpf_core_field_offset(struct css_set, cgrp_links);
    struct cgroup_search search = {.list = list, .link = list, .hierarchy = hierarchy};

    bpf_loop(MAX_HIERARCHIES, consider_cgroup, &search, 0);
    return search.found;
}

__noinline int in_target_cgroup(__u64 task)
{
    __u64 node = cgroup_node(task, options.cgroup_hierarchy);

    for (int depth = 0; node && depth < MAX_CGROUP_DEPTH; depth++) {
        if (PEEK(struct kernfs_node, node, id) == target_cgroup[0].id)
            return true;
        node = parent_node(node);
    }
    return false;
}

// Writes the v2 cgroup's names, or the deepest v1 cgroup's where v2 has the task in its root.
// Returns the bytes written.
__noinline __u32 write_cgroup(__u64 task, struct process_record *record)
{
    __u64 set = PEEK(struct task_struct, task, cgroups);
    __u64 cgroup = PEEK(struct css_set, set, dfl_cgrp);
    __u64 node = PEEK(struct cgroup, cgroup, level) ? PEEK(struct cgroup, cgroup, kn)
                                                    : cgroup_node(task, DEEPEST_HIERARCHY);

    if (!record)
        return 0;
    // The length stays in memory, where the verifier does not follow each value that it can take.
    volatile __u16 *length = &record->size;

    *length = 0;
    for (int depth = 0; node && depth < MAX_CGROUP_DEPTH; depth++) {
        __u64 name = PEEK(struct kernfs_node, node, name);
        __u64 offset = *length;

        node = parent_node(node);
        if (!node || offset >= CGROUP_BYTES)
            break;
        *length += bpf_probe_read_kernel_str(record->cgroup + offset, NAME_BYTES, (void *)name);
    }
    return *length;
}

// On cgroup v2 a task's own cgroup lies below its scheduler group, if it has no cpu controller.
static __always_inline __u32 own_level(__u64 task, __u64 group)
{
    __u64 set = PEEK(struct task_struct, task, cgroups);
    __u64 own = PEEK(struct css_set, set, dfl_cgrp);
    __u64 scheduled = PEEK(struct task_group, group, css.cgroup);

    if (PEEK(struct cgroup, own, root) != PEEK(struct cgroup, scheduled, root))
        own = scheduled;
    return PEEK(struct cgroup, own, level);
}

// Of more quotas than there are places, the last place goes to the one that has throttled most.
__noinline int add_quota(__u64 group, __u32 own_level, struct quotas *quotas)
{
    const __u64 unlimited = ~0ULL;

    if (!quotas)
        return 0;
    __u64 quota = PEEK(struct task_group, group, cfs_bandwidth.quota);
    __u64 cgroup = PEEK(struct task_group, group, css.cgroup);
    __u32 throttled = PEEK(struct task_group, group, cfs_bandwidth.nr_throttled);
    struct quota *place = quotas->each;

    for (int taken = 1; taken < MAX_QUOTAS && place->id; taken++)
        place++;
    if (quota == unlimited || (place->id && throttled <= place->throttled_periods))
        return 0;
    *place = (struct quota){
        .id = PEEK(struct task_group, group, css.serial_nr),
        .quota_ns = quota,
        .period_ns = PEEK(struct task_group, group, cfs_bandwidth.period),
        .throttled_ns = PEEK(struct task_group, group, cfs_bandwidth.throttled_time),
        .periods = PEEK(struct task_group, group, cfs_bandwidth.nr_periods),
        .throttled_periods = throttled,
        .levels_up = own_level - PEEK(struct cgroup, cgroup, level),
    };
    return 0;
}

// Any quota can be the one that throttles: a parent's is shared with the task's siblings.
__noinline int write_quota(__u64 task, struct quotas *quotas)
{
    if (!quotas || !has_cpu_quotas())
        return 0;
    __u64 group = PEEK(struct task_struct, task, sched_task_group);
    __u32 level = own_level(task, group);

    __builtin_memset(quotas, 0, sizeof(*quotas));
    for (int depth = 0; group && depth < MAX_CGROUP_DEPTH; depth++) {
        add_quota(group, level, quotas);
        group = PEEK(struct task_group, group, parent);
    }
    return 0;
}
