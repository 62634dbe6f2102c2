//! Loads the BPF programs and reads their maps into Snapshots. Nothing outside knows BPF.

mod budget;
mod code;
mod drilldown;
mod host_usage;
mod load;
mod names;
mod perf_event;
mod read;
mod sampler;
mod skeleton;
mod system;
mod target;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use libbpf_rs::skel::Skel;
use libbpf_rs::{Link, MapCore, MapFlags, ProgramInput, RingBuffer, RingBufferBuilder};

use crate::args::ProbeArgs;
use crate::snapshot::{Activity, Host, Nanos, Snapshot, Text};
use budget::Windows;
use load::diagnosis;
use load::kernel::Kernel;
use load::probes::{INSPECTOR, Plan};
use names::Names;
use read::accumulator::Accumulator;
use read::barred::Bars;
use read::cells::{self, Cells};
use read::counters::LOSSES;
use read::inflight::InflightTable;
use read::records;
use read::shared_memory::{SharedArray, fresh};
use read::sockets;
use read::statistics::{self, Statistics};
use sampler::Sampler;
use skeleton::{UringtopSkel, decode, types};
use watch::Watcher;

pub use budget::suspend;
pub use code::{Frame, Symbols};
pub use drilldown::{Drill, stacks, trace};
pub use load::kernel::OLDEST_SUPPORTED;
pub use read::threads::pool_name;
pub use target::{Cgroup, Target};
pub use watch::SlowReply;

pub struct Options {
    pub target: Target,
    pub follow_children: bool,
    pub probing: ProbeArgs,
    pub drill: Option<Drill>,
}

pub struct Collector {
    // Dropped in this order: the probes are detached before their maps go.
    windows: Option<Windows>,
    /// Empty under a budget.
    _hot_links: Vec<Link>,
    _rare_links: Vec<Link>,
    sampler: Option<Sampler>,
    find_targets: Link,
    walk_tasks: Link,
    walk_sockets: Option<Link>,
    drilling: drilldown::Drilling,
    pub code: code::Code,

    records: RingBuffer<'static>,
    wakeups: RingBuffer<'static>,
    cells: Cells,
    ring_keys: SharedArray<u64>,
    inflight: InflightTable,
    skeleton: UringtopSkel<'static>,
    accumulator: Rc<RefCell<Accumulator>>,
    watcher: Rc<RefCell<Watcher>>,
    statistics: Statistics,
    plan: Plan,
    targets_can_join: bool,
    missed_births: u64,
    checks_buffers: bool,
    host: Host,
    host_counters: host_usage::Counters,
    unavailable: BTreeMap<Text, Text>,
    lost_before: [u64; LOSSES.len()],
    tick: Duration,
    /// Periods are timed on the monotonic clock from here, so a clock step cannot bend them.
    attached: (Instant, SystemTime),
    sockets_walked: Instant,
    period_start: Instant,
}

