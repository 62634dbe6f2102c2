//! The probes, the tables that each one feeds, and which of them to load.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::kernel::Kernel;
use crate::args::ProbeArgs;
use crate::args::ProbeGroup::{
    self, All, Block, Cpu, Delays, Replies, Sched, Syscalls, Tasks, Uring,
};
use crate::collector::target::Target;
use crate::snapshot::Text;

/// The program that the collector runs at the end of each interval.
pub const INSPECTOR: &str = "inspect_backlog";

pub struct Probe {
    pub program: &'static str,
    pub tracepoint: &'static str,
    pub group: ProbeGroup,
    /// The tables and columns that would be wrong without it.
    feeds: &'static [&'static str],
}

impl Probe {
    /// Whether a budget attaches it only for windows. The others fire rarely.
    pub fn is_hot(&self) -> bool {
        !matches!(self.group, Tasks | Cpu)
            && !matches!(self.program, "on_overflow" | "on_new_ring" | "on_register" | INSPECTOR)
            && !matches!(self.program, "on_socket_state" | "on_socket_end")
    }

    pub fn has_tracepoint(&self) -> bool {
        self.group != Cpu && self.program != INSPECTOR
    }
}

const fn probe(
    group: ProbeGroup,
    tracepoint: &'static str,
    program: &'static str,
    feeds: &'static [&'static str],
) -> Probe {
    Probe { program, tracepoint, group, feeds }
}

const COMPLETED: &[&str] = &[
    "completions",
    "errors",
    "pending",
    "polling",
    "rings.in_flight",
    "delays",
    "hazards",
    "buffer_rings",
];
const SUBMITTED: &[&str] = &[
    "requests",
    "usage",
    "completions",
    "errors",
    "punts",
    "buffer_rings",
    "rings",
    "pending",
    "polling",
    "backlog",
    "hazards",
    "activities.peek_samples",
];
const WALKED: &[&str] = &["replies", "connections", "connection_memory", "sockets", "outside"];
const SAMPLED: &[&str] = &[
    "outside",
    "activities",
    "functions",
    "faults.seconds",
    "faults.cow_seconds",
    "syscalls.cpu_seconds",
    "syscalls.fault_seconds",
    "slow",
    "starved",
    "stalls",
];

/// In order of attachment: what ends a thing comes before what begins it.
const PROBES: &[Probe] = &[
    probe(Tasks, "sched_process_exit", "on_exit", &[]),
    probe(Tasks, "sched_process_exec", "on_exec", &[]),
    probe(Tasks, "task_rename", "on_rename", &[]),
    probe(Tasks, "sched_wakeup_new", "on_wakeup_new", &[]),
    probe(Tasks, "task_newtask", "on_new_task", &[]),
    probe(Sched, "sched_waking", "on_waking", &["wakeups", "delays"]),
    probe(
        Sched,
        "sched_switch",
        "on_switch",
        &["slow", "switches", "files", "sleeps", "wakeups", "polling", "delays"],
    ),
    probe(
        Syscalls,
        "sys_exit",
        "on_return",
        &["syscalls", "failures", "waits", "refusals", "polling"],
    ),
    probe(
        Syscalls,
        "sys_enter",
        "on_syscall",
        &["syscalls", "waits", "refusals", "polling", "pools.syscalls", "files", "hazards"],
    ),
    probe(Uring, "io_uring_complete", "on_complete", COMPLETED),
    probe(Uring, "io_uring_cqe_overflow", "on_overflow", &["rings.overflows"]),
    probe(Uring, "io_uring_queue_async_work", "on_punt", &["punts", "completions", "files"]),
    probe(Uring, "io_uring_poll_arm", "on_poll_armed", &["completions"]),
    probe(Uring, "io_uring_local_work_run", "on_deferred_work", &[]),
    probe(Uring, "io_uring_task_add", "on_ready", &["completions", "delays"]),
    probe(
        Uring,
        "io_uring_fail_link",
        "on_broken_link",
        &["pending", "rings.in_flight", "completions.skip_failed"],
    ),
    probe(Uring, "io_uring_register", "on_register", &["rings.registered"]),
    probe(Uring, "io_uring_create", "on_new_ring", &["rings"]),
    probe(Uring, "io_uring_req_failed", "on_bad_request", &["requests"]),
    probe(Uring, "io_uring_submit_req", "on_submit", SUBMITTED),
    probe(Block, "block_rq_complete", "on_block_done", &["disk"]),
    probe(Block, "block_getrq", "on_block_request", &["disk"]),
    probe(Delays, "backlog", INSPECTOR, &["delays", "backlog"]),
    probe(Delays, "sock_recv_length", "on_mptcp_read", &[]),
    probe(Replies, "tcp_destroy_sock", "on_socket_end", WALKED),
    probe(Replies, "inet_sock_set_state", "on_socket_state", WALKED),
    probe(Replies, "net_dev_queue", "on_transmit", &["replies", "slow", "starved"]),
    probe(Replies, "tcp_rcv_space_adjust", "on_socket_read", &["replies", "delays", "backlog"]),
    probe(Replies, "tcp_probe", "on_segment", &["replies", "delays"]),
    // A perf event and not a tracepoint, so the sampler attaches it.
    probe(Cpu, "cpu-clock", "on_sample", SAMPLED),
];

