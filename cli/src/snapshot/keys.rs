//! The closed sets of values that key the tables.
//!
//! Each must read `other`, under which a newer file's values count. A set that measures no such
//! thing ends in `| Other`, which is not in `ALL` and so is no index.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::table::{Field, Value};

macro_rules! keys {
    ($($(#[$doc:meta])* $name:ident { $($variants:tt)+ } $(| $other:ident)?)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
        #[derive(VariantArray, VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)+ $($other)? }

        impl $name {
            const MEASURED: usize =
                <Self as VariantArray>::VARIANTS.len() $(- [Self::$other].len())?;
            pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS.split_at(Self::MEASURED).0;

            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl Field for $name {
            const TYPE: &str = "text";
            const VALUES: &[&str] = <Self as VariantNames>::VARIANTS.split_at(Self::MEASURED).0;
            fn value(&self) -> Value<'_> {
                Value::Text(self.as_str())
            }
        }
    )+};
}

keys! {
    /// How a process was seen to do its I/O.
    Model {
        IoUring,
        Mixed,
        Epoll,
        Aio,
        #[default] Other,
    }

    /// What a thread is, from its task flags.
    Role {
        #[default] #[serde(alias = "other")] App,
        Worker,
        Sqpoll,
    }

    /// Why a thread left its CPU.
    Reason {
        Preempted,
        Yield,
        UringWait,
        EpollWait,
        PollWait,
        AioWait,
        Disk,
        PageFault,
        Futex,
        Sleep,
        Socket,
        Pipe,
        Lock,
        Idle,
        HybridSleep,
        Child,
        Signal,
        Exit,
        #[default] Other,
    }

    /// What a thread slept for.
    Sleep {
        Events,
        Socket,
        Disk,
        Futex,
        Kernel,
        Timer,
        #[default] #[serde(alias = "other")] Unseen,
    }

    /// Who woke a thread.
    Waker {
        #[default] App,
        Worker,
        Sqpoll,
        Process,
        Kthread,
        Irq,
        Softirq,
    } | Other

    /// The family of an event-loop syscall.
    Call {
        #[default] IoUringEnter,
        Epoll,
        Aio,
    } | Other

    /// How a request reached its completion.
    Path {
        Inline,
        FastPoll,
        Worker,
        Irq,
        Iopoll,
        Hybrid,
        PageCache,
        Timer,
        #[default] Other,
        Unknown,
        Notification,
    }

    /// Why a request went to an iou-wrk thread.
    PuntReason {
        Forced,
        Always,
        #[default] WouldBlock,
        Drain,
    } | Other

    /// How a file kept work waiting.
    Trouble {
        #[default] Punt,
        Submit,
        Blocked,
    } | Other

    /// Why it did.
    FileReason {
        NoNowait,
        BufferedWrite,
        Extends,
        Sync,
        Forced,
        Always,
        Drain,
        WouldBlock,
        Inline,
        Disk,
        Lock,
        #[default] Other,
    }

    /// What a socket is for.
    SocketKind {
        #[default] Listener,
        Udp,
        Tcp,
    } | Other

    /// What memory holds.
    MemoryKind {
        #[default] Own,
        Sockets,
        Rings,
        Provided,
    } | Other

    /// What the kernel does for a process outside its threads.
    OutsideKind {
        #[default] Network,
        Peers,
        Disk,
    } | Other

    /// How a block request ended.
    DiskCompletion {
        #[default] Irq,
        Polled,
    } | Other

    /// Where work waited.
    Stage {
        #[default] Socket,
        Runqueue,
        TaskWork,
        Reap,
        Nagle,
    } | Other

    /// What the thread that owed a reply, or that ran an event loop, was doing meanwhile.
    Holdup {
        #[default] Cpu,
        Queue,
        Blocked,
        Runqueue,
        Throttled,
        Waiting,
        Network,
    } | Other

    /// What is ready and not taken, or is held after its owner let go.
    BacklogKind {
        #[default] Unsubmitted,
        Deferred,
        Unreaped,
        Closed,
        Piled,
        Unread,
    } | Other

    /// What a request may use.
    Feature {
        #[default] FixedFile,
        FixedBuffer,
        BufferSelect,
        Multishot,
        PollFirst,
        Bundle,
        Link,
        Drain,
        Async,
        SkipCqe,
    } | Other

    /// What happened to the memory of a request in flight.
    HazardKind {
        #[default] Overlap,
        Unmapped,
        Unregistered,
    } | Other

    /// What a CPU was doing.
    Activity {
        User,
        Syscall,
        Epoll,
        Aio,
        UringSubmit,
        UringPoll,
        UringComplete,
        UringWait,
        UringWorker,
        Spin,
        NetSend,
        NetRecv,
        NetConnect,
        NetSoftirq,
        File,
        Block,
        Copy,
        Memory,
        Scheduler,
        Lock,
        Irq,
        Bpf,
        Tracing,
        #[default] Other,
        Unsampled,
    }

    Severity {
        #[default] Info,
        Warn,
        #[serde(alias = "other")] Critical,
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