impl Collector {
    pub fn attach(options: &Options) -> Result<Self> {
        let kernel = Kernel::inspect()?;
        if let Some(advice) = diagnosis::missing_privilege() {
            bail!(advice);
        }
        // SAFETY: sysconf only reads.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as u32;
        let host =
            Host { kernel: kernel.release.as_str().into(), cpus, features: kernel.features() };
        let mut plan = Plan::new(&kernel, &options.target, &options.probing);
        let anchors = plan.loads(sampler::PROGRAM).then(sampler::anchors::read_meanwhile);
        let skeleton = load::load(&kernel, options, &mut plan, |open| {
            drilldown::configure(open, &kernel, options)
        })?;

        let sampler = anchors.map(|anchors| anchors()).filter(|_| plan.loads(sampler::PROGRAM));
        let sampler = sampler.and_then(|ranges| {
            let started = ranges.and_then(|ranges| Sampler::start(&skeleton, &ranges));
            started.inspect_err(|why| plan.give_up_on(sampler::PROGRAM, why)).ok()
        });

        let accumulator =
            Rc::new(RefCell::new(Accumulator::new(Names { opcodes: kernel.opcodes.clone() })));
        let mut records = RingBufferBuilder::new();
        let receiver = Rc::clone(&accumulator);
        records.add(&skeleton.maps.records, move |bytes| {
            records::parse(bytes, &mut |record| receiver.borrow_mut().note_record(record));
            0
        })?;
        let receiver = Rc::clone(&accumulator);
        records.add(&skeleton.maps.buffer_events, move |bytes| {
            receiver.borrow_mut().note_buffer(&decode(bytes));
            0
        })?;
        let watcher =
            Rc::new(RefCell::new(Watcher::new(Names { opcodes: kernel.opcodes.clone() })));
        let receiver = Rc::clone(&watcher);
        records.add(&skeleton.maps.watch_records, move |bytes| {
            receiver.borrow_mut().note(bytes);
            0
        })?;
        let mut wakeups = RingBufferBuilder::new();
        wakeups.add(&skeleton.maps.wakeups, |_| 0)?;
        let maps = &skeleton.maps;
        // SAFETY: the collector holds them beside the skeleton, and drops them first.
        let (cells, inflight_table, ring_keys) = unsafe {
            let cells = Cells::new(
                SharedArray::of(&maps.bss_cells)?,
                SharedArray::of(&maps.bss_cell_bits)?,
            );
            (cells, SharedArray::of(&maps.bss_in_flight)?, SharedArray::of(&maps.bss_ring_keys)?)
        };
        // SAFETY: returns to the system what parsing the kernel's BTF used.
        unsafe { libc::malloc_trim(0) };
        let budget = options.probing.budget;
        let mut collector = Self {
            statistics: Statistics::new(options.probing.overhead)?,
            _rare_links: load::attach(&skeleton, &plan, false)?,
            _hot_links: if budget.is_some() {
                vec![]
            } else {
                load::attach(&skeleton, &plan, true)?
            },
            windows: None,
            sampler,
            find_targets: skeleton.progs.find_targets.attach()?,
            walk_tasks: skeleton.progs.walk_tasks.attach()?,
            walk_sockets: (plan.loads(sockets::NEEDED_PROBE))
                .then(|| skeleton.progs.walk_sockets.attach())
                .transpose()?,
            drilling: drilldown::Drilling::default(),
            code: code::Code::new(&skeleton)?,

            records: records.build()?,
            wakeups: wakeups.build()?,
            cells,
            ring_keys,
            inflight: InflightTable { table: inflight_table },
            skeleton,
            accumulator,
            watcher,
            unavailable: plan.unavailable(),
            plan,
            targets_can_join: matches!(options.target, Target::Comm(_) | Target::Cgroup(_)),
            missed_births: 0,
            checks_buffers: options.probing.check_buffers,
            host,
            host_counters: host_usage::Counters::now(),
            lost_before: [0; LOSSES.len()],
            tick: system::tick()?,
            attached: (Instant::now(), SystemTime::now()),
            sockets_walked: Instant::now(),
            period_start: Instant::now(),
        };
        let attached_ns = sockets::since_boot_ns()?;
        collector.globals_mut().socket_walk.attached_ns = attached_ns;
        collector.accumulator.borrow_mut().bars = Bars::new(&options.target, attached_ns);
        if let Target::Cgroup(cgroup) = &options.target {
            cgroup.describe(&mut collector.globals_mut().target_cgroup);
        }
        if let Some(percent) = budget {
            collector.windows = Some(Windows::begin(&mut collector, percent, &options.probing)?);
        }
        collector.start_functions(options);
        collector.track_present_targets()?;
        collector.note_blind_spots(&kernel);
        collector.start_drilling(&kernel, options)?;
        Ok(collector)
    }

    /// The process that an id given in `Target::Ids` belongs to, if it was running at the attach.
    pub fn process_of(&self, id: u32) -> Result<Option<u32>> {
        let found = self.skeleton.maps.target_ids.lookup(&id.to_ne_bytes(), MapFlags::ANY)?;
        Ok(found.map(|bytes| decode(&bytes)).filter(|&pid| pid != 0))
    }

    /// Whether any process has matched the target so far.
    pub fn has_matched(&self) -> bool {
        self.tasks_tracked() > 0
    }

    pub fn probes(&self) -> Vec<(&'static str, bool)> {
        self.plan
            .probes
            .iter()
            .map(|planned| (planned.probe.tracepoint, planned.off.is_none()))
            .collect()
    }

    /// The activities that the sampler cannot tell on this kernel.
    pub fn unanchored(&self) -> Vec<Activity> {
        self.sampler.iter().flat_map(|sampler| &sampler.unanchored).copied().collect()
    }

    /// Readable when the kernel's tables are filling and `tidy` should not wait for the interval.
    pub fn pressure(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor lives as long as the ring buffer.
        unsafe { BorrowedFd::borrow_raw(self.wakeups.epoll_fd()) }
    }

    /// Moves counts out of the kernel's tables. Returns how soon another call would free more.
    pub fn tidy(&mut self) -> Result<Option<Duration>> {
        self.accumulator.borrow_mut().now = Instant::now();
        self.wakeups.consume()?;
        self.windows.iter_mut().for_each(Windows::note_overrun);
        if self.targets_can_join || self.has_missed_a_birth()? {
            records::walk(&self.find_targets, |_| {})?;
        }
        let retired =
            self.cells.read_deltas(|delta| self.accumulator.borrow_mut().note_delta(delta));
        self.read_code()?;
        // Last, so that the ring or process behind every count so far is known.
        self.records.consume()?;
        self.digest_watches();
        Ok((retired > 1000).then_some(cells::GRACE))
    }

