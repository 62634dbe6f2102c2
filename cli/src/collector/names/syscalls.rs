//! Syscall names for this architecture and its 32-bit ABI, and what each call waits for.

use crate::collector::skeleton::types::{limit, syscall_kind};
use crate::snapshot::{Reason, Text};

const PER_ABI: usize = limit::SYSCALLS_PER_ABI.0 as usize;

/// Calls newer than the crate's tables. They have one number in every ABI.
const FIRST_RECENT: usize = 462;
const RECENT: &[&str] = &[
    "mseal",
    "setxattrat",
    "getxattrat",
    "listxattrat",
    "removexattrat",
    "open_tree_attr",
    "file_getattr",
    "file_setattr",
];

fn known_name(slot: usize) -> Option<&'static str> {
    #[cfg(target_arch = "aarch64")]
    use ::syscalls::{aarch64 as native, arm as compat};
    #[cfg(target_arch = "x86_64")]
    use ::syscalls::{x86 as compat, x86_64 as native};

    if let Some(name) =
        (slot % PER_ABI).checked_sub(FIRST_RECENT).and_then(|index| RECENT.get(index))
    {
        return Some(name);
    }
    if slot >= PER_ABI {
        return compat::Sysno::new(slot - PER_ABI).map(|call| call.name());
    }
    // The crate's name for arm64's call 79 is not the one that the kernel and strace use.
    native::Sysno::new(slot)
        .map(|call| if call.name() == "fstatat" { "newfstatat" } else { call.name() })
}

pub fn name(slot: usize) -> Text {
    match known_name(slot) {
        Some(name) => name.trim_start_matches("r#").into(),
        None if slot % PER_ABI == PER_ABI - 1 => "syscall_out_of_range".into(),
        None => format!("syscall_{}", slot % PER_ABI).into(),
    }
}

/// The call's kind, and the reason given to a sleep inside it.
pub fn behaviour(slot: usize) -> (syscall_kind, Reason) {
    let plain = |reason| (syscall_kind::SYSCALL_PLAIN, reason);
    match known_name(slot).unwrap_or("").trim_end_matches("_time64") {
        "io_uring_enter" => (syscall_kind::SYSCALL_URING_ENTER, Reason::UringWait),
        "io_uring_setup" => (syscall_kind::SYSCALL_URING_SETUP, Reason::Other),
        "io_uring_register" => (syscall_kind::SYSCALL_URING_REGISTER, Reason::Other),
        "munmap" => (syscall_kind::SYSCALL_UNMAP, Reason::Other),
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
            (syscall_kind::SYSCALL_EPOLL_WAIT, Reason::EpollWait)
        }
        "io_getevents" | "io_pgetevents" => (syscall_kind::SYSCALL_AIO_WAIT, Reason::AioWait),
        "io_submit" => (syscall_kind::SYSCALL_AIO_SUBMIT, Reason::Other),
        "epoll_ctl" => (syscall_kind::SYSCALL_EPOLL_CTL, Reason::Other),
        "read" => (syscall_kind::SYSCALL_READ, Reason::Other),
        "readv" | "pread64" | "preadv" | "preadv2" | "write" | "writev" | "pwrite64"
        | "pwritev" | "pwritev2" | "sendfile" | "sendfile64" | "splice" | "tee" | "vmsplice" => {
            (syscall_kind::SYSCALL_ON_FILE, Reason::Other)
        }
        "poll" | "ppoll" | "select" | "_newselect" | "pselect6" => plain(Reason::PollWait),
        "futex" | "futex_wait" | "futex_waitv" | "futex_requeue" => plain(Reason::Futex),
        "nanosleep" | "clock_nanosleep" | "restart_syscall" => plain(Reason::Sleep),
        "copy_file_range" => (syscall_kind::SYSCALL_SEND, Reason::Other),
        "connect" => (syscall_kind::SYSCALL_CONNECT, Reason::Socket),
        "accept" | "accept4" => (syscall_kind::SYSCALL_ACCEPT_OR_SYNC, Reason::Socket),
        "send" | "sendto" | "sendmsg" => (syscall_kind::SYSCALL_SEND, Reason::Socket),
        "recv" | "recvfrom" => (syscall_kind::SYSCALL_RECV, Reason::Socket),
        "recvmsg" => (syscall_kind::SYSCALL_RECVMSG, Reason::Socket),
        "sendmmsg" => (syscall_kind::SYSCALL_SENDMMSG, Reason::Socket),
        "recvmmsg" => (syscall_kind::SYSCALL_RECVMMSG, Reason::Socket),
        "socketcall" => plain(Reason::Socket),
        "fsync" | "fdatasync" | "sync_file_range" | "arm_sync_file_range" => {
            (syscall_kind::SYSCALL_ACCEPT_OR_SYNC, Reason::Disk)
        }
        "sync" | "syncfs" | "msync" => plain(Reason::Disk),
        "flock" | "fcntl" | "fcntl64" | "semop" | "semtimedop" => plain(Reason::Lock),
        "wait4" | "waitid" | "waitpid" | "vfork" | "clone" | "clone3" => plain(Reason::Child),
        "pause" | "sigsuspend" | "rt_sigsuspend" | "rt_sigtimedwait" => plain(Reason::Signal),
        "sched_yield" => plain(Reason::Yield),
        _ => plain(Reason::Other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_abi_has_its_own_names() {
        assert_eq!(name(libc::SYS_getpid as usize), "getpid");
        assert_eq!(name(PER_ABI + 20), "getpid");
        assert_eq!(name(1000), "syscall_1000");
        assert_eq!(behaviour(PER_ABI + 422).1, Reason::Futex);
    }

    #[test]
    fn the_probes_weigh_the_calls_that_the_measures_take_for_data() {
        for slot in 0..2 * PER_ABI {
            let is_weighed = behaviour(slot).0.0 >= syscall_kind::SYSCALL_SEND.0;
            let name = name(slot);
            assert_eq!(
                is_weighed,
                crate::measures::DATA_SYSCALLS.contains(&name.as_str()),
                "{name}"
            );
        }
    }
}
