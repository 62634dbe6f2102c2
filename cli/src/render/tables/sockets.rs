//! The tables of connections, of sockets, and of work outside the threads.

use super::largest_first;
use crate::format;
use crate::measures::{share, total};
use crate::render::grid::{Builder, Grid, Period};
use crate::snapshot::{Process, SocketKind};

pub fn connections(period: Period, process: &Process) -> Grid {
    let rows = largest_first(&process.connections, |row| row.open);
    Builder::new(period, "connections", "Connections", rows)
        .number("PORT", |row| row.port.to_string())
        .number("PEAK OPEN", |row| format::exact(row.open))
        .main_count("OPENED", |row| row.opened)
        .build()
}

pub fn connection_memory(period: Period, process: &Process) -> Grid {
    let open = total(process.connections.iter().map(|row| row.open));
    let rows = process.connection_memory.iter().filter(|row| row.bytes > 0).collect();
    Builder::new(period, "connection_memory", "Memory while connections were open", rows)
        .label("KIND", |row| row.kind.as_str())
        .number("PEAK", |row| format::bytes(row.bytes as f64))
        .number("PER CONNECTION", |row| format::bytes(share(row.bytes, open)))
        .build()
}

pub fn sockets(period: Period, process: &Process) -> Grid {
    Builder::new(period, "sockets", "Sockets", largest_first(&process.sockets, |row| row.drops))
        .label("KIND", |row| row.kind.as_str())
        .number("PORT", |row| if row.port == 0 { "out".into() } else { row.port.to_string() })
        .number("LIMIT", |row| match row.kind {
            SocketKind::Listener => format::exact(row.limit),
            _ => format::bytes(row.limit as f64),
        })
        .alarm("DROPS", |row| row.drops)
        .number("QUEUED", |row| format::exact(row.queued))
        .unless_zero()
        .number("OLDEST", |row| format::duration(row.oldest_seconds))
        .unless_zero()
        .number("WAITERS", |row| format::exact(row.waiters))
        .unless_zero()
        .time("STALLED", |row| row.stalled_seconds)
        .unless_zero()
        .build()
}

pub fn outside(period: Period, process: &Process) -> Grid {
    Builder::new(period, "outside", "Work outside its threads", process.outside.iter().collect())
        .label("KIND", |row| row.kind.as_str())
        .time("CPU", |row| row.seconds)
        .build()
}
