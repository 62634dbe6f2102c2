//! Configures, loads and attaches the BPF object.

pub mod diagnosis;
pub mod kernel;
pub mod probes;

use std::mem::MaybeUninit;

use anyhow::{Context, Result, bail};
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{Link, MapCore, MapFlags, OpenMapMut, OpenObject, ProgramMut};

use super::Options;
use super::names::{syscalls, uring};
use super::perf_event::online_cpus;
use super::read::sockets;
use super::sampler;
use super::skeleton::{OpenUringtopSkel, UringtopSkel, UringtopSkelBuilder, types};
use super::system::{page_size, tick};
use super::target::Target;
use kernel::Kernel;
use probes::{INSPECTOR, Plan};

/// Per opcode and CPU, and per thread for waits. Sampling starts at twice this rate.
const TIMED_PER_SECOND: f64 = 20_000.0;

/// The verifier allows no larger offset.
const LARGEST_TABLE_BYTES: u32 = 1 << 29;

/// Loads what `plan` lists, dropping from it any optional probe that the kernel rejects.
pub fn load(
    kernel: &Kernel,
    options: &Options,
    plan: &mut Plan,
    configure_more: impl Fn(&mut OpenUringtopSkel) -> Result<()>,
) -> Result<UringtopSkel<'static>> {
    diagnosis::capture_libbpf_messages();
    if let Some(why) = plan.missing_essential() {
        bail!("{why}; use a kernel built with CONFIG_BPF_EVENTS=y and CONFIG_CGROUPS=y");
    }
    loop {
        // The skeleton borrows a pointer's worth of storage for as long as it lives.
        let storage: &mut MaybeUninit<OpenObject> = Box::leak(Box::new(MaybeUninit::uninit()));
        let mut open = UringtopSkelBuilder::default().open(storage)?;
        select_programs(&mut open, plan)?;
        configure(&mut open, kernel, options, plan)?;
        open.progs.cross_edge.set_autoload(options.probing.budget.is_some());
        open.progs.inspect_disk_queue.set_autoload(options.probing.budget.is_some());
        open.progs.inspect_backlog.set_autoload(plan.loads(INSPECTOR));
        open.progs.walk_sockets.set_autoload(plan.loads(sockets::NEEDED_PROBE));
        sampler::configure(&mut open, plan.loads(sampler::PROGRAM))?;
        configure_more(&mut open)?;
        let error = match open.load() {
            Ok(skeleton) => return name_targets(skeleton, &options.target),
            Err(error) => error,
        };
        if let Some(cause) = diagnosis::system_refusal(&error) {
            bail!(cause);
        }
        let rejection = diagnosis::rejection(&error);
        if !plan.give_up_on_rejected(&rejection) {
            bail!(rejection);
        }
    }
}

/// The hot probes' programs or the others', with their tracepoints, in the order of attachment.
pub fn programs<'a>(
    skeleton: &'a UringtopSkel,
    plan: &'a Plan,
    hot: bool,
) -> impl Iterator<Item = (&'static str, ProgramMut<'a>)> {
    let chosen = plan.loaded().filter(move |probe| probe.is_hot() == hot && probe.has_tracepoint());
    chosen.filter_map(|probe| {
        let program = skeleton.object().progs_mut().find(|program| program.name() == probe.program);
        Some((probe.tracepoint, program?))
    })
}

pub fn attach(skeleton: &UringtopSkel, plan: &Plan, hot: bool) -> Result<Vec<Link>> {
    let links = programs(skeleton, plan, hot).map(|(tracepoint, program)| {
        program.attach().with_context(|| format!("cannot attach to {tracepoint}"))
    });
    links.collect()
}

fn select_programs(open: &mut OpenUringtopSkel, plan: &Plan) -> Result<()> {
    for mut program in open.open_object_mut().progs_mut() {
        let Some(default) =
            program.section().to_str().and_then(|name| name.strip_prefix("tp_btf/"))
        else {
            let is_about_rings = program.name().as_encoded_bytes().ends_with(b"_rings");
            program.set_autoload(!is_about_rings || plan.loads("on_submit"));
            continue;
        };
        let probe = plan.loaded().find(|probe| program.name() == probe.program);
        program.set_autoload(probe.is_some());
        if let Some(probe) = probe.filter(|probe| probe.tracepoint != default) {
            program.set_attach_target(0, Some(probe.tracepoint.into()))?;
        }
    }
    Ok(())
}

