//! `uringtop compare`: run variants in paired turns, and say which is faster and why.

pub(super) mod sweep;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::explain;
use crate::args::{ProbeArgs, UsageError, parse_duration};
use crate::collector::{Collector, Options, Target};
use crate::measures::compare::{Figure, Limit, Rounds};
use crate::recording::display_name;
use crate::runner::{self, Counter, Halt, Narrow, Plan, Script, User, Variant};
use crate::snapshot::Text;
use crate::stdio::{ignore_closed_pipe, say};

/// More do not fit in an answer.
const MOST_VARIANTS: usize = 8;
const LONGEST_NAME: usize = 20;
/// Of the time limit, for ending the servers and for the answer.
const TIME_TO_END: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  uringtop compare './server --epoll {port}' './server --uring {port}' \\
      --load 'wrk -d1s http://127.0.0.1:{port}/'
  uringtop compare 'qemu-img bench -t none -i native a.img' 'qemu-img bench -t none -i io_uring a.img'
  uringtop compare './old {port}' './new {port}' --load './client {port}' --fail-above cpu=5
  uringtop compare './a {port}' './b {port}' --load './client {port} {rate}' --sweep rate=10000,40000,80000

The first command is the baseline. Many short loads give a tighter answer than a few long ones.

Exit status: 0 fine, 1 failure, 2 usage. With --fail-above: 3 a regression is shown, 4 undecided.";

#[derive(Clone, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Shell commands that end; or with --load, servers that listen on {port}
    #[arg(value_name = "COMMAND", required = true)]
    commands: Vec<String>,

    /// A client that loads the server on {port}, and ends within about a second
    #[arg(long, value_name = "COMMAND")]
    load: Option<String>,

    /// Name the variants; give it once for each [default: the words that differ]
    #[arg(short = 'n', long = "name", value_name = "NAME")]
    names: Vec<String>,

    /// For the whole command
    #[arg(long, value_name = "SECS", default_value = "60", value_parser = parse_duration)]
    time_limit: Duration,

    /// Stop once every change is known to this many per cent either way
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = parse_precision)]
    precision: f64,

    /// The requests of one load or one run [default: uringtop counts the work]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    ops: Option<f64>,

    /// Exit with status 3 if a variant is worse than the first by more per cent: cpu=5,throughput=5,p50=10,p99=20
    #[arg(long, value_name = "FIGURE=PERCENT", value_delimiter = ',')]
    fail_above: Vec<Limit>,

    /// Repeat for each value of {NAME} in the commands, and draw the curve: rate=1000,2000,4000
    #[arg(long, value_name = "NAME=VALUES", conflicts_with = "fail_above")]
    sweep: Option<sweep::Variable>,

    /// Take throughput with each server held to this per cent of a CPU; or off [default: auto, when the load saturates first]
    #[arg(long, value_name = "PERCENT", requires = "load", conflicts_with = "sweep")]
    narrow: Option<Narrow>,

    /// Run the servers on the first half of the CPUs, and the load on the second
    #[arg(long, requires = "load")]
    pin: bool,

    /// Give a verdict even if the variants' replies or operations differ, or the load reports errors
    #[arg(long)]
    allow_different_work: bool,

    /// Under sudo, run the commands as root and not as the caller
    #[arg(long)]
    as_root: bool,

    /// Keep the rounds, recordings and commands' output here, for `uringtop explain DIR`
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn parse_precision(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent
        .filter(|percent| *percent > 0.0 && *percent <= 100.0)
        .ok_or("give a percentage above 0, such as 2")
}

fn parse_count(text: &str) -> Result<f64, &'static str> {
    let count = text.parse().ok().filter(|count| (1.0..1e19).contains(count));
    count.ok_or("give a number from 1 without separators, such as 100000 or 1e5")
}

pub fn run(args: Args) -> Result<u8> {
    let deadline = Instant::now() + args.time_limit - TIME_TO_END.min(args.time_limit / 10);
    args.check().map_err(UsageError)?;
    // Better to learn now than after the warm-up that this user or kernel cannot trace.
    let probing =
        ProbeArgs { probes: vec![crate::args::ProbeGroup::Tasks], ..ProbeArgs::default() };
    Collector::attach(&Options {
        target: Target::Nothing,
        follow_children: false,
        probing,
        drill: None,
    })?;
    let user = User::behind_sudo().filter(|_| !args.as_root);
    let folder = Folder::claim(args.output.as_deref(), user.as_ref())?;
    if let Some(variable) = &args.sweep {
        return sweep::run(&args, variable, &folder.path, deadline, user);
    }
    let Played { rounds, failures, mut status, has_answer } =
        play(&args, &folder.path, deadline, user)?;
    let gate = (!args.fail_above.is_empty()).then(|| rounds.gate(&args.fail_above));
    if has_answer || args.json {
        let explanation = explain::of_rounds(&rounds, &folder.path)?;
        ignore_closed_pipe(explain::print(&explanation, gate.as_ref(), args.json))?;
    }
    failures.iter().for_each(|failure| say(failure));
    let refusal = rounds.no_verdict.filter(|_| failures.is_empty());
    match (refusal, status) {
        (Some(_), Some(129..)) if !has_answer => say("interrupted before two rounds were measured"),
        (Some(why), None) => {
            say(&format!("no verdict. {why}"));
            status = Some(1);
        }
        _ => {}
    }
    let failed = (!failures.is_empty()).then_some(1);
    Ok(status.or(failed).or(gate.map(|gate| gate.decision.exit_status())).unwrap_or(0))
}

