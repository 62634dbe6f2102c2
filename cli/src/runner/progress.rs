//! What the runner says on standard error. It draws between turns, so as not to disturb one.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::measures::compare::{Figure, Rounds};
use crate::snapshot::Text;

/// Between updates: on a terminal, where each replaces the last, and in a log.
const ON_TERMINAL: Duration = Duration::from_millis(200);
const IN_LOG: Duration = Duration::from_secs(10);
/// From the cursor down.
const ERASE: &str = "\r\x1b[J";

pub struct Progress {
    title: String,
    shown: Instant,
    is_terminal: bool,
}

impl Progress {
    pub fn new(title: &str) -> Self {
        let title = if title.is_empty() { String::new() } else { format!("{title}: ") };
        Self { title, shown: Instant::now(), is_terminal: io::stderr().is_terminal() }
    }

    /// A line that stays.
    pub fn say(&self, text: &str) {
        let erase = if self.is_terminal { ERASE } else { "" };
        write(&format!("{erase}{}\n", Text::from(&*format!("{}{text}", self.title))));
    }

    /// What goes on now. A log is spared it.
    pub fn begin(&self, step: &str) {
        if self.is_terminal {
            self.draw(step, &[]);
        }
    }

    pub fn update(&mut self, step: &str, rounds: &Rounds) {
        if self.shown.elapsed() < if self.is_terminal { ON_TERMINAL } else { IN_LOG } {
            return;
        }
        self.shown = Instant::now();
        let width = rounds.runs[1..].iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let intervals = (1..rounds.runs.len()).filter_map(|run| {
            let [cpu, throughput] =
                [Figure::Cpu, Figure::Throughput].map(|figure| rounds.change(run, figure));
            let (name, cpu, throughput) = (&rounds.runs[run], cpu?.to_string(), throughput?);
            Some(format!("{name:width$}  CPU {cpu:12} throughput {throughput}"))
        });
        let lines = Vec::from_iter(intervals);
        if self.is_terminal {
            self.draw(step, &lines);
        } else {
            let line = [&[step.to_owned()], &lines[..]].concat().join("; ");
            self.say(&Vec::from_iter(line.split_whitespace()).join(" "));
        }
    }

    /// Lines do not wrap, and the cursor goes back to the top, from where the next output erases.
    fn draw(&self, step: &str, details: &[String]) {
        let details = details.iter().map(|line| format!("  {line}"));
        let lines = [format!("{}{step}", self.title)].into_iter().chain(details);
        let lines = Vec::from_iter(lines.take(12).map(|line| format!("{}\n", Text::from(&*line))));
        write(&format!("{ERASE}\x1b[?7l{}\x1b[?7h\x1b[{}A", lines.concat(), lines.len()));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            write(ERASE);
        }
    }
}

fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
