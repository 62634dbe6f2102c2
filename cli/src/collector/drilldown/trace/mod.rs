//! Reads a timeline's spans out of the kernel.

mod span;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use libbpf_rs::{RingBuffer, RingBufferBuilder};

use crate::args::UsageError;
use crate::collector::Collector;
use crate::collector::load::kernel::Kernel;
use crate::collector::names::{keep, nth, syscalls, uring};
use crate::collector::read::inflight::path_so_far;
use crate::collector::read::shared_memory::fresh;
use crate::collector::skeleton::types::{self, drill_mode, limit, span_flag, span_kind};
use crate::collector::skeleton::{OpenUringtopSkel, UringtopSkel, decode};
use crate::collector::system::{monotonic_ns, page_size};
use crate::snapshot::{Path, PuntReason, Reason, Role, Text, Waker};

pub use span::*;

/// Over a second of spans at 200,000 requests a second.
const BUFFER_BYTES: u32 = 32 << 20;
const THREADS: u32 = 1 << 15;
const SYSCALL_SLOTS: usize = limit::SYSCALL_SLOTS.0 as usize;
/// Read at a time, so that a flood cannot keep the caller from its signals.
const BATCH: usize = 8192;

/// Which requests and syscalls the kernel sends. Thread states are always sent.
#[derive(Clone, Default)]
pub struct Filter {
    /// Opcode or syscall names; empty for all.
    pub names: Vec<String>,
    pub shortest: Duration,
}

pub(super) fn configure(
    open: &mut OpenUringtopSkel,
    kernel: &Kernel,
    filter: &Filter,
    scale: impl Fn(u32) -> u32,
) -> Result<types::drill_options> {
    let bytes = scale(BUFFER_BYTES).clamp(page_size(), 1 << 30).next_power_of_two();
    open.maps.spans.set_max_entries(bytes)?;
    open.maps.tracks.set_max_entries(scale(THREADS))?;
    let all = filter.names.is_empty().into();
    let mut fixed = types::drill_options {
        mode: drill_mode::DRILL_TRACE.0,
        shortest_ns: filter.shortest.as_nanos() as u64,
        causes: 0,
        by_thread: 0,
        most_looks: 0,
        keeps_op: [all; 256],
        keeps_syscall: [all; SYSCALL_SLOTS],
    };
    for name in &filter.names {
        let ops = fixed.keeps_op.iter_mut().zip(&kernel.opcodes).filter(|(_, op)| *op == name);
        let calls = fixed.keeps_syscall.iter_mut().enumerate();
        let calls = calls.filter(|&(slot, _)| syscalls::name(slot) == name.as_str());
        let kept = ops.map(|(kept, _)| kept).chain(calls.map(|(_, kept)| kept));
        if kept.map(|kept| *kept = 1).count() == 0 {
            bail!(UsageError(format!(
                "--op `{}` is neither a syscall nor one of this kernel's io_uring ops: {}",
                Text::from(name.as_str()),
                kernel.opcodes.join(", ")
            )));
        }
    }
    Ok(fixed)
}

pub(super) struct Spans {
    buffer: RingBuffer<'static>,
    /// The records of one batch, each padded to the size of the largest.
    batch: Rc<RefCell<Vec<Record>>>,
    syscalls: Vec<&'static str>,
    shortest_ns: u64,
    began_ns: u64,
}

type Record = [u8; size_of::<types::wait_span>()];

impl Spans {
    pub fn new(skeleton: &UringtopSkel, filter: &Filter) -> Result<Self> {
        let batch = Rc::new(RefCell::new(Vec::new()));
        let (mut builder, filling) = (RingBufferBuilder::new(), Rc::clone(&batch));
        builder.add(&skeleton.maps.spans, move |bytes| {
            filling.borrow_mut().push(decode(bytes));
            0
        })?;
        Ok(Self {
            buffer: builder.build()?,
            batch,
            syscalls: (0..SYSCALL_SLOTS).map(|slot| keep(&syscalls::name(slot))).collect(),
            shortest_ns: filter.shortest.as_nanos() as u64,
            began_ns: monotonic_ns()?,
        })
    }
}

impl Collector {
    pub fn trace_began_ns(&self) -> Result<u64> {
        Ok(self.spans()?.began_ns)
    }

    /// Passes on a batch of spans, roughly in order of their ends. True if more are waiting.
    pub fn read_spans(&self, take: &mut impl FnMut(Span)) -> Result<bool> {
        let spans = self.spans()?;
        let count = spans.buffer.consume_raw_n(BATCH);
        if count < 0 {
            bail!("cannot read the trace: {}", std::io::Error::from_raw_os_error(-count));
        }
        for record in spans.batch.borrow_mut().drain(..) {
            let span = parse(&record, &self.drilling.opcodes, &spans.syscalls);
            // What began as the trace was being stopped is not part of it.
            if span.start_ns <= span.end_ns {
                take(span);
            }
        }
        Ok(count as usize == BATCH)
    }

