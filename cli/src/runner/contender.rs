//! One variant at work: its port, its server, and its load.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::halt::{Halt, sleep};
use super::process::{Exit, Order, Shell, Tree, User, machine_cpu_seconds};
use super::tracer::Tracer;
use super::work::{Gauge, Meter, Metered};
use super::{Plan, Script, Variant};

const READY_CHECK: Duration = Duration::from_millis(20);
/// The kernel tears a ring down after its process has gone, and holds its sockets until then.
const PORT_RELEASE: Duration = Duration::from_secs(2);
/// A load can fail before the death of its server has been reported.
const TIME_TO_REPORT: Duration = Duration::from_millis(100);

/// What one run of a load took.
#[derive(Serialize)]
pub struct Load {
    pub seconds: f64,
    /// Of what is measured. A server's runs from pause to pause.
    pub cpu_seconds: f64,
    /// None where the load is what is measured.
    pub load_cpu_seconds: Option<f64>,
    /// Of everything else on the machine.
    pub other_cpu_seconds: f64,
    #[serde(skip)]
    pub metered: Metered,
}

pub struct Contender<'a> {
    plan: &'a Plan,
    variant: &'a Variant,
    pub port: u16,
    /// Of its commands' output.
    pub logs: PathBuf,
    pub pauses: bool,
    /// In seconds, of its loads so far.
    longest: Option<f64>,
    load: Shell,
    server: Option<Shell>,
}

impl<'a> Contender<'a> {
    /// Starts the server, waits for it, runs `warmup`, and pauses it.
    pub fn start(plan: &'a Plan, variant: &'a Variant, run: &str, pauses: bool) -> Result<Self> {
        let logs = plan.folder.join(&variant.folder).join(run);
        let _ = std::fs::remove_dir_all(&logs);
        User::make_folder(plan.user.as_ref(), &logs)
            .with_context(|| format!("cannot make {}", logs.display()))?;
        let (port, load) = (claim_port(variant.port)?, Shell::new()?);
        let mut this =
            Self { plan, variant, port, logs, pauses, longest: None, load, server: None };
        if let Some(script) = &variant.server {
            let order = this.order("server", script);
            this.server.insert(Shell::new()?).start(&order)?;
            this.await_ready()?;
        }
        if let Some(script) = &variant.warmup {
            this.load.start(&this.order("warmup", script))?;
            this.await_success(&mut Meter::idle(), None)?;
        }
        this.rest()?;
        Ok(this)
    }

    /// The processes that are measured.
    pub fn tree(&self) -> Tree {
        self.server.as_ref().unwrap_or(&self.load).tree()
    }

    pub fn run_load(&mut self, gauge: Option<Gauge>, tracer: Option<&mut Tracer>) -> Result<Load> {
        let server = self.server.as_ref().map(Shell::tree);
        let served = || server.map_or(0.0, Tree::cpu_seconds);
        let (served_before, machine_before) = (served(), machine_cpu_seconds());
        let mut meter = Meter::begin(gauge, self.tree(), self.port)?;
        // The probes would take a pause for a stall, so a traced turn pauses only after its end.
        let pauses = tracer.is_none();
        if pauses {
            self.wake();
        }
        self.load.start(&self.order("load", &self.variant.load))?;
        let exit = self.await_success(&mut meter, tracer)?;
        let machine = machine_cpu_seconds() - machine_before;
        self.longest = Some(exit.seconds.max(self.longest.unwrap_or(0.0)));
        if pauses {
            self.rest()?;
        }
        self.check_server(Duration::ZERO)?;
        let served = served() - served_before;
        Ok(Load {
            seconds: exit.seconds,
            cpu_seconds: if server.is_some() { served } else { exit.cpu_seconds },
            load_cpu_seconds: server.map(|_| exit.cpu_seconds),
            other_cpu_seconds: machine - served - exit.cpu_seconds,
            metered: meter.finish(exit)?,
        })
    }

    pub fn has_lost_its_server(&mut self) -> bool {
        self.check_server(Duration::ZERO).is_err()
    }

    pub fn dismiss(&mut self) {
        self.server.iter_mut().chain([&mut self.load]).for_each(Shell::dismiss);
    }

    fn order(&self, role: &str, script: &Script) -> Order {
        let (Variant { server_cpus, load_cpus, .. }, is_server) = (self.variant, role == "server");
        Order {
            script: script.fill(self.port, &self.logs.to_string_lossy()),
            home: self.plan.home.clone(),
            logs: self.logs.join(role),
            cpus: if is_server { server_cpus } else { load_cpus }.clone(),
            user: self.plan.user.clone(),
            may_detach: is_server,
            grace_seconds: self.plan.grace_seconds,
        }
    }

