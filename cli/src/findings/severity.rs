//! How much a cause matters. That depends on its evidence alone, and never on whose it is.

use super::cause::Cause::{self, *};
use super::cause::Faulting;
use super::subject::Period;
use super::thresholds::*;
use crate::measures::share;
use crate::snapshot::Severity::{self, Critical, Info, Warn};
use crate::snapshot::{HazardKind, Model};

pub fn of(cause: &Cause, period: Period) -> Severity {
    let warn_if = |serious| if serious { Warn } else { Info };
    let critical_if = |grave| if grave { Critical } else { Warn };
    match *cause {
        WorkerPunts { avoidable, requests, .. } => warn_if(
            period.frequent(avoidable, AVOIDABLE_PUNTS)
                && share(avoidable, requests) >= AVOIDABLE_PUNTS_SHARE,
        ),
        // A poller is asked for and known to cost a CPU. Workers come unasked.
        HiddenCpu { worker_seconds, .. } => {
            warn_if(period.sustained(worker_seconds, HIDDEN_WORKER_CPUS_WARN))
        }
        SqpollSpin { app_is_starved, .. } => warn_if(!app_is_starved),
        IopollNotPolling { refused, .. } => critical_if(refused > 0),
        NoBatching { enters_per_operation, large, .. } => {
            warn_if(!large && enters_per_operation >= ENTERS_PER_OPERATION)
        }
        CqOverflow { overflows, completions, .. } => {
            critical_if(share(overflows, completions) >= OVERFLOW_SHARE_CRITICAL)
        }
        OpErrors { ref op, ref errno, .. } => of_error(op, errno).unwrap_or(Info),
        StuckRequests { oldest_seconds, .. } => critical_if(oldest_seconds >= STUCK_AGE_CRITICAL),
        // Many servers keep rings for files and serve their sockets by syscall on purpose.
        RingUnused { file_syscalls, replaced, pollers_are_busy, .. } => warn_if(
            pollers_are_busy
                || period.frequent(replaced, REPLACED_RINGS)
                || period.frequent(file_syscalls, BYPASSING_SYSCALLS),
        ),
        EpollBusyLoop { hands_off_io, .. } => warn_if(!hands_off_io),
        // On a whole host, every compiler and shell pipeline faults.
        FaultBound { cause, model, .. } => {
            warn_if(cause != Faulting::FirstTouch && model != Model::Other)
        }
        LoopStall { least, .. } => warn_if(least >= STALL),
        CpuContention { shared_cpu, .. } => warn_if(shared_cpu.is_some()),
        // A program that only moves files keeps nobody waiting by doing so.
        SlowSubmit { has_clients, longest_seconds, .. } => {
            warn_if(has_clients || longest_seconds >= STALL)
        }
        // Without an event loop, a program reads when it has need to.
        SocketUnread { model, .. } => warn_if(model != Model::Other),
        // The kernel keeps an unregistered buffer's pages until its requests end.
        BufferHazard { kind, .. } => critical_if(kind != HazardKind::Unregistered),
        CpuThrottled { throttled_periods, periods, model, .. } => warn_if(
            share(throttled_periods, periods) >= THROTTLED_SHARE_WARN && model != Model::Other,
        ),
        // It may never have asked for a ring.
        UringBarred { .. } => Info,
        PhantomIowait { .. } | LoopSaturated(_) | ThreadSpin(_) => Info,
        _ => Warn,
    }
}

/// None for a result that is negative by design.
pub fn of_error(op: &str, errno: &str) -> Option<Severity> {
    let cancels = ["async_cancel", "timeout_remove", "poll_remove", "link_timeout"];
    match errno {
        "ETIME" | "ECANCELED" | "EINTR" | "EAGAIN" | "EINPROGRESS" => None,
        "ENOENT" | "EALREADY" if cancels.contains(&op) => None,
        "EIO" | "ENOSPC" | "EDQUOT" | "EROFS" => Some(Critical),
        "ECONNRESET" | "ECONNABORTED" | "EPIPE" | "ENOTCONN" | "ENOENT" | "EEXIST" => Some(Info),
        _ => Some(Warn),
    }
}
