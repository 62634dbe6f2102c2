//! Where a thread was held: a function, a syscall, another process, or what it waited for.

use rustc_hash::FxHashMap;

use crate::collector::names::syscalls;
use crate::collector::read::threads::pool_name;
use crate::collector::skeleton::types::{hold, pose, pose_flag, watch_limit};
use crate::snapshot::{Reason, Text, Waker};

pub const DISK: &str = "the disk";
const MOST_SITES: usize = 1 << 13;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    #[default]
    Unknown,
    Named(Text),
    /// A site in the program's code, whose name may come later.
    Code(u64),
    /// What the kernel was doing for the code at that site.
    Kernel(Text, u64),
}

/// The functions at the sites that the probes have named, the recent ones and those before.
#[derive(Default)]
pub struct Sites([FxHashMap<u64, Text>; 2]);

impl Sites {
    pub fn learn(&mut self, site: u64, name: Text) {
        if self.0[0].len() >= MOST_SITES {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        self.0[0].insert(site, name);
    }

    fn name(&self, site: u64) -> Option<&Text> {
        self.0.iter().find_map(|names| names.get(&site))
    }
}

fn syscall_of(pose: &pose) -> Option<Text> {
    (u32::from(pose.syscall) != watch_limit::NO_SYSCALL.0)
        .then(|| syscalls::name(pose.syscall.into()))
}

pub fn is_sending(pose: &pose) -> bool {
    syscall_of(pose).is_some_and(|name| name.starts_with("send") || name.starts_with("write"))
}

impl Place {
    pub fn named(name: &str) -> Self {
        Self::Named(name.into())
    }

    /// In words.
    pub fn text(&self, sites: &Sites) -> Text {
        match self {
            Self::Unknown => Text::default(),
            Self::Named(name) => name.clone(),
            Self::Code(site) => sites.name(*site).cloned().unwrap_or_default(),
            Self::Kernel(what, site) => match sites.name(*site) {
                Some(caller) => format!("{what} in {caller}").into(),
                None => what.clone(),
            },
        }
    }

    pub fn of_run(pose: &pose) -> Self {
        syscall_of(pose).map_or(Self::Code(pose.site), |call| Self::Kernel(call, pose.site))
    }

    /// `woken_by` is the name of the thread that ended the sleep, if that was seen.
    pub fn of_sleep(pose: &pose, woken_by: &[u8]) -> Self {
        let waker = Text::from_c_bytes(&pool_name(woken_by));
        match (pose.why(), syscall_of(pose)) {
            (Reason::Signal, _) => Self::named("a stop signal"),
            (Reason::Futex, Some(call)) if !waker.is_empty() => {
                Self::Kernel(format!("{call} (woken by {waker})").into(), pose.site)
            }
            (_, Some(call)) => Self::Kernel(call, pose.site),
            (_, None) => Self::Kernel("page fault".into(), pose.site),
        }
    }

    pub fn of_rival(pose: &pose) -> Self {
        match Text::from_c_bytes(&pose.rival) {
            name if name.is_empty() => Self::named("an idle CPU's wakeup"),
            // Kernel threads are numbered, and a worker's name changes with its work.
            name if name.starts_with("kworker/") => Self::named("kworker"),
            name => Self::Named(name),
        }
    }

    /// For a wait that held out for more completions than had come.
    pub fn of_batch(pose: &pose) -> Option<Self> {
        (pose.has(pose_flag::POSE_HOLDS_OUT))
            .then(|| Self::named(&format!("a wait for {} completions", pose.wanted)))
    }

    /// What an idle thread waited for, judging by what ended the wait.
    pub fn of_wait(pose: &pose, woken_by: &[u8], had_read: bool) -> Self {
        let name = || Text::from_c_bytes(&pool_name(woken_by));
        let waker = Waker::ALL.get(usize::from(pose.waker));
        Self::named(&match waker {
            Some(Waker::Worker) => "iou-wrk".into(),
            Some(Waker::Sqpoll) => "iou-sqp".into(),
            Some(Waker::App) => format!("thread {}", name()),
            Some(Waker::Process) => format!("process {}", name()),
            _ if pose.has(pose_flag::POSE_HAS_NO_WORK) => {
                format!("the timeout of {}", syscall_of(pose).unwrap_or_default())
            }
            _ if pose.has(pose_flag::POSE_USED_DISK) => DISK.into(),
            _ if !had_read => "its wakeup".into(),
            Some(Waker::Softirq) => "the network or another server".into(),
            Some(Waker::Irq) => "a timer or a device".into(),
            Some(Waker::Kthread) => "a kernel thread".into(),
            _ => return Self::Unknown,
        })
    }

    pub fn of_hold(why: u8) -> Self {
        Self::named(match hold(why.into()) {
            hold::HOLD_NAGLE => "Nagle's algorithm",
            hold::HOLD_PEER_WINDOW => "the client's full receive window",
            hold::HOLD_CONGESTION => "congestion control",
            _ => "TCP_CORK, MSG_MORE or pacing",
        })
    }
}
