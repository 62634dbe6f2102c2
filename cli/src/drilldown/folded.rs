//! Stacks as folded text: one line each, frames from the root separated by `;`, then the weight.

use std::collections::BTreeMap;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// Microseconds off the CPU, or on it with --cpu
    Time,
    /// Events
    Count,
}

/// Sorted, with stacks that differ only in their addresses merged.
pub fn fold(samples: &[Sample], weight: Weight, symbols: &mut Symbols) -> Vec<String> {
    let mut totals = BTreeMap::<String, u64>::new();
    for sample in samples {
        let mut frames = roots(sample);
        frames.extend(calls(sample, symbols));
        let frames: Vec<_> = frames.iter().map(|frame| as_one_frame(frame)).collect();
        *totals.entry(frames.join(";")).or_default() += match weight {
            Weight::Time => sample.time.0,
            Weight::Count => sample.count,
        };
    }
    let unit = if weight == Weight::Time { 1000 } else { 1 };
    let weighty = totals.into_iter().filter(|&(_, total)| total > 0);
    weighty.map(|(stack, total)| format!("{stack} {}", total.div_ceil(unit))).collect()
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
fn calls(sample: &Sample, symbols: &mut Symbols) -> Vec<String> {
    let mut name_all = |frames: &[Frame]| -> Vec<String> {
        frames
            .iter()
            .enumerate()
            .map(|(depth, &frame)| symbols.name(frame, depth == 0).to_string())
            .collect()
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

/// A `;` would split the frame, and flame graph tools take a number at a line's end for a weight.
fn as_one_frame(name: &str) -> String {
    let name = name.replace(';', ":");
    match name.rsplit_once(' ') {
        Some((head, tail)) if tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{head}_{tail}")
        }
        _ if name.is_empty() => "[unnamed]".into(),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
        let fold = |weight| fold(&[sample.clone(), sample.clone()], weight, &mut Symbols::new(0));
        assert_eq!(fold(Weight::Count), ["worker;disk;a:b_7;0x10;0xbeef;[lost]_[k] 6"]);
        assert_eq!(fold(Weight::Time), ["worker;disk;a:b_7;0x10;0xbeef;[lost]_[k] 3"]);
    }
}