fn configure(
    open: &mut OpenUringtopSkel,
    kernel: &Kernel,
    options: &Options,
    plan: &Plan,
) -> Result<()> {
    let cpus = online_cpus().last().map_or(1, |&highest| highest as u32 + 1);
    let scale = |entries: u32| {
        let scaled = f64::from(entries) * options.probing.capacity.unwrap_or(1.0);
        (scaled as u32).max(16).next_power_of_two()
    };
    // A few CPUs share a fixed budget; with many, each still gets enough for what it can run.
    let (budget, least, thread_slots) = match options.target {
        Target::Host => (1 << 18, 1 << 13, 1 << 14),
        _ => (1 << 17, 1 << 11, 1 << 11),
    };
    let cell_bytes = size_of::<types::cell>() as u32;
    let fitting =
        |cells: u32, cpus: u32| scale(cells).min(LARGEST_TABLE_BYTES / cell_bytes / cpus).ilog2();
    // A virtual machine may allow for hundreds of CPUs that it never gets. They take no part of the
    // budget. Where there are any, each kind of CPU may fill half of the largest table.
    let spare_cpus = (libbpf_rs::num_possible_cpus()? as u32).saturating_sub(cpus);
    let kinds = if spare_cpus > 0 { 2 } else { 1 };
    let cell_bits = fitting((budget / cpus.next_power_of_two()).max(least), cpus * kinds);
    let spare_cell_bits = fitting(least, spare_cpus.max(1) * kinds);
    let cells = (cpus << cell_bits) + (spare_cpus << spare_cell_bits);
    let maps = &mut open.maps;
    maps.bss_cells.set_value_size(cells * cell_bytes)?;
    let cell_words = cells.div_ceil(u64::BITS);
    maps.bss_cell_bits.set_value_size(cell_words * size_of::<u64>() as u32)?;
    let inflight_slots = scale((cpus * 512).max(1 << 15));
    let inflight_bits = size_table::<types::inflight>(&mut maps.bss_in_flight, inflight_slots)?;
    let thread_slot_bits =
        size_table::<types::thread>(&mut maps.bss_task_slots, scale(thread_slots))?;
    let possible_cpus = libbpf_rs::num_possible_cpus()? as u32;
    maps.bss_cpu_costs.set_value_size(possible_cpus * size_of::<types::cpu_cost>() as u32)?;
    maps.spilled_requests.set_max_entries(scale(1 << 18))?;
    maps.multishots.set_max_entries(scale(1 << 17))?;
    maps.connections.set_max_entries(scale(1 << 17))?;
    maps.rings.set_max_entries(scale(1 << 15))?;
    // With half of the slots free, a ring nearly always finds one.
    let ring_slot_bits = size_table::<u64>(&mut maps.bss_ring_keys, scale(1 << 16))?;
    // Emptying it reads every bucket, and it takes two entries for each process that serves.
    let holdings = if matches!(options.target, Target::Host) { 1 << 16 } else { 1 << 13 };
    maps.holdings.set_max_entries(scale(holdings))?;
    maps.records.set_max_entries(scale(1 << 20).max(page_size()))?;
    let buffer_events = if options.probing.check_buffers { scale(1 << 23) } else { 0 };
    maps.buffer_events.set_max_entries(buffer_events.max(page_size()))?;
    let watch_bytes = scale(cpus.min(64) * super::watch::BUFFER_BYTES_PER_CPU);
    maps.watch_records.set_max_entries(watch_bytes.clamp(1 << 18, 1 << 26))?;
    maps.wakeups.set_max_entries(page_size())?;
    if let Target::Ids(ids) = &options.target {
        maps.target_ids.set_max_entries(ids.len() as u32)?;
    }

    let fixed =
        &mut maps.rodata_data.as_deref_mut().context("the BPF object has no options")?.options;
    (fixed.cells, fixed.online_cells) = (cells, cpus << cell_bits);
    (fixed.cell_shift, fixed.spare_cell_shift) = (32 - cell_bits, 32 - spare_cell_bits);
    (fixed.cell_words, fixed.last_ring_slot) = (cell_words, (1 << ring_slot_bits) - 1);
    fixed.last_inflight_slot = (1 << inflight_bits) - 1;
    fixed.thread_slot_shift = 64 - thread_slot_bits;
    fixed.tick_ns = tick()?.as_nanos() as u64;
    if !options.probing.time_all {
        fixed.timed_per_tick = (TIMED_PER_SECOND * tick()?.as_secs_f64()).ceil() as u32;
    }
    fixed.page_shift = page_size().ilog2();
    fixed.track_switches = plan.loads("on_switch").into();
    fixed.track_syscalls = (plan.loads("on_syscall") && plan.loads("on_return")).into();
    fixed.track_rings = plan.loads("on_submit").into();
    (fixed.has_budget, fixed.cpus) = (options.probing.budget.is_some().into(), possible_cpus);
    fixed.track_delays = (plan.loads(INSPECTOR) && plan.loads("on_socket_read")).into();
    fixed.check_buffers = options.probing.check_buffers.into();
    fixed.drilling = options.drill.is_some().into();
    fixed.rings_are_restricted = (super::system::io_uring_restriction() != 0).into();
    fixed.watch_threads = plan.loads(sampler::PROGRAM).into();
    fixed.follow_children = options.follow_children.into();
    describe_target(fixed, &options.target);
    describe_kernel(fixed, kernel);
    Ok(())
}

