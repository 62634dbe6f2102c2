//! The kernel's own figures on our programs: events that it skipped, and their cost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Result, bail};
use libbpf_rs::{Object, Program, libbpf_sys};

use crate::collector::load::probes::Plan;
use crate::snapshot::{Nanos, ProbeCost, Text};

fn info_of(program: &Program) -> Result<libbpf_sys::bpf_prog_info> {
    // SAFETY: it asks for none of the optional arrays.
    unsafe { ask(program, libbpf_sys::bpf_prog_info::default()) }
}

/// # Safety
/// The arrays that `info` points to must be as long as it says.
unsafe fn ask(
    program: &Program,
    mut info: libbpf_sys::bpf_prog_info,
) -> Result<libbpf_sys::bpf_prog_info> {
    let (fd, mut length) = (program.as_fd().as_raw_fd(), size_of_val(&info) as u32);
    // SAFETY: `info` is `length` bytes long.
    if unsafe { libbpf_sys::bpf_prog_get_info_by_fd(fd, &mut info, &mut length) } < 0 {
        let why = std::io::Error::last_os_error();
        bail!("cannot read the statistics of {}: {why}", program.name().to_string_lossy());
    }
    Ok(info)
}

/// The addresses of the program's functions. There are none if the kernel interprets it.
pub fn code_of(program: &Program) -> Result<Vec<Range<u64>>> {
    let count = info_of(program)?.nr_jited_ksyms;
    let (mut starts, mut lengths) = (vec![0u64; count as usize], vec![0u32; count as usize]);
    let arrays = libbpf_sys::bpf_prog_info {
        jited_ksyms: starts.as_mut_ptr() as u64,
        nr_jited_ksyms: count,
        jited_func_lens: lengths.as_mut_ptr() as u64,
        nr_jited_func_lens: count,
        ..Default::default()
    };
    // SAFETY: both have `count` entries.
    unsafe { ask(program, arrays) }?;
    let code =
        starts.into_iter().zip(lengths).map(|(start, length)| start..start + u64::from(length));
    Ok(code.filter(|code| !code.is_empty()).collect())
}

/// How often the recursion guard has skipped the program since it was loaded.
pub fn skipped_runs(program: &Program) -> Result<u64> {
    Ok(info_of(program)?.recursion_misses)
}

#[derive(Default)]
pub struct Statistics {
    /// The kernel times every BPF program while this is open. No sysctl changes.
    timing: Option<OwnedFd>,
    earlier: BTreeMap<&'static str, [u64; 3]>,
}

impl Statistics {
    pub fn new(measure_cost: bool) -> Result<Self> {
        if !measure_cost {
            return Ok(Self::default());
        }
        // SAFETY: the call takes no pointers.
        let fd = unsafe { libbpf_sys::bpf_enable_stats(libbpf_sys::BPF_STATS_RUN_TIME) };
        if fd < 0 {
            bail!(
                "--overhead needs CAP_SYS_ADMIN to turn on BPF statistics; run with sudo, or without it"
            );
        }
        // SAFETY: the descriptor is new, and ours alone.
        Ok(Self { timing: Some(unsafe { OwnedFd::from_raw_fd(fd) }), ..Self::default() })
    }

    /// The completions that the recursion guard had skipped, up to the last `read`.
    pub fn skipped_completions(&self) -> u64 {
        let of_completions =
            self.earlier.iter().filter(|(name, _)| name.starts_with("on_complete"));
        of_completions.map(|(_, counts)| counts[0]).sum()
    }

    /// Since the last call: the events skipped by the recursion guard, and each tracepoint's cost.
    pub fn read(
        &mut self,
        object: &Object,
        plan: &Plan,
    ) -> Result<(u64, BTreeMap<Text, ProbeCost>)> {
        let (mut skipped, mut costs) = (0, BTreeMap::new());
        for program in object.progs() {
            let Some(probe) = plan.loaded().find(|probe| program.name() == probe.program) else {
                continue;
            };
            let info = info_of(&program)?;
            let now = [info.recursion_misses, info.run_cnt, info.run_time_ns];
            let before = self.earlier.insert(probe.program, now).unwrap_or_default();
            skipped += now[0] - before[0];
            if self.timing.is_some() {
                let cost =
                    ProbeCost { runs: now[1] - before[1], seconds: Nanos(now[2] - before[2]) };
                costs.insert(probe.tracepoint.into(), cost);
            }
        }
        Ok((skipped, costs))
    }
}
