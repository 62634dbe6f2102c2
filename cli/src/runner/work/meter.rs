//! Follows one load's work over time, to find the span in which it flowed.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::tcp::{Port, Traffic};
use crate::runner::process::{Exit, Tree};

const SHORTEST_GAP: Duration = Duration::from_millis(2);
/// Looks that go on while the work flows take no more than this share of a CPU.
const SHARE_IN_FLOW: u32 = 100;
/// Less than this share of the work, such as a client's first probe, neither opens nor closes a span.
const STRAY: f64 = 0.01;

#[derive(Clone, Copy)]
pub enum Gauge {
    /// Reading sockets is dear, so it stops once this many bytes show that the load is under way.
    Tcp {
        under_way: f64,
    },
    Disk,
}

/// The counters so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// On the port, or to and from disks.
    pub bytes: f64,
    pub traffic: Traffic,
}

impl Reading {
    fn since(self, start: Self) -> Self {
        Self {
            seconds: self.seconds - start.seconds,
            cpu_seconds: self.cpu_seconds - start.cpu_seconds,
            bytes: self.bytes - start.bytes,
            traffic: self.traffic - start.traffic,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Metered {
    pub whole: Reading,
    /// Without the load's start-up and ending.
    pub span: Reading,
}

pub struct Meter {
    gauge: Option<(Gauge, Tree)>,
    port: Option<Port>,
    begun: Instant,
    readings: Vec<Reading>,
    /// The CPU time alone, once connections have begun to close.
    late_readings: Vec<Reading>,
    due: Option<Instant>,
    /// Closings are left to pile up until then.
    deaf_until: Option<Instant>,
}

impl Meter {
    pub fn idle() -> Self {
        let (readings, late_readings, begun) = (Vec::new(), Vec::new(), Instant::now());
        Self {
            gauge: None,
            port: None,
            begun,
            readings,
            late_readings,
            due: None,
            deaf_until: None,
        }
    }

    pub fn begin(gauge: Option<Gauge>, tree: Tree, port: u16) -> Result<Self> {
        let port =
            matches!(gauge, Some(Gauge::Tcp { .. })).then(|| Port::watch(port)).transpose()?;
        let mut meter = Self { gauge: gauge.map(|gauge| (gauge, tree)), port, ..Self::idle() };
        meter.due = Some(meter.begun).filter(|_| gauge.is_some());
        meter.look()?;
        Ok(meter)
    }

    /// `look` is due when the first is readable, or at the second.
    pub fn next_look(&self) -> (Option<BorrowedFd<'_>>, Option<Instant>) {
        let source = self.port.as_ref().filter(|_| self.deaf_until.is_none()).map(Port::closings);
        (source, self.due.into_iter().chain(self.deaf_until).min())
    }

    pub fn is_disk_busy(&self) -> bool {
        self.port.is_none() && self.readings.last().is_some_and(|last| last.bytes > 250e3)
    }

    pub fn look(&mut self) -> Result<()> {
        let (now, Some((gauge, tree))) = (Instant::now(), self.gauge) else { return Ok(()) };
        if let Some(port) = &mut self.port {
            let is_closing = port.read_closings()?;
            self.due = self.due.or(is_closing.then_some(now));
            self.deaf_until = is_closing.then_some(now + SHORTEST_GAP / 2);
        }
        if self.due.is_none_or(|due| due > now) {
            return Ok(());
        }
        let so_far = self.readings.last().map_or(0.0, |last| last.bytes - self.readings[0].bytes);
        let is_late = matches!(gauge, Gauge::Tcp { under_way } if so_far > under_way);
        let mut reading = Reading { cpu_seconds: tree.cpu_seconds(), ..Reading::default() };
        match &mut self.port {
            Some(_) if is_late => {}
            Some(port) => {
                reading.traffic = port.traffic()?;
                reading.bytes = reading.traffic.bytes();
            }
            None => {
                reading.cpu_seconds -= tree.ended_seconds();
                reading.bytes = tree.disk_bytes();
            }
        }
        reading.seconds = (now - self.begun + now.elapsed() / 2).as_secs_f64();
        let is_idle =
            !is_late && self.readings.last().is_none_or(|last| last.bytes == reading.bytes);
        let gap = now.elapsed() * if is_idle { 4 } else { SHARE_IN_FLOW };
        let is_under_way = match (gauge, self.readings.first()) {
            (Gauge::Tcp { under_way }, Some(first)) => reading.bytes - first.bytes > under_way,
            _ => false,
        };
        let gap = gap.clamp(SHORTEST_GAP, (5 * SHORTEST_GAP).max(4 * now.elapsed()));
        self.due = Some(now + gap).filter(|_| !is_under_way);
        if is_late { &mut self.late_readings } else { &mut self.readings }.push(reading);
        Ok(())
    }

    pub fn finish(mut self, exit: Exit) -> Result<Metered> {
        let Some((_, tree)) = self.gauge else { return Ok(Metered::default()) };
        let Exit { seconds, cpu_seconds, disk_bytes: bytes, .. } = exit;
        let mut last = Reading { seconds, cpu_seconds, bytes, ..Reading::default() };
        let first = self.readings[0];
        if let Some(port) = &mut self.port {
            let ended = self.begun.elapsed().saturating_sub(exit.ago()).as_secs_f64();
            let traffic = port.final_traffic()?;
            last = Reading {
                seconds: ended,
                cpu_seconds: tree.cpu_seconds(),
                bytes: traffic.bytes(),
                traffic,
            };
            // The sockets know when the flow ended. A server may spin from then until the load exits.
            let flowed = (port.last_active - self.begun).as_secs_f64();
            let seen = self.readings.iter().rfind(|one| one.bytes < last.bytes).unwrap_or(&first);
            let flowed = flowed.min(ended).max(seen.seconds + 1e-4);
            let later = self.readings.iter().chain(&self.late_readings);
            let settled = later.copied().find(|one| one.seconds > flowed + 0.005).unwrap_or(last);
            self.readings.retain(|one| one.bytes < last.bytes);
            self.readings.push(Reading {
                seconds: flowed,
                cpu_seconds: settled.cpu_seconds,
                ..last
            });
        } else {
            // A reading that met an exiting process lacks its part.
            self.readings.dedup_by(|next, kept| next.bytes < kept.bytes);
            self.readings.push(last);
        }
        Ok(Metered { whole: last.since(first), span: span(&self.readings) })
    }
}

/// From the last reading before the work flowed to the first one after.
fn span(readings: &[Reading]) -> Reading {
    let (least, most) = (readings[0].bytes, readings[readings.len() - 1].bytes);
    let stray = STRAY * (most - least);
    let rises =
        |at: usize| readings.get(at + 1).is_some_and(|next| next.bytes > readings[at].bytes);
    let start = readings.iter().rposition(|one| one.bytes <= least + stray).unwrap_or(0);
    let start = start - (0..start).rev().take_while(|&at| rises(at)).count();
    let end = readings.iter().position(|one| one.bytes >= most - stray).unwrap_or(0).max(start);
    let end = end + (end..).take_while(|&at| rises(at)).count();
    let mut span = readings[end].since(readings[start]);
    if end > start + 1 {
        // The flow began and ended within a gap. At its mean rate, this much of each was idle.
        let gaps = [start, end - 1].map(|at| readings[at + 1].since(readings[at]));
        let idle = |gap: &Reading| (gap.seconds - gap.bytes / span.bytes * span.seconds).max(0.0);
        span.seconds -=
            gaps.iter().filter(|gap| gap.bytes < span.bytes / 2.0).map(idle).sum::<f64>();
    }
    span
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Readings 10 ms apart, of a server that always spins.
    fn span_of(bytes: impl Fn(f64) -> f64) -> Reading {
        let reading = |step| {
            let seconds = f64::from(step) / 100.0;
            Reading { seconds, cpu_seconds: seconds, bytes: bytes(seconds), ..Reading::default() }
        };
        span(&Vec::from_iter((0..=300).map(reading)))
    }

    #[test]
    fn a_start_up_with_a_first_probe_and_an_ending_are_left_out() {
        let span = span_of(|at| f64::from(at > 0.1) * 50.0 + (at - 1.004).clamp(0.0, 1.0) * 1e6);
        assert!((span.seconds - 1.0).abs() < 0.001, "{span:?}");
        assert!((span.cpu_seconds - 1.01).abs() < 1e-9 && span.bytes == 1e6, "{span:?}");
    }

    #[test]
    fn a_stall_in_the_middle_stays_in() {
        let span = span_of(|at| (at.clamp(0.5, 1.0) + at.clamp(2.0, 2.5)) * 1e6);
        assert!((span.seconds - 2.0).abs() < 0.001, "{span:?}");
    }
}