/// Makes room for a power of two of slots, and returns that power.
fn size_table<T>(table: &mut OpenMapMut, slots_wanted: u32) -> Result<u32> {
    let slot = size_of::<T>() as u32;
    let bits = slots_wanted.min(LARGEST_TABLE_BYTES / slot).ilog2();
    table.set_value_size(slot << bits)?;
    Ok(bits)
}

fn describe_target(fixed: &mut types::options, target: &Target) {
    let kind = match target {
        Target::Nothing => types::target::TARGET_NOTHING,
        Target::Host => types::target::TARGET_HOST,
        Target::Ids(_) => types::target::TARGET_PIDS,
        Target::Command => types::target::TARGET_COMMAND,
        Target::Comm(name) => {
            fixed.comm = *name;
            types::target::TARGET_COMM
        }
        Target::Cgroup(cgroup) => {
            fixed.cgroup_hierarchy = cgroup.hierarchy;
            types::target::TARGET_CGROUP
        }
    };
    fixed.target = kind.0;
}

fn describe_kernel(fixed: &mut types::options, kernel: &Kernel) {
    fixed.multishot_flags = kernel.multishot_flags;
    fixed.skip_failed_flag = kernel.skip_failed_flag;
    fixed.polled_flag = kernel.polled_flag;
    fixed.draining_flag = kernel.draining_flag;
    fixed.compat_flag = kernel.compat_flag;
    fixed.hardirq_mask = kernel.hardirq_mask;
    (fixed.runqueue_to_preempt_count, fixed.runqueue_to_current_task) =
        kernel.per_cpu_distances.unwrap_or_default();
    fixed.can_cast = kernel.can_cast.into();
    // Nested lookups were fixed in the release that added the cast.
    fixed.storage_can_be_busy = (!kernel.can_cast).into();
    for (traits, op) in fixed.op_traits.iter_mut().zip(&kernel.opcodes) {
        *traits = uring::traits_of(op);
    }
    for slot in 0..fixed.syscall_kinds.len() {
        let (kind, reason) = syscalls::behaviour(slot);
        (fixed.syscall_kinds[slot], fixed.syscall_reasons[slot]) = (kind.0 as u8, reason as u8);
    }
}

fn name_targets(skeleton: UringtopSkel<'static>, target: &Target) -> Result<UringtopSkel<'static>> {
    if let Target::Ids(ids) = target {
        for id in ids {
            skeleton.maps.target_ids.update(&id.to_ne_bytes(), &[0; 4], MapFlags::ANY)?;
        }
    }
    Ok(skeleton)
}
