//! From the collector's samples to stacks of names.

use rustc_hash::FxHashMap;

use super::profile::{Profile, Stack, Weights};
use crate::collector::stacks::{Cause, Sample};
use crate::collector::{Frame, Symbols};
use crate::snapshot::Waker;

/// The mark that flame graph tools know kernel frames by.
pub const KERNEL_SUFFIX: &str = "_[k]";
/// The frames between a tracepoint and our probe.
const TRACING: &[&str] = &["bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_"];
/// Where the CPU enters an interrupt, on x86-64 and on arm64.
const INTERRUPT_ENTRIES: &[&str] =
    &["asm_sysvec_", "asm_common_interrupt", "fred_extint", "el1h_64_irq", "el0t_64_irq"];

/// Stacks that differ only in their addresses are merged.
pub fn named(samples: &[Sample], symbols: &mut Symbols) -> Profile {
    let (mut profile, mut names) = (Profile::default(), FxHashMap::default());
    let mut name = |frame, is_innermost| -> String {
        let known = names.entry((frame, is_innermost));
        known.or_insert_with(|| symbols.name(frame, is_innermost)).to_string()
    };
    for sample in samples {
        let stack = Stack { labels: roots(sample), calls: calls(sample, &mut name) };
        profile.add(stack, Weights { count: sample.count, time: sample.time });
    }
    profile
}

fn roots(sample: &Sample) -> Vec<String> {
    let (reason, detail) = match &sample.cause {
        Cause::Switch(reason) => (reason.as_str(), None),
        Cause::Wakeup(reason, by, name) => {
            (reason.as_str(), Some(format!("woken by {by} {name}").trim_end().into()))
        }
        Cause::Punt(reason, op) => (reason.as_str(), Some(op.to_string())),
        Cause::Fault { major } => (if *major { "major" } else { "minor" }, None),
        Cause::Running(activity) => (activity.as_str(), None),
    };
    let roots = [sample.role.as_str(), reason, &sample.process];
    roots.into_iter().map(String::from).chain(detail).collect()
}

/// Outermost first.
fn calls(sample: &Sample, name: &mut impl FnMut(Frame, bool) -> String) -> Vec<String> {
    let mut name_all = |frames: &[Frame]| -> Vec<String> {
        frames.iter().enumerate().map(|(depth, &frame)| name(frame, depth == 0)).collect()
    };
    let (mut kernel, mut user) = (name_all(&sample.kernel), name_all(&sample.user));
    let is_among = |prefixes: &[&str], name: &str| prefixes.iter().any(|p| name.starts_with(p));
    // Only the innermost probe is this one. A thread can be preempted inside another.
    let is_from_probe = !matches!(sample.cause, Cause::Running(_));
    let near = &kernel[..kernel.len().min(if is_from_probe { 8 } else { 0 })];
    let first = near.iter().position(|name| name.starts_with("bpf_trace_run"));
    if let Some(first) = first.or_else(|| near.iter().position(|name| is_among(TRACING, name))) {
        let ours = kernel[first..].iter().take_while(|name| is_among(TRACING, name)).count();
        kernel.drain(..first + ours);
    }
    // What an interrupt happened to land on did not cause the wakeup.
    if matches!(sample.cause, Cause::Wakeup(_, Waker::Irq | Waker::Softirq, _)) {
        if let Some(entry) = kernel.iter().position(|name| is_among(INTERRUPT_ENTRIES, name)) {
            kernel.truncate(entry + 1);
            user.clear();
        }
    }
    let kernel = kernel.into_iter().rev().map(|name| name + KERNEL_SUFFIX);
    user.into_iter().rev().chain(kernel).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drilldown::profile::Weight;
    use crate::snapshot::{Nanos, Reason, Role};

    #[test]
    fn equal_stacks_merge_and_names_cannot_forge_frames_or_weights() {
        let sample = Sample {
            role: Role::Worker,
            cause: Cause::Switch(Reason::Disk),
            process: "a;b 7".into(),
            thread: Default::default(),
            kernel: vec![Frame::Lost],
            user: vec![Frame::Anonymous(0, 0xbeef), Frame::Anonymous(0, 0x10)],
            count: 3,
            time: Nanos(1500),
        };
        let fold =
            |weight| named(&[sample.clone(), sample.clone()], &mut Symbols::new(0)).folded(weight);
        assert_eq!(fold(Weight::Count), ["worker;disk;a:b_7;0x10;0xbeef;[lost]_[k] 6"]);
        assert_eq!(fold(Weight::Time), ["worker;disk;a:b_7;0x10;0xbeef;[lost]_[k] 3"]);
    }
}