const FOR_BUDGET: &[Probe] = &[probe(Tasks, "sched_process_free", "on_task_freed", &[])];

const FOR_CGROUP: &[Probe] = &[
    probe(Tasks, "cgroup_mkdir", "on_new_cgroup", &[]),
    probe(Tasks, "cgroup_attach_task", "on_cgroup_move", &[]),
];

pub struct Planned {
    pub probe: Probe,
    /// Why it is not loaded.
    pub off: Option<String>,
}

pub struct Plan {
    pub probes: Vec<Planned>,
}

impl Plan {
    pub fn new(kernel: &Kernel, target: &Target, probing: &ProbeArgs) -> Self {
        let for_target = if matches!(target, Target::Cgroup(_)) { FOR_CGROUP } else { &[] };
        let for_budget = if probing.budget.is_some() { FOR_BUDGET } else { &[] };
        let all = PROBES.iter().chain(for_target).chain(for_budget);
        let variants = all.map(|probe| variant_for(kernel, probe));
        let plan = |probe: Probe| {
            let off = if !is_wanted(probe.group, probing) {
                Some(format!("--probes leaves out `{}`", group_name(probe.group)))
            } else if probe.has_tracepoint()
                && kernel.tracepoint_arguments(probe.tracepoint).is_none()
            {
                Some(format!("this kernel has no {} tracepoint", probe.tracepoint))
            } else {
                None
            };
            Planned { probe, off }
        };
        Self { probes: variants.map(plan).collect() }
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter().filter(|planned| planned.off.is_none()).map(|planned| &planned.probe)
    }

    pub fn loads(&self, program: &str) -> bool {
        self.loaded().any(|probe| probe.program == program)
    }

    /// Turns off the optional probe whose rejection `message` reports. False if there is none.
    pub fn give_up_on_rejected(&mut self, message: &str) -> bool {
        let rejected = self.probes.iter_mut().find(|planned| {
            let named = message.contains(&format!("'{}'", planned.probe.program));
            named && planned.off.is_none() && planned.probe.group != Tasks
        });
        rejected.map(|planned| planned.off = Some(message.into())).is_some()
    }

    pub fn give_up_on(&mut self, program: &str, why: &str) {
        let planned = self.probes.iter_mut().filter(|planned| planned.probe.program == program);
        planned.for_each(|planned| planned.off = Some(why.into()));
    }

    pub fn missing_essential(&self) -> Option<&str> {
        self.probes
            .iter()
            .filter(|planned| planned.probe.group == Tasks)
            .find_map(|planned| planned.off.as_deref())
    }

    pub fn unavailable(&self) -> BTreeMap<Text, Text> {
        let mut unavailable = BTreeMap::<Text, Text>::new();
        for Planned { probe, off } in &self.probes {
            let Some(why) = off else { continue };
            for &name in probe.feeds {
                unavailable.entry(name.into()).or_insert_with(|| why.as_str().into());
            }
        }
        let whole: Vec<String> = unavailable.keys().map(|table| format!("{table}.")).collect();
        unavailable.retain(|name, _| !whole.iter().any(|table| name.starts_with(table)));
        unavailable
    }
}

fn is_wanted(group: ProbeGroup, probing: &ProbeArgs) -> bool {
    let names = |group| probing.probes.contains(&group);
    let is_implied = match group {
        Tasks => true,
        Sched | Replies => names(Delays),
        Uring => names(Delays) || probing.check_buffers,
        Syscalls => probing.check_buffers,
        _ => false,
    };
    probing.probes.is_empty() || names(All) || names(group) || is_implied
}

fn variant_for(kernel: &Kernel, probe: &Probe) -> Probe {
    let arguments = kernel.tracepoint_arguments(probe.tracepoint);
    match (probe.program, arguments) {
        ("on_submit", None) if kernel.tracepoint_arguments("io_uring_submit_sqe").is_some() => {
            Probe { tracepoint: "io_uring_submit_sqe", ..*probe }
        }
        ("on_complete", Some(4..)) => Probe { program: "on_complete_fields", ..*probe },
        _ => Probe { ..*probe },
    }
}

fn group_name(group: ProbeGroup) -> String {
    group.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Ledger;

    #[test]
    fn probes_feed_only_declared_tables_and_columns() {
        for name in PROBES.iter().flat_map(|probe| probe.feeds) {
            let (table, column) = name.split_once('.').unwrap_or((name, ""));
            let schema = Ledger::SCHEMAS.iter().find(|schema| schema.name == table).expect(name);
            assert!(column.is_empty() || schema.columns.iter().any(|c| c.name == column), "{name}");
        }
    }

    #[test]
    fn a_rejected_probe_turns_off_its_own_table_only() {
        let probes = PROBES.iter().map(|probe| Planned { probe: Probe { ..*probe }, off: None });
        let mut plan = Plan { probes: probes.collect() };
        assert!(plan.give_up_on_rejected("prog 'on_block_done': failed to load: -EINVAL"));
        assert_eq!(plan.unavailable().keys().collect::<Vec<_>>(), [&"disk"]);
        assert!(!plan.give_up_on_rejected("prog 'on_exit': failed to load: -EINVAL"));
    }
}
