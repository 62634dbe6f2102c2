//! The closed sets of values that key the tables.

use serde::{Deserialize, Serialize};

use super::table::{Field, Value};

macro_rules! keys {
    ($($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $text:literal,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name { $($(#[$meta])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl Field for $name {
            const TYPE: &str = "text";
            fn value(&self) -> Value<'_> {
                Value::Text(self.as_str())
            }
        }
    )+};
}

keys! {
    /// How a process was seen to do its I/O.
    Model {
        IoUring = "io_uring",
        Mixed = "mixed",
        Epoll = "epoll",
        Aio = "aio",
        #[default] Other = "other",
    }

    /// What a thread is, from its task flags.
    Role {
        #[default] App = "app",
        Worker = "worker",
        Sqpoll = "sqpoll",
    }

    /// Why a thread left its CPU.
    Reason {
        Preempted = "preempted",
        Yield = "yield",
        UringWait = "uring_wait",
        EpollWait = "epoll_wait",
        PollWait = "poll_wait",
        AioWait = "aio_wait",
        Disk = "disk",
        PageFault = "page_fault",
        Futex = "futex",
        Sleep = "sleep",
        Socket = "socket",
        Pipe = "pipe",
        Lock = "lock",
        Idle = "idle",
        HybridSleep = "hybrid_sleep",
        Child = "child",
        Signal = "signal",
        Exit = "exit",
        #[default] Other = "other",
    }

    /// Who woke a thread.
    Waker {
        #[default] App = "app",
        Worker = "worker",
        Sqpoll = "sqpoll",
        Process = "process",
        Kthread = "kthread",
        Irq = "irq",
        Softirq = "softirq",
    }

    /// The family of an event-loop syscall.
    Call {
        #[default] IoUringEnter = "io_uring_enter",
        Epoll = "epoll",
        Aio = "aio",
    }

    /// How a request reached its completion.
    Path {
        Inline = "inline",
        FastPoll = "fast_poll",
        Worker = "worker",
        Irq = "irq",
        Iopoll = "iopoll",
        Hybrid = "hybrid",
        PageCache = "page_cache",
        Timer = "timer",
        #[default] Other = "other",
        Unknown = "unknown",
    }

    /// Why a request went to an iou-wrk thread.
    PuntReason {
        Forced = "forced",
        Always = "always",
        #[default] WouldBlock = "would_block",
    }

    /// How a block request ended.
    DiskCompletion {
        #[default] Irq = "irq",
        Polled = "polled",
    }

    Severity {
        #[default] Info = "info",
        Warn = "warn",
        Critical = "critical",
    }
}

impl Reason {
    pub fn is_voluntary(self) -> bool {
        !matches!(self, Self::Preempted | Self::Yield)
    }
}

impl Model {
    /// The model of a process that was seen to do both.
    pub fn and(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::IoUring, Self::Mixed | Self::Epoll) => Self::Mixed,
            (first, _) => first,
        }
    }
}