    /// Since the last call. Without a walk, such a thread would go uncounted for its whole life.
    fn has_missed_a_birth(&mut self) -> Result<bool> {
        let refused = fresh(&self.globals().shared.lost)[types::loss::LOST_THREADS.0 as usize];
        let missed = refused + statistics::skipped_runs(&self.skeleton.progs.on_new_task)?;
        Ok(std::mem::replace(&mut self.missed_births, missed) < missed)
    }

    /// Everything since the last Snapshot, or since the attach.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.read_interval(false)
    }

    /// The same, with the probes stopped first so that all tables end at one event. Otherwise a
    /// table that is read later runs ahead, which only a following Snapshot would make up for.
    pub fn last_snapshot(&mut self) -> Result<Snapshot> {
        // The drill-down still has to find the threads, to close what they have open.
        self.read_interval(fresh(&self.globals().drilled.is_on) == 0)
    }

    fn read_interval(&mut self, stop: bool) -> Result<Snapshot> {
        self.notice_lapse()?;
        let (start, end) = (self.period_start, Instant::now());
        self.period_start = end;
        self.accumulator.borrow_mut().now = end;
        let budget = self.windows.as_mut().map(|windows| windows.close_interval(end - start));
        let (budget, part) = budget.map_or((None, None), |(budget, part)| (Some(budget), part));
        let give_way = self.way_giver();
        budget::own_cpu_time();
        self.walk(&self.walk_tasks)?;
        if stop {
            self.set_stopped(types::stop::STOPPED_FOR_GOOD, true);
        }
        give_way();
        self.walk_sockets(stop)?;
        self.read_rings()?;
        give_way();
        self.inspect_backlog()?;
        let host_counters = host_usage::Counters::now();
        if part.is_some() {
            self.search_disks(&host_counters)?;
        }
        give_way();
        self.tidy()?;
        give_way();
        self.read_surroundings()?;
        if part.is_none() {
            self.count_requests_in_flight()?;
        }
        let gaps = self.sampler.as_mut().map(|sampler| sampler.mend(&self.skeleton));
        let gaps = gaps.transpose()?.unwrap_or_default();
        self.close_functions()?;
        let mut closed = self.accumulator.borrow_mut().close(gaps, part);
        self.accumulator.borrow_mut().bars.close(&mut closed.processes, part.is_some(), stop);
        self.close_watches(&mut closed.processes, part.is_some());
        for process in &mut closed.processes {
            self.unavailable.keys().for_each(|table| process.clear(table));
        }

        give_way();
        self.forget_idle_code()?;
        let skipped_before = self.statistics.skipped_completions();
        let (recursion, overhead) = self.statistics.read(self.skeleton.object(), &self.plan)?;
        let lost_so_far = fresh(&self.globals().shared.lost);
        let lost_before = std::mem::replace(&mut self.lost_before, lost_so_far);
        let lost =
            (0..LOSSES.len()).map(|loss| (LOSSES[loss], lost_so_far[loss] - lost_before[loss]));
        let lost = lost.chain([
            ("recursion", recursion),
            ("processes", closed.unnamed),
            ("samples", gaps.lost),
        ]);
        let wall_start = self.attached.1 + start.duration_since(self.attached.0);
        give_way();
        let mut snapshot = Snapshot {
            start_ns: wall_start
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos() as u64,
            seconds: Nanos((end - start).as_nanos() as u64),
            host: self.host.clone(),
            processes: closed.processes,
            lost: lost.map(|(cause, count)| (cause.into(), count)).collect(),
            unavailable: self.unavailable.clone(),
            overhead,
            budget,
            checked_buffers: self.checks_buffers,
            ..Snapshot::default()
        };
        let before = std::mem::replace(&mut self.host_counters, host_counters);
        snapshot.host_usage = self.host_counters.since(&before, &snapshot.processes);
        if self.checks_buffers && self.statistics.skipped_completions() > skipped_before {
            self.doubt_hazards(&mut snapshot);
        }
        self.windows.iter_mut().for_each(|windows| windows.look_for_unseen(&snapshot.processes));
        part.into_iter().for_each(|part| budget::mark(&mut snapshot, part, closed.lacks_a_ring));
        give_way();
        Ok(snapshot)
    }

    fn read_rings(&self) -> Result<()> {
        let ever = fresh(&self.globals().shared.last_ring) as usize;
        for (_, key) in self.ring_keys.occupied_among(ever) {
            if let Some(ring) =
                self.skeleton.maps.rings.lookup(&key.to_ne_bytes(), MapFlags::ANY)?
            {
                self.accumulator.borrow_mut().note_ring(decode::<types::ring>(&ring).record, true);
            }
        }
        Ok(())
    }

    fn inspect_backlog(&self) -> Result<()> {
        if self.plan.loads(INSPECTOR) {
            self.skeleton.progs.inspect_backlog.test_run(ProgramInput::default())?;
        }
        Ok(())
    }

    /// A request whose end was skipped makes its buffer's next use look like a hazard.
    fn doubt_hazards(&mut self, snapshot: &mut Snapshot) {
        self.globals_mut().shared.buffer_epoch += 1;
        let lost = snapshot.lost.entry("buffers".into()).or_default();
        for process in &mut snapshot.processes {
            *lost += process.hazards.iter().map(|row| row.count).sum::<u64>();
            process.clear("hazards");
        }
    }

    fn track_present_targets(&mut self) -> Result<()> {
        // A child is tracked after its parent, and ids that wrapped around can list it first.
        const MOST_PASSES: usize = 32;
        self.globals_mut().read_mostly.seeding = 1;
        for _ in 0..MOST_PASSES {
            let before = self.tasks_tracked();
            self.walk(&self.find_targets)?;
            if self.tasks_tracked() == before {
                break;
            }
        }
        self.globals_mut().read_mostly.seeding = 0;
        if self.plan.loads("on_submit") && self.has_matched() {
            self.walk(&self.skeleton.progs.find_open_rings.attach()?)?;
            self.walk(&self.skeleton.progs.find_registered_rings.attach()?)?;
        }
        self.inspect_backlog()?;
        self.walk_sockets(true)?;
        // Starts the clocks of the threads that are asleep.
        self.walk(&self.walk_tasks)
    }

    fn note_blind_spots(&mut self, kernel: &Kernel) {
        self.begin_outside_work();
        if fresh(&self.globals().read_mostly.sees_interrupts) == 0 {
            let why =
                "this kernel's interrupt context cannot be read (it needs CONFIG_FAIR_GROUP_SCHED)";
            self.unavailable.entry("wakeups".into()).or_insert(why.into());
            self.unavailable.entry("outside".into()).or_insert(why.into());
        }
        if !kernel.has_runqueue_time || !kernel.has_runqueue_clock {
            let why = "this kernel lacks CONFIG_SCHED_INFO or CONFIG_FAIR_GROUP_SCHED";
            self.unavailable.insert("switches.iowait_seconds".into(), why.into());
            self.unavailable.entry("delays".into()).or_insert(why.into());
        }
        if !kernel.has_cpu_quotas {
            let why = "this kernel lacks CONFIG_CFS_BANDWIDTH";
            self.unavailable.insert("throttling".into(), why.into());
        }
        if !kernel.has_runqueue_time {
            for column in [
                "cpu.runqueue_seconds",
                "pools.runqueue_seconds",
                "threads.runqueue_seconds",
                "waits.blocking",
            ] {
                self.unavailable
                    .insert(column.into(), "this kernel lacks CONFIG_SCHED_INFO".into());
            }
        }
    }

    fn count_requests_in_flight(&self) -> Result<()> {
        let globals = self.globals();
        let jiffies = fresh(&globals.shared.jiffies) as u32;
        let spilled = (fresh(&globals.read_mostly.any_spilled) != 0)
            .then_some(&self.skeleton.maps.spilled_requests);
        let mut accumulator = self.accumulator.borrow_mut();
        self.inflight.visit(spilled, |inflight| {
            // Negative for a request submitted since the walk read the clock.
            let ticks = (jiffies.wrapping_sub(inflight.submitted_jiffies) as i32).max(0);
            let age = Nanos(ticks as u64 * self.tick.as_nanos() as u64);
            accumulator.note_inflight(inflight, age, || {
                read::inflight::ask_kernel(&self.skeleton.progs.path_of_pending, inflight)
            })
        })
    }

    fn walk(&self, iterator: &Link) -> Result<()> {
        records::walk(iterator, |record| self.accumulator.borrow_mut().note_record(record))
    }

    fn set_stopped(&mut self, why: types::stop, is_stopped: bool) {
        let stopped = &mut self.globals_mut().read_mostly.stopped;
        let flags = if is_stopped { *stopped | why.0 as u8 } else { *stopped & !why.0 as u8 };
        // SAFETY: a reference is valid to write. The probes must see it now, not at a later store.
        unsafe { std::ptr::write_volatile(stopped, flags) };
    }

    fn tasks_tracked(&self) -> u32 {
        fresh(&self.globals().shared.tasks_tracked)
    }

    fn globals(&self) -> &types::bss {
        self.skeleton.maps.bss_data.as_deref().expect("the BPF object has global variables")
    }

    fn globals_mut(&mut self) -> &mut types::bss {
        self.skeleton.maps.bss_data.as_deref_mut().expect("the BPF object has global variables")
    }
}
