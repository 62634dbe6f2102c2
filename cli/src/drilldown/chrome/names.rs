//! Names each process and track when it first appears, and again if it is renamed.

use rustc_hash::FxHashMap;

use super::json::{Event, Track};
use crate::collector::trace::{Comm, Thread, Wakeup};
use crate::snapshot::{Role, Text, Waker};

/// Above every real id.
const INTERRUPTS: u32 = 5_000_000;
const OUTSIDE: u32 = 6_000_000;
pub const URINGTOP: Track = Track { pid: 7_000_000, tid: 7_000_000 };
/// Past this many the memory starts afresh, and names are merely written again.
const REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub struct Names {
    processes: FxHashMap<u32, Comm>,
    threads: FxHashMap<Track, (Comm, Option<Role>)>,
}

impl Names {
    pub fn process(&mut self, out: &mut Vec<u8>, pid: u32, comm: &Comm) {
        if comm[0] != 0 && is_news(&mut self.processes, pid, *comm) {
            name(out, "process_name", Track { pid, tid: pid }, &Text::from_c_bytes(comm));
        }
    }

    pub fn thread(&mut self, out: &mut Vec<u8>, thread: &Thread) -> Track {
        let track = Track { pid: thread.pid, tid: thread.tid };
        if is_news(&mut self.threads, track, (thread.comm, thread.role)) {
            let role = thread.role.map_or("kthread", Role::as_str);
            name(
                out,
                "thread_name",
                track,
                &format!("{} ({role})", Text::from_c_bytes(&thread.comm)),
            );
            self.process(out, thread.pid, &thread.process_comm);
        }
        track
    }

    /// Interrupts have two tracks for each CPU. Threads that we have no id for share one.
    pub fn waker(&mut self, out: &mut Vec<u8>, wakeup: &Wakeup) -> Track {
        let cpu = u32::from(wakeup.thread.cpu);
        let (pid, index, process) = match wakeup.by {
            Waker::Irq => (INTERRUPTS, 2 * cpu, "interrupts"),
            Waker::Softirq => (INTERRUPTS, 2 * cpu + 1, "interrupts"),
            _ if wakeup.thread.pid == 0 => (OUTSIDE, cpu, "outside this PID namespace"),
            _ => return self.thread(out, &wakeup.thread),
        };
        let track = Track { pid, tid: pid + 1 + index };
        if is_news(&mut self.threads, track, Default::default()) {
            let kind = if pid == INTERRUPTS { wakeup.by.as_str() } else { "threads" };
            name(out, "thread_name", track, &format!("{kind} on CPU {cpu}"));
            name(out, "process_name", track, process);
        }
        track
    }
}

fn is_news<K: Eq + std::hash::Hash, V: Copy + PartialEq>(
    known: &mut FxHashMap<K, V>,
    key: K,
    value: V,
) -> bool {
    if known.len() >= REMEMBERED {
        known.clear();
    }
    known.insert(key, value) != Some(value)
}

fn name(out: &mut Vec<u8>, kind: &str, track: Track, name: &str) {
    Event::new(out, "M", "__metadata", &[kind], track).arg("name", name);
}
