//! From cells and records to processes, with no kernel.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::accumulator::{Accumulator, Closed};
use super::cells::{Cells, GRACE};
use super::counters::{Delta, KINDS};
use super::records::{self, Record};
use super::shared_memory::SharedArray;
use crate::collector::names::Names;
use crate::collector::skeleton::decode;
use crate::collector::skeleton::types::{limit, process_record, record, ring_record};
use crate::snapshot::*;

const PROCESS: u32 = 7;

/// `keys` are each a value and its width in bits, in the order of the counter's declaration.
fn delta(counter: &str, keys: &[(u64, u32)], values: [u64; 3]) -> Delta {
    let kind = KINDS.iter().find(|(name, _)| *name == counter).expect(counter).1;
    let keys = keys.iter().rev().fold(0, |later, (value, bits)| later << bits | value);
    Delta { tag: u64::from(PROCESS) << 32 | keys << limit::KIND_BITS.0 | kind, detail: 0, values }
}

fn accumulator() -> Accumulator {
    Accumulator::new(Names { opcodes: vec!["nop".into()] })
}

fn name(to: &mut Accumulator, exited: bool) {
    let named = process_record { process: PROCESS, pid: 70, exited: exited.into(), ..decode(&[]) };
    to.note_record(Record::Process(&named, "/".into()));
}

fn close(accumulator: &mut Accumulator) -> Closed {
    accumulator.close(Default::default(), None)
}

fn ledger_of(deltas: impl IntoIterator<Item = Delta>) -> Ledger {
    let mut accumulator = accumulator();
    name(&mut accumulator, false);
    deltas.into_iter().for_each(|delta| accumulator.note_delta(delta));
    close(&mut accumulator).processes.remove(0).ledger
}

#[test]
fn counters_of_one_table_fill_one_row() {
    let read = [(libc::SYS_read as u64, 11)];
    let ledger = ledger_of([
        delta("operations", &read, [10, 2, 800]),
        delta("syscall_errors", &read, [5, 5, 4]),
    ]);
    let [row] = &ledger.syscalls[..] else { panic!("one row") };
    assert_eq!(row.name, "read");
    assert_eq!([row.count, row.empty, row.bytes, row.errors, row.would_block], [15, 2, 800, 5, 4]);
}

#[test]
fn a_sleep_across_a_walk_is_one_switch_and_one_wakeup() {
    let keys = |waker, has_switch| [(Reason::Disk as u64, 8), (0, 8), (waker, 8), (has_switch, 1)];
    let ledger = ledger_of([
        delta("still_off_cpu", &keys(limit::NO_WAKER.0.into(), 1), [1, 600, 600]),
        delta("off_cpu", &keys(Waker::Irq as u64, 0), [1, 400, 100]),
    ]);
    let ([switch], [wakeup]) = (&ledger.switches[..], &ledger.wakeups[..]) else { panic!() };
    assert_eq!((switch.reason, switch.count), (Reason::Disk, 1));
    assert_eq!((switch.seconds, switch.iowait_seconds), (Nanos(1000), Nanos(700)));
    assert_eq!((wakeup.by, wakeup.count), (Waker::Irq, 1));
}

#[test]
fn a_histogram_keeps_weights_apart_from_timed_events() {
    let keys = [(5, limit::BUCKET_BITS.0), (Call::Epoll as u64, 8)];
    let ledger = ledger_of([delta("wait_time", &keys, [64, 2, 320])]);
    let mut expected = Histogram::default();
    expected.add_to_bucket(5, 64);
    (expected.timed, expected.seconds) = (2, Nanos(320));
    assert_eq!((ledger.waits[0].call, &ledger.waits[0].time), (Call::Epoll, &expected));
}

#[test]
fn counts_wait_for_their_process_to_be_named() {
    let mut accumulator = accumulator();
    accumulator.note_delta(delta("syscalls", &[(0, 11)], [3, 0, 0]));
    assert!(close(&mut accumulator).processes.is_empty());
    name(&mut accumulator, true);
    let closed = close(&mut accumulator);
    assert_eq!((closed.processes[0].syscalls[0].count, closed.unnamed), (3, 0));
    // Its zombie is walked again.
    name(&mut accumulator, true);
    assert!(close(&mut accumulator).processes.is_empty());
}

#[test]
fn a_process_that_is_never_named_is_lost_once() {
    let mut accumulator = accumulator();
    accumulator.note_delta(delta("syscalls", &[(0, 11)], [3, 0, 0]));
    accumulator.now += Duration::from_secs(60);
    assert_eq!([close(&mut accumulator).unnamed, close(&mut accumulator).unnamed], [1, 0]);
}

#[test]
fn a_ring_is_listed_for_as_long_as_it_is_seen() {
    let mut accumulator = accumulator();
    let ring = ring_record { process: PROCESS, id: 1, sq_entries: 8, ..decode(&[]) };
    let listed = [true, true, false].map(|is_open| {
        name(&mut accumulator, false);
        if is_open {
            accumulator.note_record(Record::Ring(ring));
        }
        close(&mut accumulator).processes[0].rings.first().map(|ring| ring.sq_entries)
    });
    assert_eq!(listed, [Some(8), Some(8), None]);
}

#[test]
fn a_record_cut_between_two_reads_is_left_for_the_next() {
    let mut bytes = [record::RECORD_RENAME.0 as u16, 24].map(u16::to_ne_bytes).concat();
    bytes.resize(24, 0);
    bytes.extend_from_within(..10);
    let mut seen = 0;
    assert_eq!(records::parse(&bytes, &mut |_| seen += 1), 24);
    assert_eq!(seen, 1);
}

#[test]
fn a_cell_gives_each_count_once_even_after_it_is_retired() {
    let words: &[AtomicU64] = Box::leak(Box::new([1, 0, 5, 0, 0].map(AtomicU64::new)));
    let mut cells = Cells::new(
        SharedArray::over(words),
        SharedArray::over(Box::leak(Box::new([AtomicU64::new(1)]))),
    );
    let mut read = || {
        let mut counted = 0;
        let retired = cells.read_deltas(|delta| counted += delta.values[0]);
        (counted, retired)
    };
    assert_eq!([read(), read()], [(5, 0), (0, 1)]);
    // A probe that had already found the cell.
    words[2].fetch_add(2, Relaxed);
    assert_eq!(read(), (2, 1));
    std::thread::sleep(GRACE + Duration::from_millis(1));
    assert_eq!(read(), (0, 0));
    assert!(words.iter().all(|word| word.load(Relaxed) == 0));
}