    /// Stops the trace, and passes on the rest of it and all that is unfinished. Returns its end.
    pub fn finish_trace(&mut self, take: &mut impl FnMut(Span)) -> Result<u64> {
        // Makes room for the unfinished spans. The bound is for a target that outruns us.
        for _ in 0..4 {
            self.read_spans(take)?;
        }
        let end_ns = self.stop_drilling()?;
        let mut pending = Vec::new();
        let spilled = (fresh(&self.globals().read_mostly.any_spilled) != 0)
            .then_some(&self.skeleton.maps.spilled_requests);
        let latest = end_ns.saturating_sub(self.spans()?.shortest_ns);
        self.inflight.visit(spilled, |inflight| {
            if (1..=latest).contains(&inflight.submitted_ns) {
                pending.push(*inflight);
            }
            true
        })?;
        // A probe that was running at the stop must not reach past the unfinished slice around it.
        let mut take_until_end = |span: Span| match span.what {
            What::Request(_) => take(span),
            _ if span.start_ns <= end_ns => take(Span { end_ns: span.end_ns.min(end_ns), ..span }),
            _ => {}
        };
        while self.read_spans(&mut take_until_end)? {}
        for inflight in &pending {
            let what = What::Request(pending_request(inflight, &self.drilling.opcodes));
            take(Span { start_ns: inflight.submitted_ns, end_ns, unfinished: true, what });
        }
        Ok(end_ns)
    }

    pub fn dropped_spans(&self) -> Dropped {
        let state = self.drilled();
        let of = |kind: span_kind| state.dropped[kind.0 as usize];
        Dropped {
            requests: of(span_kind::SPAN_REQUEST),
            syscalls: of(span_kind::SPAN_SYSCALL),
            thread_states: of(span_kind::SPAN_RUN) + of(span_kind::SPAN_WAIT) + state.untracked,
        }
    }

    fn spans(&self) -> Result<&Spans> {
        self.drilling.spans.as_ref().context("the collector was not attached for a trace")
    }
}

fn parse(record: &Record, ops: &[&'static str], syscalls: &[&'static str]) -> Span {
    let head: types::span = decode(record);
    let has = |flag: span_flag| head.flags & flag.0 != 0;
    let what = match span_kind(head.kind) {
        span_kind::SPAN_REQUEST => {
            let raw: types::request_span = decode(record);
            What::Request(Request {
                process_comm: if raw.process_comm[0] == 0 { [0; 16] } else { raw.process_comm },
                op: nth(ops, raw.op as usize),
                path: nth(Path::ALL, raw.path as usize),
                ring: raw.ring,
                result: Some(raw.result),
                more: has(span_flag::SPAN_MORE),
                start_unseen: has(span_flag::SPAN_START_UNSEEN),
                ..noted(&raw.notes, has(span_flag::SPAN_PUNTED), has(span_flag::SPAN_POLLED))
            })
        }
        span_kind::SPAN_SYSCALL => {
            let raw: types::syscall_span = decode(record);
            What::Syscall(Syscall {
                thread: thread(&raw.thread),
                name: nth(syscalls, raw.slot as usize),
                result: (!has(span_flag::SPAN_NO_RESULT)).then_some(raw.result),
            })
        }
        span_kind::SPAN_RUN => What::Run(thread(&decode::<types::run_span>(record).thread)),
        _ => {
            let raw: types::wait_span = decode(record);
            let by = Waker::ALL
                .get(raw.by as usize)
                .filter(|_| (1..=head.end_ns).contains(&raw.woken_ns));
            What::Wait(Wait {
                thread: thread(&raw.thread),
                reason: nth(Reason::ALL, raw.reason.into()),
                wakeup: by.map(|&by| Wakeup {
                    at_ns: raw.woken_ns,
                    by,
                    thread: thread(&raw.waker),
                }),
                end_estimated: has(span_flag::SPAN_END_ESTIMATED),
                request: has(span_flag::SPAN_FOR_REQUEST)
                    .then(|| (nth(ops, raw.op.into()), raw.user_data)),
            })
        }
    };
    let unfinished = has(span_flag::SPAN_UNFINISHED);
    Span { start_ns: head.start_ns, end_ns: head.end_ns, unfinished, what }
}

fn thread(info: &types::task_info) -> Thread {
    Thread {
        pid: info.pid,
        tid: info.tid,
        role: Role::ALL.get(info.role as usize).copied(),
        cpu: info.cpu as u16,
        comm: info.comm,
        process_comm: info.process_comm,
    }
}

fn noted(notes: &types::request_notes, punted: bool, polled: bool) -> Request {
    Request {
        pid: notes.pid,
        tid: notes.tid,
        user_data: notes.user_data,
        punt: punted.then(|| (nth(PuntReason::ALL, notes.punt as usize & 3), notes.punt >> 2)),
        polled_us: polled.then_some(notes.polled_us),
        ..Request::default()
    }
}

fn pending_request(inflight: &types::inflight, ops: &[&'static str]) -> Request {
    let notes = decode(inflight.spare.map(u64::to_ne_bytes).as_flattened());
    let op = nth(ops, inflight.op.into());
    Request {
        op,
        path: path_so_far(inflight, uring::traits_of(op), || Path::Other),
        ring: inflight.ring,
        ..noted(&notes, inflight.punted != 0, inflight.polled != 0)
    }
}
