//! Colours and glyphs, and what is left of them without colour or without UTF-8.

use std::env;

use ratatui::style::{Color, Style, Stylize};

use crate::render::grid::Tone;
use crate::snapshot::{Activity, Model, Path, Role, Severity};

#[derive(Clone, Copy, Debug)]
pub struct Theme {
    pub colour: bool,
    pub unicode: bool,
}

impl Theme {
    pub fn from_environment() -> Self {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let locale = locale.to_string_lossy().to_lowercase();
        Self {
            colour: set("NO_COLOR").is_none(),
            unicode: locale.contains("utf-8") || locale.contains("utf8"),
        }
    }

    pub fn glyph<T>(self, unicode: T, ascii: T) -> T {
        if self.unicode { unicode } else { ascii }
    }

    /// Only the terminal's own palette is used, so that light and dark schemes both work.
    pub fn ink(self, colour: Color) -> Style {
        if self.colour { Style::new().fg(colour) } else { Style::new() }
    }

    pub fn accent(self) -> Style {
        self.ink(Color::Cyan)
    }

    /// Text on a block of colour.
    pub fn banner(self, colour: Color) -> Style {
        if self.colour { Style::new().black().bg(colour) } else { Style::new().reversed() }
    }

    pub fn tone(self, tone: Tone) -> Style {
        match tone {
            Tone::Plain => Style::new(),
            Tone::Alarm => self.ink(Color::Red).bold(),
            Tone::Role(role) => self.ink(match role {
                Role::App => Color::Green,
                Role::Worker => Color::Yellow,
                Role::Sqpoll => Color::Magenta,
            }),
            Tone::Path(path) => self.ink(look_of_path(path).0),
            Tone::Activity(activity) => self.ink(look_of_activity(activity).0),
        }
    }

    /// What fills a part of a stacked bar: its letter where colour cannot tell them apart.
    pub fn fill(self, tone: Tone) -> char {
        match tone {
            _ if self.colour && self.unicode => '■',
            Tone::Path(path) => look_of_path(path).1,
            Tone::Activity(activity) => look_of_activity(activity).1,
            _ => '#',
        }
    }

    pub fn model(self, model: Model) -> Style {
        match model {
            Model::IoUring | Model::Mixed => self.ink(Color::Cyan).bold(),
            Model::Epoll | Model::Aio => self.ink(Color::LightBlue).bold(),
            Model::Other => Style::new().dim(),
        }
    }

    pub fn severity(self, severity: Severity) -> Style {
        match severity {
            Severity::Info => self.ink(Color::LightBlue),
            Severity::Warn => self.ink(Color::Yellow).bold(),
            Severity::Critical => self.ink(Color::Red).bold(),
        }
    }
}

fn look_of_path(path: Path) -> (Color, char) {
    match path {
        Path::Inline => (Color::Green, 'i'),
        Path::FastPoll => (Color::Cyan, 'f'),
        Path::Worker => (Color::Yellow, 'w'),
        Path::Irq => (Color::Blue, 'q'),
        Path::Iopoll => (Color::Magenta, 'p'),
        Path::Hybrid => (Color::LightMagenta, 'h'),
        Path::PageCache => (Color::Red, 'c'),
        Path::Timer => (Color::LightBlue, 't'),
        Path::Notification => (Color::LightCyan, 'n'),
        Path::Other => (Color::Gray, 'o'),
        Path::Unknown => (Color::DarkGray, '?'),
    }
}

/// A terminal has fewer colours than there are activities, so related ones share theirs.
fn look_of_activity(activity: Activity) -> (Color, char) {
    use Activity::*;
    match activity {
        User => (Color::Green, 'U'),
        Syscall => (Color::Yellow, 'Y'),
        Epoll | Aio | UringSubmit | UringPoll | UringComplete | UringWait | UringWorker => {
            (Color::Cyan, 'E')
        }
        Spin => (Color::Magenta, 'P'),
        NetSend | NetRecv | NetConnect => (Color::Blue, 'N'),
        NetSoftirq => (Color::LightBlue, 'R'),
        File | Block => (Color::LightGreen, 'F'),
        Copy => (Color::LightYellow, 'C'),
        Memory => (Color::Red, 'M'),
        Scheduler | Lock => (Color::LightMagenta, 'S'),
        Irq => (Color::LightRed, 'I'),
        Bpf => (Color::LightCyan, 'B'),
        Tracing => (Color::DarkGray, 'T'),
        Other | Unsampled => (Color::Gray, 'O'),
    }
}
