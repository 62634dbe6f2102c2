//! Reads what a walk over the sockets left in bpf/lib/holdings.h and bpf/lib/socket_health.h.

use std::time::Duration;

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags};
use rustc_hash::FxHashMap;

use super::accumulator::Accumulator;
use crate::collector::names::nth;
use crate::collector::skeleton::decode;
use crate::collector::skeleton::types::{health, health_key, holding, holding_key};
use crate::snapshot::{ConnectionMemory, Connections, MemoryKind, Nanos, SocketKind, Sockets};

/// Empties one of the kernel's tables.
pub fn drain<K: Copy, V: Copy>(table: &impl MapCore) -> Result<Vec<(K, V)>> {
    let entries = table.lookup_and_delete_batch(256, MapFlags::ANY, MapFlags::ANY)?;
    Ok(entries.map(|(key, value)| (decode(&key), decode(&value))).collect())
}

/// What the walk found is taken to have held since the one before, `since` ago.
pub fn take_holdings(table: &impl MapCore, since: Duration, to: &mut Accumulator) -> Result<()> {
    let (memories, ports): (Vec<(holding_key, holding)>, Vec<_>) =
        drain::<holding_key, _>(table)?.into_iter().partition(|(key, _)| key.port == 0);
    let mut in_sockets = FxHashMap::<u32, u64>::default();
    for (holding_key { process, port }, held) in ports {
        *in_sockets.entry(process).or_default() += held.socket_bytes;
        let time_of = |count: u64| Nanos(count.saturating_mul(since.as_nanos() as u64));
        to.ledger_of(process).connections.add(Connections {
            port,
            open: held.connections,
            opened: 0,
            open_seconds: time_of(held.connections),
            congested_seconds: time_of(held.congested),
        });
    }
    for (holding_key { process, .. }, held) in memories {
        let Some(&socket_bytes) = in_sockets.get(&process) else { continue };
        for (kind, bytes) in [
            (MemoryKind::Own, held.own_bytes),
            (MemoryKind::Sockets, socket_bytes),
            (MemoryKind::Rings, held.ring_bytes),
            (MemoryKind::Provided, held.provided_bytes),
        ] {
            to.ledger_of(process).connection_memory.add(ConnectionMemory { kind, bytes });
        }
    }
    Ok(())
}

pub fn take_health(table: &impl MapCore, to: &mut Accumulator) -> Result<()> {
    for (key, found) in drain::<health_key, health>(table)? {
        to.ledger_of(key.process).sockets.add(Sockets {
            kind: nth(SocketKind::ALL, key.kind.into()),
            port: key.port.into(),
            limit: found.limit.into(),
            drops: found.drops,
            queued: found.queued.into(),
            oldest_seconds: Nanos(found.oldest_ns),
            waiters: found.waiters.into(),
            stalled_seconds: Nanos(found.stalled_ns),
        });
    }
    Ok(())
}
