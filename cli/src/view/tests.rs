//! Frames drawn from constructed Snapshots. tests/test_live_view.py runs the real program.

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::Color;
use serde_json::json;

use super::*;
use crate::snapshot::{Histogram, Nanos};

const FULL: Theme = Theme { colour: true, unicode: true };
const BARE: Theme = Theme { colour: false, unicode: false };

/// Two seconds of an epoll server (10), its io_uring twin (20), and a busy shell with a child.
fn interval(index: u64) -> Snapshot {
    let mut latency = Histogram::default();
    latency.record(Nanos(20_000), 1499);
    latency.record(Nanos(3_000_000), 1);
    let processes = json!([
        {"pid": 5, "ppid": 1, "comm": "shell", "cpu": [{"role": "app", "seconds": 1.8}]},
        {"pid": 10, "ppid": 1, "comm": "classic", "model": "epoll",
         "cpu": [{"role": "app", "seconds": 0.8, "threads": 1}],
         "switches": [{"role": "app", "reason": "epoll_wait", "count": 400, "seconds": 1.2}],
         "syscalls": [{"name": "read", "count": 4000}, {"name": "epoll_wait", "count": 1000}],
         "waits": [{"call": "epoll", "calls": 1000, "waiting": 1000, "events": 4000}]},
        {"pid": 20, "ppid": 1, "comm": "ringed", "model": "io_uring",
         "cpu": [{"role": "app", "seconds": 0.1}, {"role": "worker", "seconds": 0.1}],
         "switches": [{"role": "app", "reason": "uring_wait", "count": 100, "seconds": 1.5}],
         "wakeups": [{"role": "worker", "by": "app", "count": 500}],
         "syscalls": [{"name": "io_uring_enter", "count": 250}],
         "waits": [{"call": "io_uring_enter", "calls": 250, "submitting": 250, "submitted": 2000,
                    "waiting": 250, "events": 2000, "empty": 25, "time": latency}],
         "requests": [{"op": "recv", "count": 1500}, {"op": "send", "count": 500}],
         "completions": [{"op": "recv", "path": "fast_poll", "count": 1500, "latency": latency},
                         {"op": "send", "path": "worker", "count": 500}],
         "punts": [{"op": "send", "reason": "forced", "target": "socket", "count": 500}],
         "rings": [{"id": 1, "flags": ["SINGLE_ISSUER", "DEFER_TASKRUN"], "requests": 2000}],
         "threads": [{"tid": 21, "name": "iou-wrk-20", "role": "worker", "migrations": 14}]},
        {"pid": 30, "ppid": 5, "comm": "日本\u{1b}[2J"},
    ]);
    let start_ns = 1_767_225_600_000_000_000 + index * 2_000_000_000;
    let snapshot = json!({"schema": 1, "start_ns": start_ns, "seconds": 2, "processes": processes});
    let mut snapshot: Snapshot = serde_json::from_value(snapshot).unwrap();
    snapshot.findings = crate::findings::evaluate(&snapshot);
    snapshot
}

struct Viewer {
    history: History,
    state: State,
    theme: Theme,
    size: (u16, u16),
}

impl Viewer {
    fn new(pids: &[u32]) -> Self {
        let options =
            Options { pids: pids.into(), has_target: !pids.is_empty(), ..Options::default() };
        let (mut history, mut state) = (History::default(), State::new(&options, false));
        (0..3).for_each(|index| history.push(interval(index)));
        state.open_awaited(&history.totals);
        Self { history, state, theme: FULL, size: (80, 24) }
    }

    fn buffer(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        let (history, theme) = (&self.history, self.theme);
        let screen = Screen { title: "test", theme, history, paused: false, player: None };
        screen.draw(&mut self.state, &mut buffer);
        buffer
    }

