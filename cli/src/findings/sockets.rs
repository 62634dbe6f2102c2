//! Findings about trouble at a socket. They rest on the sockets' own counters, so they are the same
//! under every I/O model, and need no tracing.

use serde::Serialize;

use super::cause::Cause;
use super::rule::{Rule, Symptom};
use super::subject::Subject;
use super::thresholds::*;
use crate::measures::{share, total};
use crate::snapshot::{Nanos, Process, SocketKind, Sockets};

#[derive(Serialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum SocketTrouble {
    Full { port: u32, drops: u64, backlog: u64 },
    Neglected { port: u32, queued: u64, waited_seconds: Nanos, drops: u64 },
    Herd { port: u32, waiters: u64, connections: u64, switches_per_connection: f64 },
    Dropped { port: u32, drops: u64, buffer_bytes: u64 },
    Stalled { port: u32, stalled_seconds: Nanos, buffer_bytes: u64 },
}

pub const ACCEPT_QUEUE: Rule = Rule {
    id: "accept-queue",
    needs: &["sockets"],
    symptom: Symptom::Amount(|process| {
        total(of(process, SocketKind::Listener).flat_map(|row| [row.drops, row.queued]))
    }),
    adds_up: true,
    find: accept_queue,
};

pub const ACCEPT_HERD: Rule = Rule {
    id: "accept-herd",
    needs: &["sockets", "connections", "pools"],
    // The process that has the listener may accept nothing itself, and must still be in the sum.
    symptom: Symptom::Amount(|process| {
        let crowds = of(process, SocketKind::Listener).map(|row| row.waiters);
        total(crowds.chain(process.connections.iter().map(|row| row.opened)))
    }),
    adds_up: true,
    find: herd,
};

pub const DATAGRAM_DROPS: Rule = Rule {
    id: "datagram-drops",
    needs: &["sockets"],
    symptom: Symptom::Amount(|process| total(of(process, SocketKind::Udp).map(|row| row.drops))),
    adds_up: true,
    find: datagram_drops,
};

pub const SMALL_BUFFERS: Rule = Rule {
    id: "small-buffers",
    needs: &["sockets"],
    symptom: Symptom::Amount(|process| {
        total(of(process, SocketKind::Tcp).map(|row| row.stalled_seconds.0))
    }),
    adds_up: true,
    find: small_buffers,
};

fn of(process: &Process, kind: SocketKind) -> impl Iterator<Item = &Sockets> {
    process.sockets.iter().filter(move |row| row.kind == kind)
}

fn accept_queue(subject: Subject) -> Option<Cause> {
    let listeners = || of(subject.process, SocketKind::Listener);
    let neglected = listeners().filter(|row| row.oldest_seconds >= UNTAKEN_AGE);
    let neglected = neglected.max_by_key(|row| row.oldest_seconds).map(|row| {
        let &Sockets { port, queued, oldest_seconds: waited_seconds, drops, .. } = row;
        SocketTrouble::Neglected { port, queued, waited_seconds, drops }
    });
    let full = listeners().filter(|row| row.drops >= SOCKET_DROPS).max_by_key(|row| row.drops);
    let full = full.map(|&Sockets { port, drops, limit, .. }| SocketTrouble::Full {
        port,
        drops,
        backlog: limit,
    });
    neglected.or(full).map(Cause::Socket)
}

fn herd(subject: Subject) -> Option<Cause> {
    let process = subject.process;
    let switches = total(process.pools.iter().map(|pool| pool.switches));
    let crowded = of(process, SocketKind::Listener).filter(|row| row.waiters >= HERD_WAITERS);
    let mut herds = crowded.filter_map(|&Sockets { port, waiters, .. }| {
        let connections = process.connections.iter().find(|row| row.port == port)?.opened;
        let switches_per_connection = share(switches, connections);
        // Loops that are busy anyway are not woken.
        let are_woken = switches_per_connection >= waiters as f64 * HERD_WOKEN_SHARE;
        (are_woken && subject.frequent(connections, HERD_CONNECTIONS))
            .then_some(SocketTrouble::Herd { port, waiters, connections, switches_per_connection })
    });
    herds.next().map(Cause::Socket)
}

fn datagram_drops(subject: Subject) -> Option<Cause> {
    let &Sockets { port, drops, limit: buffer_bytes, .. } =
        of(subject.process, SocketKind::Udp).max_by_key(|row| row.drops)?;
    let trouble = SocketTrouble::Dropped { port, drops, buffer_bytes };
    (drops >= SOCKET_DROPS).then_some(Cause::Socket(trouble))
}

fn small_buffers(subject: Subject) -> Option<Cause> {
    let &Sockets { port, stalled_seconds, limit: buffer_bytes, .. } =
        of(subject.process, SocketKind::Tcp).max_by_key(|row| row.stalled_seconds)?;
    let trouble = SocketTrouble::Stalled { port, stalled_seconds, buffer_bytes };
    (stalled_seconds >= BUFFER_STALL).then_some(Cause::Socket(trouble))
}
