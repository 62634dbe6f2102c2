//! `uringtop serve`: the ledger as Prometheus metrics.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};

use super::record::{header_of, parse_size};
use crate::args::{TargetArgs, parse_duration, parse_interval};
use crate::exporter::{
    BackgroundRecording, FindingsPeriod, Grouping, Policy, Scrape, Server, SharedTotals, Totals,
    User, drop_privileges, parse_address, prepare_folder,
};
use crate::findings::Expected;
use crate::session::{Progress, Schedule, Session, Streams};
use crate::stdio::say;

const EXAMPLES: &str = "\
Examples:
  uringtop serve                             every io_uring, epoll and AIO user on this host
  uringtop serve -p $(pidof valkey-server)   one server, by PID
  uringtop serve --budget 1 --record /var/lib/uringtop
                                             always on, with the recent past on disk
  uringtop serve --listen :10425             open to other hosts, without authentication

Metrics are at /metrics and health at /healthz.";

/// How often the session is polled while no scrape comes. A kernel table that is filling up
/// waits this long at most to be drained.
const TICK: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// IP:PORT to listen on; :PORT means every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:10425", value_parser = parse_address)]
    listen: SocketAddr,

    /// What gets series of its own [default: pid with -p, otherwise group]
    #[arg(long, value_name = "WHAT")]
    by: Option<Grouping>,

    /// Past this many groups or PIDs, the rest are counted under comm="(other)"
    #[arg(long, value_name = "COUNT", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_groups: u32,

    /// Drop a group's series this long after its last process exits
    #[arg(long, value_name = "SECS", default_value = "5m", value_parser = parse_duration)]
    expire: Duration,

    /// Become this user (a name or UID[:GID]) after attaching [default for root: 65534, nobody]
    #[arg(long, value_name = "USER", value_parser = User::parse)]
    user: Option<User>,

    /// Also keep a rotating recording in this folder, for `replay` and `explain`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,

    /// The most that the recording takes; the oldest part goes first
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_size)]
    #[arg(requires = "record")]
    max_size: u64,

    /// Read the kernel's tables this often, besides at every scrape
    #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,

    /// Stop after this long
    #[arg(short, long, value_name = "SECS", value_parser = parse_duration)]
    duration: Option<Duration>,

    #[command(flatten)]
    expected: Expected,

    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    fn policy(&self) -> Policy {
        let usual = if self.target.pids.is_some() { Grouping::Pid } else { Grouping::Group };
        Policy {
            grouping: self.by.unwrap_or(usual),
            only_async_io: self.target.is_whole_host(),
            max_groups: self.max_groups as usize,
            expiry: self.expire,
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    // Binding comes first, so that a port in use starts no command.
    let server = Server::bind(args.listen)?;
    args.record.iter().try_for_each(|folder| prepare_folder(folder, args.user))?;
    let schedule = Schedule { interval: args.interval, count: None, duration: args.duration };
    let mut session = Session::start(&args.target, schedule, Streams::default())?;
    if args.record.is_none() {
        session.collector().skip_functions("only --record keeps them");
    }
    let outcome = serve(&args, server, &mut session);
    session.finish().exit_status(outcome)
}

fn serve(args: &Args, server: Server, session: &mut Session) -> Result<()> {
    let recorded =
        args.record.as_ref().map(|to| (to, header_of(&args.target, args.interval, session)));
    if let Some(warning) = drop_privileges(args.user, !args.target.command.is_empty())? {
        say(&warning);
    }
    let start =
        |(folder, header): (&PathBuf, _)| BackgroundRecording::start(folder, args.max_size, header);
    let mut recording = recorded.map(start).transpose()?;
    let totals = SharedTotals::new(Totals::new(args.policy(), session.probes()));
    let address = server.address()?;
    let scrapes = server.start(totals.clone())?;
    say(&format!("serving http://{address}/metrics"));
    session.announce();
    let mut period = FindingsPeriod::default();
    loop {
        let waiting = wait_for_scrapes(&scrapes, TICK.min(session.quiet_for()))?;
        let is_scrape = waiting.iter().any(|scrape| scrape.needs_sample);
        let progress = session.poll(Duration::ZERO)?;
        let ends_interval = matches!(progress, Progress::Interval(_));
        let mut snapshot = match progress {
            // Sampling now makes a scrape hold all that happened before it, and keeps rates even.
            Progress::Waiting if is_scrape => Some(session.sample()?),
            Progress::Waiting => None,
            Progress::Interval(snapshot) => Some(*snapshot),
            Progress::Ended => return Ok(()),
        };
        if let Some(snapshot) = &mut snapshot {
            totals.lock().add(snapshot);
            let status = recording.as_mut().map(|recording| recording.add(snapshot, ends_interval));
            totals.lock().recording = status;
        }
        if is_scrape {
            totals.lock().expire();
        }
        waiting.into_iter().for_each(Scrape::proceed);
        if let Some(mut judged) = snapshot.and_then(|snapshot| period.extend(snapshot)) {
            args.expected.mark(&mut judged);
            totals.lock().raise_findings(&judged);
        }
    }
}

fn wait_for_scrapes(scrapes: &Receiver<Scrape>, timeout: Duration) -> Result<Vec<Scrape>> {
    match scrapes.recv_timeout(timeout) {
        Ok(first) => Ok(std::iter::once(first).chain(scrapes.try_iter()).collect()),
        Err(RecvTimeoutError::Timeout) => Ok(Vec::new()),
        Err(RecvTimeoutError::Disconnected) => bail!("the HTTP server has stopped"),
    }
}