    /// `\n` is Enter, `\x1b` is Esc, and `$` is End.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.buffer();
            let code = match key {
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                '$' => KeyCode::End,
                key => KeyCode::Char(key),
            };
            self.state.press(code.into());
        }
        self
    }

    /// The screen, with each run of spaces made one.
    fn text(&mut self) -> String {
        let buffer = self.buffer();
        let lines = buffer.content.chunks(self.size.0.into()).map(|cells| {
            let line: String = cells.iter().map(|cell| cell.symbol()).collect();
            line.split_whitespace().collect::<Vec<_>>().join(" ")
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn shows(&mut self, parts: &[&str]) -> &mut Self {
        let text = self.text();
        for part in parts {
            assert!(text.contains(part), "{part:?} is not in\n{text}");
        }
        self
    }

    fn listed(&mut self) -> Vec<u32> {
        self.buffer();
        let head = |row: &subject::Subject| row.processes(&self.history.totals).unwrap()[0].pid;
        self.state.rows.iter().map(head).collect()
    }
}

#[test]
fn the_list_has_every_figure_at_80_columns_and_event_loops_first() {
    let mut viewer = Viewer::new(&[]);
    viewer.theme = BARE;
    viewer.shows(&[
        "PID COMMAND MODEL APP% WRK% SQP% OPS/s SYS/OP CSW/s WAKE/s FLT/s PATHS",
        "20!ringed io_uring 5.0 5.0 0 1.00k 0.12 50 250 0 ffffw",
        "10 classic epoll 40.0 0 0 2.00k 1.25 200 0 0",
        "warn worker-punts 25% of requests",
        "lost 0 1 warn",
    ]);
    assert_eq!(viewer.listed(), [20, 10, 5, 30]);
}

#[test]
fn keys_sort_filter_and_nest_the_list() {
    let mut viewer = Viewer::new(&[]);
    assert_eq!(viewer.press(">").listed(), [5, 10, 20, 30]);
    assert_eq!(viewer.press("r").listed(), [30, 20, 10, 5]);
    assert_eq!(viewer.press("rt").listed(), [5, 30, 10, 20]);
    assert_eq!(viewer.press("/EPOLL\n").listed(), [10]);
    viewer.press("/q").shows(&["No process matches"]).press("\n\nm$");
    assert_eq!(viewer.press("\x1b").listed().len(), 4);
}

#[test]
fn one_pid_opens_its_process_and_the_tabs_hold_its_ledger() {
    Viewer::new(&[20])
        .shows(&["ringed 20 io_uring", "app uring_wait 50", "75%", "worker app 250"])
        .shows(&["recv fast_poll 750 20.5µs 20.5µs 3.15ms", "io_uring_enter 125 8 8 10%"])
        .press("3")
        .shows(&["Latency", "╵100µs"])
        .press("$")
        .shows(&["SINGLE_ISSUER DEFER_TASKRUN", "send forced socket 250"])
        .press("4")
        .shows(&["21 iou-wrk-20 worker 0% 0% 7"])
        .press("6")
        .shows(&["IOSQE_ASYNC the kernel tries inline", "reason=forced"])
        .press("\x1b")
        .shows(&["PID COMMAND"]);
}

#[test]
fn totals_add_the_intervals_until_they_are_restarted() {
    let mut viewer = Viewer::new(&[20]);
    viewer.press("a").shows(&["totals of 6.00s", "recv fast_poll 4,500"]);
    viewer.history.restart_totals();
    viewer.shows(&["totals of 2.00s", "recv fast_poll 1,500"]);
}

#[test]
fn two_marks_or_two_pids_compare_per_operation() {
    let mut viewer = Viewer::new(&[]);
    viewer.press("jmkm").shows(&["classic 10 epoll ringed 20 io_uring", "-90%"]);
    assert_eq!(viewer.text(), Viewer::new(&[10, 20]).text());
    let text = viewer.text().replace(['━', '╸'], "").replace("  ", " ");
    assert!(text.contains("CPU time 40% 200µs 10% 100µs \n"), "{text}");
    viewer.shows(&["too little work for a verdict"]);
}

#[test]
fn a_process_is_not_set_beside_its_own_child() {
    assert_eq!(Viewer::new(&[30, 5]).text(), Viewer::new(&[5]).text());
}

#[test]
fn an_expected_finding_is_no_warning_in_the_rates_or_the_totals() {
    use clap::{Args, Command, FromArgMatches};
    let command = crate::findings::Expected::augment_args(Command::new("test"));
    let matches = command.get_matches_from(["test", "--expect", "worker-punts:ringed"]);
    let mut viewer = Viewer::new(&[]);
    viewer.history.expected = FromArgMatches::from_arg_matches(&matches).unwrap();
    viewer.history.push(interval(3));
    viewer.shows(&["info worker-punts"]).press("a").shows(&["info worker-punts"]);
}

/// The twins, for 300 intervals. `cost` gives each one's seconds per 1,000 reads in an interval.
fn twins(cost: fn(u64) -> [f64; 2]) -> Viewer {
    let mut viewer =
        Viewer { history: History::default(), size: (200, 40), ..Viewer::new(&[10, 20]) };
    for index in 0..300 {
        let mut snapshot = interval(index);
        let twin = |(pid, seconds): (u32, f64)| {
            let (count, samples) = (1000 * u64::from(seconds > 0.0), (seconds * 1e3) as u64);
            let twin = json!({"pid": pid, "comm": "twin", "cpu": [{"role": "app", "seconds": seconds}],
                "activities": [{"role": "app", "activity": "user", "seconds": seconds, "samples": samples}],
                "syscalls": [{"name": "read", "count": count}]});
            serde_json::from_value(twin).unwrap()
        };
        snapshot.processes = [10, 20].into_iter().zip(cost(index)).map(twin).collect();
        viewer.history.push(snapshot);
    }
    viewer.press("a");
    viewer
}

#[test]
fn a_change_in_time_is_shown_only_where_the_verdict_tells_it() {
    twins(|_| [0.5, 0.8]).shows(&["right costs 300 µs more CPU per operation than left", "+60%"]);
    let apart: fn(u64) -> [f64; 2] = |at| if at < 150 { [0.5, 0.0] } else { [0.0, 0.8] };
    for cost in [apart, |_| [0.5, 0.54]] {
        let text = twins(cost).shows(&["no difference that can be told"]).text();
        let row = text.lines().find(|line| line.starts_with("CPU time")).unwrap();
        assert!(row.ends_with("noise"), "{text}");
    }
    twins(apart).shows(&["uringtop compare"]);
    twins(|at| if at / 12 % 2 == 0 { [0.5, 0.0] } else { [0.0, 0.53] }).shows(&["+6.0%, ±1"]);
}

#[test]
fn what_was_not_measured_is_never_shown_as_zero() {
    let mut viewer = Viewer::new(&[]);
    let mut blind = interval(3);
    blind.processes.iter_mut().for_each(|process| process.clear("syscalls"));
    blind.unavailable.insert("syscalls".into(), "left out by --probes".into());
    blind.lost.insert("recursion".into(), 1234);
    viewer.history.push(blind);
    viewer.shows(&[
        "epoll 40.0 0 0 n/a n/a 200",
        "lost 1,234 (recursion)",
        "unavailable: syscalls",
    ]);
    viewer.press("f").shows(&["1,234 (recursion 1,234)", "syscalls (left out by --probes)"]);
    viewer.press("f\n5").shows(&["unavailable: left out by --probes"]);
}

#[test]
fn an_open_process_that_exits_stays_open_and_leaves_the_list() {
    let mut viewer = Viewer::new(&[20]);
    let mut last = interval(3);
    last.processes[2].exited = true;
    viewer.history.push(last);
    viewer.history.push(Snapshot { processes: Vec::new(), ..interval(4) });
    viewer.shows(&["ringed 20 io_uring exited"]);
    assert!(!viewer.press("\x1b").listed().contains(&20));
    assert!(viewer.press("a").listed().contains(&20));
}

const EVERY_PAGE: [&str; 11] = ["t", "\n", "2", "3", "4", "5", "6", "\x1bmjm", "a$", "f", "?"];

#[test]
fn without_colour_and_utf8_every_page_is_plain_ascii() {
    let mut viewer = Viewer::new(&[]);
    viewer.theme = BARE;
    for keys in EVERY_PAGE {
        for cell in viewer.press(keys).buffer().content {
            assert!(cell.symbol().bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{cell:?}");
            assert_eq!((cell.fg, cell.bg), (Color::Reset, Color::Reset), "after {keys:?}");
        }
    }
}

#[test]
fn every_page_draws_at_any_size() {
    for size in [(0, 0), (1, 1), (7, 40), (30, 5), (45, 18), (79, 23), (131, 37), (400, 90)] {
        let mut viewer = Viewer { size, ..Viewer::new(&[]) };
        for keys in EVERY_PAGE {
            viewer.press(keys).buffer();
            if size.0 >= 30 {
                viewer.shows(&["uringtop", "lost 0", "? Help q Quit"]);
            }
        }
    }
}

#[test]
fn a_cycle_of_reused_pids_hides_no_process_from_the_tree() {
    let mut viewer = Viewer::new(&[]);
    let mut tangled = interval(3);
    tangled.processes[0].ppid = 30;
    viewer.history.push(tangled);
    assert_eq!(viewer.press("t").listed(), [20, 10, 5, 30]);
}
