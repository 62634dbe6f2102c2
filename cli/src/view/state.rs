//! What the user has chosen to look at, and the keys that change it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::columns::{COLUMNS, NATURAL_ORDER};
use super::player::Transport;
use super::source::Options;
use super::subject::{Fold, Subject};
use crate::measures::families;
use crate::render::grid::Scale;
use crate::snapshot::Snapshot;

const LONGEST_FILTER: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    List,
    Detail(Subject),
    Compare(Subject, Subject),
}

/// A page that covers another until it is closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overlay {
    Help,
    Findings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tab {
    Overview,
    Scheduler,
    Requests,
    Threads,
    Syscalls,
    Findings,
    Delays,
    Rings,
}

impl Tab {
    pub const ALL: [Self; 8] = [
        Self::Overview,
        Self::Scheduler,
        Self::Requests,
        Self::Threads,
        Self::Syscalls,
        Self::Findings,
        Self::Delays,
        Self::Rings,
    ];
}

/// What a key asks of the world outside the screen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Quit,
    Suspend,
    Repaint,
    RestartTotals,
    ToggleBudget,
    Transport(Transport),
}

pub struct State {
    pub page: Page,
    pub overlay: Option<Overlay>,
    pub tab: Tab,
    pub scale: Scale,
    /// An index into `COLUMNS`.
    pub sort: usize,
    pub reversed: bool,
    pub tree: bool,
    pub fold: Fold,
    /// Whether totals are followed by their processes, other than those in `toggled`.
    unfolds: bool,
    toggled: Vec<Subject>,
    pub filter: String,
    pub editing_filter: bool,
    pub marked: Vec<Subject>,
    /// None keeps the cursor on the top row, whichever process is there.
    pub selected: Option<Subject>,
    /// The first row or line in sight. Drawing keeps it in range.
    pub scroll: usize,
    /// The list as it was last drawn.
    pub rows: Vec<Subject>,
    pub page_height: usize,
    replaying: bool,
    /// PIDs to open as soon as they show up.
    awaited: Vec<u32>,
}

impl State {
    pub fn new(options: &Options, replaying: bool) -> Self {
        Self {
            page: Page::List,
            overlay: None,
            tab: Tab::Overview,
            scale: Scale::Rates,
            sort: NATURAL_ORDER,
            reversed: false,
            tree: false,
            fold: if options.has_target { Fold::Service } else { Fold::Process },
            unfolds: options.has_target,
            toggled: Vec::new(),
            filter: String::new(),
            editing_filter: false,
            marked: Vec::new(),
            selected: None,
            scroll: 0,
            rows: Vec::new(),
            page_height: 1,
            replaying,
            awaited: options.pids.clone(),
        }
    }

