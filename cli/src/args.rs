//! Options that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::snapshot::{Severity, Text};

/// What to measure. With none of these, the whole host.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target (default: the whole host)")]
pub struct TargetArgs {
    /// Process or thread ids, separated by spaces, commas or newlines
    #[arg(short = 'p', long = "pid", value_name = "PID", num_args = 0.., group = "target")]
    pub pids: Option<Vec<String>>,

    /// Processes with this name, including those that start later
    #[arg(long, value_name = "NAME", group = "target")]
    pub comm: Option<OsString>,

    /// Processes in this cgroup or below it
    #[arg(long, value_name = "PATH", group = "target")]
    pub cgroup: Option<PathBuf>,

    /// Run this command and measure it from its exec; its exit status becomes ours
    #[arg(last = true, value_name = "COMMAND", group = "target")]
    pub command: Vec<OsString>,

    /// Leave out the target's descendants
    #[arg(long)]
    pub no_children: bool,

    #[command(flatten)]
    pub probing: ProbeArgs,
}

impl TargetArgs {
    /// The same, with this budget unless the user chose one or `--exact`.
    pub fn with_budget(&self, percent: f64) -> Self {
        let mut target = self.clone();
        let ProbeArgs { budget, exact, .. } = &mut target.probing;
        *budget = budget.or((!*exact).then_some(percent));
        target
    }

    pub fn is_whole_host(&self) -> bool {
        self.pids.is_none()
            && self.comm.is_none()
            && self.cgroup.is_none()
            && self.command.is_empty()
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct PerArgs {
    /// Count an operation as a success of this syscall or opcode; for twins, `sendto,send`
    #[arg(long = "per", value_name = "NAME", value_delimiter = ',', help_heading = "Output")]
    pub names: Vec<Text>,
}

/// How to measure.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Probes")]
pub struct ProbeArgs {
    /// Attach only these groups; `syscalls` is the one that slows every process [default: all]
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    pub probes: Vec<ProbeGroup>,

    /// The share of each CPU that tracing may use on average; past it, counts are estimated
    /// [default: 1 in the live view, 1.7 in explain, otherwise none]
    #[arg(long, value_name = "PERCENT", value_parser = parse_budget)]
    #[arg(overrides_with_all = ["budget", "exact"])]
    pub budget: Option<f64>,

    /// Count every event, whatever that costs
    #[arg(long, overrides_with_all = ["budget", "exact"])]
    pub exact: bool,

    /// Under a budget, open windows although that interrupts this host's isolated CPUs
    #[arg(long)]
    pub interrupt_isolated: bool,

    /// Under a budget, leave quiet time even where the probes are cheap.
    #[arg(skip)]
    pub wants_quiet: bool,

    /// Look for requests in flight whose memory overlaps, is unmapped or is unregistered
    #[arg(long)]
    pub check_buffers: bool,

    /// Time every request and wait, where high rates would be sampled
    #[arg(long)]
    pub time_all: bool,

    /// Measure what each probe costs (the measuring itself adds to that cost)
    #[arg(long)]
    pub overhead: bool,

    /// Scale the kernel tables by this factor; raise it if `lost` says that one was full
    #[arg(long, value_name = "FACTOR", value_parser = parse_capacity)]
    pub capacity: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ProbeGroup {
    /// cpu, faults, pools, threads and throttling (always attached)
    Tasks,
    /// switches and wakeups
    Sched,
    /// syscalls, failures, waits and refusals
    Syscalls,
    /// requests, usage, completions, errors, punts, rings and pending
    Uring,
    /// disk, and the difference between polled and interrupt-driven I/O
    Block,
    /// activities, and the CPU time of syscalls and faults, by sampling
    Cpu,
    /// replies: requests and their latency, at the socket
    Replies,
    /// delays and backlog; brings `sched`, `uring` and `replies` with it
    Delays,
    /// every group
    All,
}

fn parse_budget(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent.filter(|percent| (0.5..=100.0).contains(percent)).ok_or_else(|| {
        "give a percentage from 0.5 to 100, such as 1; for no budget, use --exact".into()
    })
}

fn parse_capacity(text: &str) -> Result<f64, String> {
    let factor = text.parse().ok().filter(|factor| (0.001..=64.0).contains(factor));
    factor.ok_or_else(|| "give a factor from 0.001 to 64, such as 4".into())
}

/// Seconds (`0.5`) or a number with a unit (`500ms`, `2h`), up to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST).ok_or_else(|| {
        "give a time above zero and under ten years, such as 0.5, 500ms or 2h".into()
    })
}

pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_millis(10) {
        return Err("the shortest interval is 0.01 seconds".into());
    }
    Ok(interval)
}

pub fn parse_severity(text: &str) -> Result<Severity, String> {
    text.parse().map_err(|_| "give info, warn or critical".into())
}

/// A mistake on the command line that shows only after parsing. It exits with status 2.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
