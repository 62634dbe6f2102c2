//! Turns what a counter cell gained into rows of the ledger.

use super::cells::Gain;
use super::skeleton::types::{counter, file_kind, limit, wait_flag};
use super::syscall_table;
use crate::snapshot::*;

/// io_uring's opcode names, by number.
pub struct Opcodes(pub Vec<String>);

impl Opcodes {
    pub fn name(&self, op: usize) -> Text {
        match self.0.get(op) {
            Some(name) => name.as_str().into(),
            None if op == limit::UNKNOWN_OP.0 as usize => "unknown".into(),
            None => format!("op_{op}").into(),
        }
    }
}

/// The key with this number in `bpf/ledger.h`.
pub fn nth<K: Copy + Default>(all: &[K], number: usize) -> K {
    all.get(number).copied().unwrap_or_default()
}

pub fn enter(ledger: &mut Ledger, gain: &Gain, opcodes: &Opcodes) {
    let ([a, b, c], [first, second, third]) = (gain.keys, gain.values);
    let (role, call, path) = (nth(Role::ALL, a), nth(Call::ALL, a), nth(Path::ALL, b));
    let op = || opcodes.name(a);
    let histogram = || {
        let mut histogram = Histogram::default();
        histogram.add_to_bucket(c, first);
        (histogram.timed, histogram.seconds) = (second, Nanos(third));
        histogram
    };
    match gain.kind {
        // User and system time are in ticks until the interval is closed.
        counter::COUNTER_CPU_TIME => {
            let [seconds, user_seconds, system_seconds] = gain.values.map(Nanos);
            ledger.cpu.add(Cpu { role, seconds, user_seconds, system_seconds, ..Cpu::default() });
        }
        counter::COUNTER_SCHEDULING => {
            let (runqueue_seconds, migrations, threads_started) = (Nanos(first), second, third);
            ledger.cpu.add(Cpu {
                role,
                runqueue_seconds,
                migrations,
                threads_started,
                ..Cpu::default()
            });
        }
        counter::COUNTER_FAULTS => ledger.faults.add(Faults { role, minor: first, major: second }),
        counter::COUNTER_OFF_CPU | counter::COUNTER_STILL_OFF | counter::COUNTER_EXITING => {
            enter_time_off_cpu(ledger, gain)
        }
        counter::COUNTER_SYSCALLS | counter::COUNTER_SYSCALL_ERRORS => {
            ledger.syscalls.add(Syscalls {
                name: syscall_table::name(a),
                count: first,
                errors: second,
            });
        }
        counter::COUNTER_REFUSALS => {
            ledger.refusals.add(Refusals { errno: errno_name(c), count: first })
        }
        counter::COUNTER_WAITS => {
            let calls_if = |flag: wait_flag| if b as u32 & flag.0 == 0 { 0 } else { first };
            ledger.waits.add(Waits {
                call,
                calls: first,
                submitting: calls_if(wait_flag::WAIT_SUBMITTING),
                waiting: calls_if(wait_flag::WAIT_WAITING),
                empty: calls_if(wait_flag::WAIT_EMPTY),
                submitted: second,
                events: third,
                ..Waits::default()
            });
        }
        counter::COUNTER_WAIT_TIME => {
            ledger.waits.add(Waits { call, time: histogram(), ..Waits::default() })
        }
        counter::COUNTER_STALLS => {
            ledger.waits.add(Waits { call, stalls: histogram(), ..Waits::default() })
        }
        counter::COUNTER_REQUESTS if first > 0 => {
            ledger.requests.add(Requests { op: op(), count: first })
        }
        counter::COUNTER_COMPLETIONS | counter::COUNTER_OVERFLOWS => {
            let (count, errors, bytes) = (first, second, third);
            ledger.completions.add(Completions {
                op: op(),
                path,
                count,
                errors,
                bytes,
                ..Completions::default()
            });
        }
        counter::COUNTER_LATENCY => {
            ledger.completions.add(Completions {
                op: op(),
                path,
                latency: histogram(),
                ..Completions::default()
            });
        }
        counter::COUNTER_ERRORS => {
            ledger.errors.add(Errors { op: op(), errno: errno_name(c), count: first })
        }
        counter::COUNTER_PUNTS => {
            let (reason, target) =
                (nth(PuntReason::ALL, b), file_name(file_kind(c as u32), gain.detail));
            ledger.punts.add(Punts { op: op(), reason, target, count: first });
        }
        counter::COUNTER_DISK => {
            ledger.disk.add(Disk { how: nth(DiskCompletion::ALL, a), count: first })
        }
        counter::COUNTER_SPIN => {
            ledger.polling.add(Polling { role, spin_seconds: Nanos(first), ..Polling::default() })
        }
        _ => {}
    }
}

fn enter_time_off_cpu(ledger: &mut Ledger, gain: &Gain) {
    let ([reason, role, waker_and_iowait], [returns, nanos, count]) = (gain.keys, gain.values);
    let (reason, role, seconds) = (nth(Reason::ALL, reason), nth(Role::ALL, role), Nanos(nanos));
    if let Some(&by) = Waker::ALL.get(waker_and_iowait >> 1).filter(|_| returns > 0) {
        ledger.wakeups.add(Wakeups { role, by, count: returns });
    }
    if nanos == 0 && count == 0 {
        return;
    }
    let iowait_seconds = if waker_and_iowait & 1 == 1 { seconds } else { Nanos(0) };
    ledger.switches.add(Switches { role, reason, count, seconds, iowait_seconds });
    if reason == Reason::HybridSleep && nanos > 0 {
        ledger.polling.add(Polling { role, sleep_seconds: seconds, ..Polling::default() });
    }
}

fn errno_name(errno: usize) -> Text {
    syscalls::Errno::new(errno as i32)
        .name()
        .map_or_else(|| format!("errno_{errno}").into(), Text::from)
}

fn file_name(kind: file_kind, filesystem: u64) -> Text {
    match kind {
        file_kind::FILE_ON_FILESYSTEM => Text::from_c_bytes(&filesystem.to_ne_bytes()),
        file_kind::FILE_SOCKET => "socket".into(),
        file_kind::FILE_PIPE => "pipe".into(),
        file_kind::FILE_BLOCK => "block".into(),
        file_kind::FILE_CHAR => "char".into(),
        file_kind::FILE_ANON => "anon".into(),
        _ => "none".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_same_order<K: ToString>(name: &str, prefix: &str, keys: &[K]) {
        let header = include_str!("../../../bpf/ledger.h");
        let body =
            header.split(&format!("enum {name} {{")).nth(1).unwrap().split('}').next().unwrap();
        let in_c: Vec<_> =
            body.split(',').filter_map(|value| value.trim().strip_prefix(prefix)).collect();
        let in_rust: Vec<_> = keys.iter().map(|key| key.to_string().to_uppercase()).collect();
        assert_eq!(in_c, in_rust);
    }

    #[test]
    fn keys_are_numbered_as_in_the_bpf_header() {
        assert_same_order("role", "ROLE_", Role::ALL);
        assert_same_order("reason", "REASON_", Reason::ALL);
        assert_same_order("waker", "WAKER_", Waker::ALL);
        assert_same_order("call", "CALL_", Call::ALL);
        assert_same_order("request_path", "PATH_", Path::ALL);
        assert_same_order("punt", "PUNT_", PuntReason::ALL);
        assert_same_order("disk", "DISK_", DiskCompletion::ALL);
        assert_eq!(limit::LAST_BUCKET.0 as usize, BUCKETS - 1);
    }
}