    pub fn wake(&self) {
        self.server.iter().filter(|_| self.pauses).for_each(|server| server.tree().resume());
    }

    pub fn rest(&self) -> Result<()> {
        self.server.iter().filter(|_| self.pauses).try_for_each(|server| server.tree().pause())
    }

    fn check_server(&mut self, patience: Duration) -> Result<()> {
        let Some(server) = &mut self.server else { return Ok(()) };
        match server.exit(patience)? {
            Some(exit) => Err(server.failure(&format!("exited early with status {}", exit.status))),
            None => Ok(()),
        }
    }

    /// None if the load's shell still runs after `timeout` seconds.
    fn await_exit(
        &mut self,
        timeout: f64,
        meter: &mut Meter,
        mut tracer: Option<&mut Tracer>,
    ) -> Result<Option<Exit>> {
        let end = Instant::now() + Duration::from_secs_f64(timeout);
        loop {
            self.check_server(Duration::ZERO)?;
            let exit = self.load.exit(Duration::ZERO)?;
            if exit.is_some() || Instant::now() >= end {
                return Ok(exit);
            }
            let shells = self.server.iter().chain([&self.load]).map(Shell::ending);
            let (source, due) = meter.next_look();
            let sources = Vec::from_iter(shells.chain(source));
            let time = due.map_or(end, |due| due.min(end)).duration_since(Instant::now());
            let time = tracer.as_ref().map_or(time, |_| time.min(Tracer::STEP));
            sleep(&sources, time, self.plan.deadline)?;
            meter.look()?;
            if let Some(tracer) = &mut tracer {
                tracer.look(self.tree(), meter.is_disk_busy())?;
            }
        }
    }

    fn await_success(&mut self, meter: &mut Meter, tracer: Option<&mut Tracer>) -> Result<Exit> {
        // Under a deadline, a load that hangs must not pass for the time running out.
        let (begun, usual) =
            (Instant::now(), self.longest.filter(|_| self.plan.deadline.is_some()));
        let timeout = usual.map_or(self.variant.timeout, |usual| 10.0 * usual + 5.0);
        let what = match (self.await_exit(timeout, meter, tracer), usual) {
            (Ok(Some(exit)), _) if exit.status == 0 => return Ok(exit),
            (Ok(Some(exit)), _) => format!("exited with status {}", exit.status),
            (Ok(None), None) => format!("was still running after {timeout} s; raise timeout"),
            (Err(error), _) if error.downcast_ref() != Some(&Halt::TimeUp) => return Err(error),
            (_, Some(usual)) if begun.elapsed().as_secs_f64() > 3.0 * usual + 1.0 => {
                format!("hung for {:.0?}, where it had taken {usual:.2}s at most", begun.elapsed())
            }
            _ => bail!(Halt::TimeUp),
        };
        self.check_server(TIME_TO_REPORT)?; // Its death explains a failed load best.
        Err(self.load.failure(&what))
    }

    fn await_ready(&mut self) -> Result<()> {
        let (begun, limit) = (Instant::now(), self.variant.ready_timeout);
        let left = || (limit - begun.elapsed().as_secs_f64()).max(0.0);
        while left() > 0.0 {
            let is_ready = match &self.variant.ready {
                Some(script) => {
                    self.load.start(&self.order("ready", script))?;
                    let exit = self.await_exit(left(), &mut Meter::idle(), None)?;
                    exit.is_some_and(|exit| exit.status == 0)
                }
                None => is_listening(self.port),
            };
            self.check_server(Duration::ZERO)?;
            if is_ready {
                return Ok(());
            }
            match sleep(&[], READY_CHECK, self.plan.deadline) {
                Err(error) if error.downcast_ref() == Some(&Halt::TimeUp) => break,
                slept => slept?,
            }
        }
        let waited = limit.min(begun.elapsed().as_secs_f64());
        let what = match self.variant.ready {
            Some(_) => format!("was not ready after {waited:.1} s (ready_timeout)"),
            None => format!("did not listen on localhost:{} within {waited:.1} s", self.port),
        };
        Err(self.server.as_ref().expect("only a server gets ready").failure(&what))
    }
}

fn is_listening(port: u16) -> bool {
    let connects = |ip| TcpStream::connect_timeout(&(ip, port).into(), TIME_TO_REPORT).is_ok();
    [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].into_iter().any(connects)
}

/// With another program on the port, the load would measure the wrong server.
fn claim_port(wanted: u16) -> Result<u16> {
    let begun = Instant::now();
    loop {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)) {
            Ok(listener) => return Ok(listener.local_addr()?.port()),
            Err(why) if begun.elapsed() > PORT_RELEASE => {
                bail!("port {wanted} cannot be used: {why}")
            }
            Err(_) => sleep(&[], READY_CHECK, None)?,
        }
    }
}