/// What came of one comparison.
struct Played {
    rounds: Rounds,
    failures: Vec<String>,
    /// For the exit, if the rounds were interrupted or too few.
    status: Option<u8>,
    has_answer: bool,
}

fn play(args: &Args, folder: &Path, deadline: Instant, user: Option<User>) -> Result<Played> {
    let plan = Plan { folder: folder.into(), deadline: Some(deadline), user, ..args.plan()? };
    let runs = plan.variants.iter().map(|variant| variant.name.clone()).collect();
    let mut rounds = Rounds { runs, ..Rounds::default() };
    let mut counter = Counter::new(&plan, &rounds, args.ops, args.allow_different_work)?;

    let mut status = None;
    if let Err(error) = runner::play(&plan, &mut rounds, &mut counter) {
        match error.downcast_ref() {
            Some(Halt::Signal(number)) => {
                rounds.notes.push("Interrupted: this is from the rounds that had finished.".into());
                status = Some(128 + number);
            }
            Some(Halt::TimeUp) => {}
            None if rounds.no_verdict.is_some() => {}
            None => counter.failures.push(format!("{error:#}")),
        }
    }
    let has_answer = (1..rounds.runs.len()).any(|run| rounds.change(run, Figure::Cpu).is_some());
    if !has_answer && rounds.no_verdict.is_none() {
        rounds.no_verdict = Some("Fewer than two rounds were measured".into());
        if status.is_none() && counter.failures.is_empty() {
            let what = if args.load.is_some() { "a load" } else { "commands" };
            say(&format!(
                "too few rounds fit in the time limit of {}; give {what} that will end \
                 within about a second, or raise --time-limit{}",
                humantime::format_duration(Duration::from_millis(
                    args.time_limit.as_millis() as u64
                )),
                if args.load.is_some() { "" } else { ". Servers need --load" },
            ));
            status = Some(if args.fail_above.is_empty() { 1 } else { 4 });
        }
    }
    counter.conclude(&mut rounds)?;
    Ok(Played { rounds, failures: counter.failures, status, has_answer })
}

impl Args {
    fn check(&self) -> Result<(), String> {
        let count = self.commands.len();
        let has_port = |command: &String| command.contains(Script::PORT);
        let is_unfit = |name: &String| name.trim().is_empty() || name.chars().count() > 40;
        Err(if !(2..=MOST_VARIANTS).contains(&count) {
            format!("give 2 to {MOST_VARIANTS} commands to compare, each in quotes")
        } else if self.commands.iter().chain(&self.load).any(|command| command.trim().is_empty()) {
            "a command is empty".into()
        } else if !self.names.is_empty() && self.names.len() != count {
            format!("-n names {} of {count} commands; give it once for each", self.names.len())
        } else if BTreeSet::from_iter(&self.names).len() < self.names.len()
            || self.names.iter().any(is_unfit)
        {
            "give each command a name of its own with -n, of 1 to 40 characters".into()
        } else if self.load.is_none() && self.fail_above.iter().any(|it| it.figure.is_latency()) {
            "p50 and p99 are a server's; give --load, or limit cpu and throughput".into()
        } else if let Some(gap) = self.sweep.as_ref().map(sweep::Variable::gap).filter(|gap| {
            !self.commands.iter().chain(&self.load).any(|command| command.contains(gap))
        }) {
            format!("no command has {gap}, so --sweep would change nothing")
        } else if self.load.is_none() && self.commands.iter().any(has_port) {
            "a command with {port} is a server, and needs a client: --load 'CLIENT {port}'".into()
        } else if let Some(command) = self
            .load
            .as_ref()
            .and_then(|load| self.commands.iter().chain([load]).find(|one| !has_port(one)))
        {
            let command = Text::from(command.as_str());
            format!(
                "`{command}` has no {{port}}; the servers run side by side, each on a port that uringtop picks"
            )
        } else {
            return Ok(());
        })
    }