    pub fn open_awaited(&mut self, snapshot: &Snapshot) {
        if self.awaited.is_empty() {
            return;
        }
        let families = families(&self.awaited, snapshot);
        let found = Vec::from_iter(families.iter().map(|family| Subject::Service(family[0].id())));
        match found[..] {
            [] => return,
            [only] => (self.page, self.selected) = (Page::Detail(only), Some(only)),
            [a, b] => (self.page, self.marked) = (Page::Compare(a, b), vec![a, b]),
            _ => {}
        }
        self.awaited.clear();
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        use KeyCode::*;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                Char('c') => Some(Request::Quit),
                Char('z') => Some(Request::Suspend),
                Char('l') => Some(Request::Repaint),
                Char('h') => self.press(Backspace.into()),
                _ => None,
            };
        }
        if self.editing_filter {
            self.edit_filter(key.code);
            return None;
        }
        if let Some(order) = self.transport(key.code) {
            return Some(Request::Transport(order));
        }
        let page = self.page_height as isize;
        match key.code {
            Char('q') | F(10) => return Some(Request::Quit),
            Char('e') => return Some(Request::ToggleBudget),
            Char('z') => return Some(Request::RestartTotals),
            Char('?' | 'h') | F(1) => self.toggle(Overlay::Help),
            Char('f') => self.toggle(Overlay::Findings),
            Char('a') if self.scale == Scale::Rates => self.scale = Scale::Totals,
            Char('a') => self.scale = Scale::Rates,
            Esc | Backspace => self.back(),
            Up | Char('k') => self.travel(-1),
            Down | Char('j') => self.travel(1),
            PageUp => self.travel(-page),
            PageDown => self.travel(page),
            Home => self.travel(isize::MIN),
            End => self.travel(isize::MAX),
            code => match (self.overlay, self.page) {
                (None, Page::List) => self.press_in_list(code),
                (None, Page::Detail(subject)) if code == Enter => self.list_processes(subject),
                (None, Page::Detail(_)) => self.choose_tab(code),
                _ => {}
            },
        }
        None
    }

    pub fn cursor(&self) -> usize {
        self.rows.iter().position(|row| Some(*row) == self.selected).unwrap_or(0)
    }

    pub fn is_unfolded(&self, subject: Subject) -> bool {
        self.unfolds != self.toggled.contains(&subject)
    }

    fn toggle_unfolded(&mut self, subject: Subject) {
        match self.toggled.iter().position(|&toggled| toggled == subject) {
            Some(at) => drop(self.toggled.remove(at)),
            None => self.toggled.push(subject),
        }
    }

    fn list_processes(&mut self, subject: Subject) {
        if subject.fold() == Fold::Process {
            return;
        }
        if !self.is_unfolded(subject) {
            self.toggle_unfolded(subject);
        }
        (self.fold, self.selected) = (subject.fold(), Some(subject));
        self.open(Page::List);
    }

    /// On one of its processes too, which then gives the cursor to the total above it.
    fn fold_or_unfold(&mut self) {
        let mut above = self.rows.iter().take(self.cursor() + 1);
        if let Some(&total) = above.rfind(|row| row.fold() != Fold::Process) {
            self.toggle_unfolded(total);
            self.selected = Some(total);
        }
    }

    fn transport(&self, code: KeyCode) -> Option<Transport> {
        use KeyCode::*;
        Some(match code {
            Char(' ' | 'p') => Transport::TogglePause,
            _ if !self.replaying => return None,
            Char('.') => Transport::Step(1),
            Char(',') => Transport::Step(-1),
            Right => Transport::Skip(10),
            Left => Transport::Skip(-10),
            Char(']') => Transport::Leap(1),
            Char('[') => Transport::Leap(-1),
            Char('G') => Transport::Leap(10),
            Char('g') => Transport::Leap(-10),
            Char('+' | '=') => Transport::Faster,
            Char('-') => Transport::Slower,
            _ => return None,
        })
    }

    fn press_in_list(&mut self, code: KeyCode) {
        use KeyCode::*;
        self.awaited.clear();
        let current = self.rows.get(self.cursor()).copied();
        match (code, current) {
            (Enter, Some(subject)) => {
                self.selected = current;
                self.open(Page::Detail(subject));
            }
            (Char('m'), Some(subject)) => self.mark(subject),
            (Char('c'), _) => self.compare(),
            (Char('b'), _) => (self.fold, self.selected) = (self.fold.next(), None),
            (Char('x'), _) => self.fold_or_unfold(),
            (Char('u'), _) => self.marked.clear(),
            (Char('/') | F(4), _) => self.editing_filter = true,
            (Char('t') | F(5), _) => (self.tree, self.fold) = (!self.tree, Fold::Process),
            (Char('s' | '>') | F(6) | Right, _) => self.sort_by_neighbour(1),
            (Char('S' | '<') | Left, _) => self.sort_by_neighbour(COLUMNS.len() - 1),
            (Char('r'), _) => self.reversed = !self.reversed,
            _ => {}
        }
    }

    fn choose_tab(&mut self, code: KeyCode) {
        let (current, count) = (self.tab as usize, Tab::ALL.len());
        let index = match code {
            KeyCode::Tab | KeyCode::Right => (current + 1) % count,
            KeyCode::BackTab | KeyCode::Left => (current + count - 1) % count,
            KeyCode::Char(digit @ '1'..='9') => digit as usize - '1' as usize,
            _ => return,
        };
        if let Some(&tab) = Tab::ALL.get(index) {
            (self.tab, self.scroll) = (tab, 0);
        }
    }

    fn edit_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(typed) if !typed.is_control() && self.filter.len() < LONGEST_FILTER => {
                self.filter.push(typed);
            }
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Enter => self.editing_filter = false,
            KeyCode::Esc => (self.filter, self.editing_filter) = (String::new(), false),
            _ => {}
        }
    }

    fn sort_by_neighbour(&mut self, offset: usize) {
        (self.sort, self.reversed) = ((self.sort + offset) % COLUMNS.len(), false);
    }

    /// The second mark opens the pair. A third replaces the second, so one stays the baseline.
    fn mark(&mut self, subject: Subject) {
        self.selected = Some(subject);
        if self.marked.contains(&subject) {
            return self.marked.retain(|marked| *marked != subject);
        }
        self.marked.truncate(1);
        self.marked.push(subject);
        self.compare();
    }

    fn compare(&mut self) {
        if let [a, b] = self.marked[..] {
            self.open(Page::Compare(a, b));
        }
    }

    fn open(&mut self, page: Page) {
        (self.page, self.scroll) = (page, 0);
    }

    fn toggle(&mut self, overlay: Overlay) {
        self.overlay = (self.overlay != Some(overlay)).then_some(overlay);
        self.scroll = 0;
    }

    fn back(&mut self) {
        match (self.overlay.take(), self.page) {
            (Some(_), _) => self.scroll = 0,
            (None, Page::List) => self.filter.clear(),
            (None, _) => self.open(Page::List),
        }
    }

    fn travel(&mut self, by: isize) {
        if self.overlay.is_none() && self.page == Page::List {
            let row = self.cursor().saturating_add_signed(by);
            self.selected = self.rows.get(row).or(self.rows.last()).copied();
        } else {
            self.scroll = self.scroll.saturating_add_signed(by);
        }
    }
}
