//! The limits at which replies wait for the network.

use super::evidence::Evidence;
use super::rules::{at_most, cpu_room, reached};
use super::{Bottleneck, LimitKind};
use crate::format::percent;
use crate::measures::{delays, share, total};
use crate::snapshot::{Connections, Stage};

/// Of a port's connections. A few are always behind slow paths of their own.
const CONGESTED_SHARE: f64 = 1.0 / 3.0;

pub fn link(seen: &Evidence) -> Option<Bottleneck> {
    let busiest = seen.total.replies.iter().max_by_key(|row| row.bytes_out)?;
    let Connections { port, open_seconds, congested_seconds, .. } =
        *seen.total.connections.iter().find(|row| row.port == busiest.port)?;
    let congested = share(congested_seconds.0, open_seconds.0);
    (congested >= CONGESTED_SHARE).then(|| {
        let megabits = busiest.bytes_out as f64 * 8e-6 / seen.pace.seconds;
        let text = format!(
            "{} of the connections on port {port} have data waiting for the network, which takes \
             {megabits:.1} Mbit/s of replies",
            percent(congested)
        );
        let advice = format!("Use a faster link, or send less.{}", at_most(cpu_room(seen)));
        reached(seen, LimitKind::Device, "the network", text, advice)
    })
}

/// The clients then wait for data that the server has sent, and the server seems to wait for them.
pub fn nagle(seen: &Evidence) -> Option<Bottleneck> {
    let open = total(seen.total.connections.iter().map(|row| row.open_seconds.0));
    let held = share(delays::at(seen.total, Stage::Nagle)?.time.seconds.0, open).min(1.0);
    (held >= 0.5).then(|| {
        let text = format!(
            "its connections have data held back by Nagle's algorithm for {} of the time",
            percent(held)
        );
        let advice = "Set TCP_NODELAY on its connections, or send each reply in one call.";
        reached(seen, LimitKind::Blocked, "Nagle's algorithm", text, advice.into())
    })
}