    fn plan(&self) -> Result<Plan> {
        let names =
            if self.names.is_empty() { names_of(&self.commands) } else { self.names.clone() };
        let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::this())?;
        let cpus = (0..nix::sched::CpuSet::count())
            .filter(|&cpu| self.pin && allowed.is_set(cpu) == Ok(true));
        let cpus = Vec::from_iter(cpus);
        let (server_cpus, load_cpus) = cpus.split_at(cpus.len() / 2);
        let limit = self.time_limit.as_secs_f64();
        let variant = |(at, (name, command)): (usize, (String, &String))| {
            let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            Variant {
                folder: format!("{}-{plain}", at + 1).into(),
                name: Text::from(name.as_str()).to_string(),
                server: self.load.as_ref().map(|_| Script::with_ports(command)),
                load: Script::with_ports(self.load.as_ref().unwrap_or(command)),
                server_cpus: server_cpus.into(),
                load_cpus: load_cpus.into(),
                timeout: limit,
                ready_timeout: limit / 3.0,
                pause: true,
                ..Variant::default()
            }
        };
        Ok(Plan {
            home: env::current_dir().context("cannot find the current folder")?,
            variants: names.into_iter().zip(&self.commands).enumerate().map(variant).collect(),
            quiet_rounds: 10_000,
            traced_rounds: 30,
            // A looser answer needs fewer samples.
            traced_seconds: Some((0.15 * limit).min(16.0 / self.precision.max(2.0))),
            precision: self.precision / 100.0,
            warm_up_seconds: limit / 4.0,
            traced_cpu_seconds: 1.2 / self.precision.max(2.0).powi(2),
            narrow: self.narrow.unwrap_or(Narrow::Auto),
            timed_seconds: if self.load.is_some() { 24.0 / self.precision.max(2.0) } else { 0.0 },
            grace_seconds: 1.0,
            limits: self.fail_above.clone(),
            ..Plan::default()
        })
    }
}

/// Each command's own words, such as `epoll` for `./server --io=epoll`; or else A, B, C.
fn names_of(commands: &[String]) -> Vec<String> {
    let words = |command: &'_ str| {
        let words = command.split(|letter: char| letter.is_whitespace() || "'\"".contains(letter));
        Vec::from_iter(words.filter(|word| !word.is_empty()).map(String::from))
    };
    let is_shared = |word: &String| commands.iter().all(|other| words(other).contains(word));
    let name = |command: &String, most: usize, marks: &[char]| {
        let all = words(command);
        let own = Vec::from_iter(all.iter().filter(|word| !is_shared(word)));
        let own = if own.is_empty() { all.iter().take(1).collect() } else { own };
        let short = own.iter().take(most).filter_map(|word| word.rsplit(marks).next());
        Vec::from_iter(short.map(|word| word.trim_start_matches('-'))).join(" ")
    };
    let is_fit = |name: &&String| name.len() <= LONGEST_NAME && name.contains(char::is_alphabetic);
    let ways = [(1, &['/', '='][..]), (1, &['/']), (usize::MAX, &['/'])].into_iter();
    let mut ways =
        ways.map(|(most, marks)| Vec::from_iter(commands.iter().map(|one| name(one, most, marks))));
    let names =
        ways.find(|names| BTreeSet::from_iter(names.iter().filter(is_fit)).len() == commands.len());
    names.unwrap_or_else(|| ('A'..).take(commands.len()).map(String::from).collect())
}

/// The user's folder, or a temporary one.
struct Folder {
    path: PathBuf,
    is_temporary: bool,
}

impl Folder {
    fn claim(wanted: Option<&Path>, user: Option<&User>) -> Result<Self> {
        let Some(path) = wanted else {
            let path = nix::unistd::mkdtemp(&env::temp_dir().join("uringtop-XXXXXX"));
            let path =
                path.context("cannot make a temporary folder; set TMPDIR, or give -o DIR")?;
            User::give(user, &path);
            return Ok(Self { path: std::path::absolute(path)?, is_temporary: true });
        };
        let name = display_name(path);
        if path.is_file() {
            bail!("{name} is a file; give -o a new or empty folder");
        }
        User::make_folder(user, path).with_context(|| format!("cannot make {name}"))?;
        let is_empty = fs::read_dir(path)?.next().is_none();
        ensure!(is_empty, "{name} holds files already; give -o a new or empty folder");
        Ok(Self { path: std::path::absolute(path)?, is_temporary: false })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_temporary {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn variants_are_named_by_the_words_that_differ() {
        let names = |commands: [&str; 2]| super::names_of(&commands.map(String::from));
        assert_eq!(names(["./s --epoll {port}", "./s --uring {port}"]), ["epoll", "uring"]);
        assert_eq!(
            names(["fio --ioengine=libaio", "fio --ioengine=io_uring"]),
            ["libaio", "io_uring"]
        );
        assert_eq!(names(["./s --threads=1", "./s --threads=4"]), ["threads=1", "threads=4"]);
        assert_eq!(names(["bin/s {port}", "bin/s {port} --fast"]), ["s", "fast"]);
        assert_eq!(names(["old/s {port}", "new/s {port}"]), ["A", "B"]);
        assert_eq!(names(["./s", "./s"]), ["A", "B"]);
    }
}
