//! What io_uring's numbers mean: the traits of each opcode, and the names of setup flags.

use crate::collector::skeleton::types::{feature_bit, op_trait, registration};
use crate::snapshot::{Feature, Text};

/// With this set-up flag, the ring keeps no count of its submissions.
pub const SQ_REWIND: u32 = 1 << 20;
/// With this one, it counts a large SQE twice.
pub const SQE_MIXED: u32 = 1 << 19;

/// Opcodes go by name, so one that is new to this list is still counted, with no trait.
const TRAITS: &[(op_trait, &str)] = &[
    (op_trait::OP_READ_WRITE, READS_AND_WRITES),
    (op_trait::OP_MOVES_BYTES, READS_AND_WRITES),
    (op_trait::OP_MOVES_BYTES, TRANSFERS),
    (op_trait::OP_HAS_FILE, READS_AND_WRITES),
    (op_trait::OP_HAS_FILE, TRANSFERS),
    (
        op_trait::OP_HAS_FILE,
        "fsync sync_file_range fallocate ftruncate fadvise fsetxattr fgetxattr close accept connect bind \
         listen shutdown poll_add epoll_wait uring_cmd uring_cmd128",
    ),
    (op_trait::OP_COMMAND, "uring_cmd uring_cmd128"),
    (op_trait::OP_TIMER, "timeout link_timeout"),
    (op_trait::OP_WAITS_UNSEEN, "uring_cmd uring_cmd128 futex_wait futex_waitv waitid poll_add"),
    (
        op_trait::OP_ALWAYS_ASYNC,
        "fsync sync_file_range fallocate ftruncate madvise statx renameat unlinkat mkdirat symlinkat linkat \
         setxattr fsetxattr getxattr fgetxattr splice tee shutdown",
    ),
    (op_trait::OP_SOMETIMES_ASYNC, "openat openat2 fadvise"),
    (op_trait::OP_ZERO_COPY, "send_zc sendmsg_zc"),
    (op_trait::OP_SYNCS, "fsync sync_file_range"),
    (op_trait::OP_POLL_ADD, "poll_add"),
    (op_trait::OP_TIMEOUT, "timeout"),
    (op_trait::OP_NOP, "nop nop128"),
    (op_trait::OP_RECEIVES, "recv recvmsg"),
    (op_trait::OP_SOCKET_FLAGS, "send sendmsg send_zc sendmsg_zc recv recvmsg"),
    (op_trait::OP_VECTORED, "readv readv_fixed writev writev_fixed sendmsg sendmsg_zc recvmsg"),
];
const READS_AND_WRITES: &str =
    "read readv read_fixed readv_fixed write writev write_fixed writev_fixed";
const TRANSFERS: &str =
    "send sendmsg send_zc sendmsg_zc recv recvmsg recv_zc read_multishot splice tee";

pub fn traits_of(op: &str) -> u16 {
    let has = |(_, ops): &&(op_trait, &str)| ops.split(' ').any(|name| name == op);
    TRAITS.iter().filter(has).fold(0, |all, (one, _)| all | one.0 as u16)
}

const FEATURES: &[(feature_bit, Feature)] = &[
    (feature_bit::USES_FIXED_FILE, Feature::FixedFile),
    (feature_bit::USES_FIXED_BUFFER, Feature::FixedBuffer),
    (feature_bit::USES_BUFFER_SELECT, Feature::BufferSelect),
    (feature_bit::USES_MULTISHOT, Feature::Multishot),
    (feature_bit::USES_POLL_FIRST, Feature::PollFirst),
    (feature_bit::USES_BUNDLE, Feature::Bundle),
    (feature_bit::USES_LINK, Feature::Link),
    (feature_bit::USES_DRAIN, Feature::Drain),
    (feature_bit::USES_ASYNC, Feature::Async),
    (feature_bit::USES_SKIP_CQE, Feature::SkipCqe),
];

/// The features of a request, from the probes' bits and its opcode.
pub fn features(op: &str, bits: u32) -> impl Iterator<Item = Feature> {
    let uses = move |&&(bit, feature): &&(feature_bit, Feature)| match feature {
        Feature::FixedBuffer if op.ends_with("_fixed") => true,
        // The kernel runs a bundle of sends as one, though nobody asked for that.
        Feature::Multishot if op.starts_with("send") => false,
        _ => bits & bit.0 != 0,
    };
    FEATURES.iter().filter(uses).map(|&(_, feature)| feature)
}

const REGISTRATIONS: &[(registration, &str)] = &[
    (registration::REGISTERED_FILES, "files"),
    (registration::REGISTERED_BUFFERS, "buffers"),
    (registration::REGISTERED_PROVIDED_BUFFERS, "provided_buffers"),
    (registration::REGISTERED_RING_FD, "ring_fd"),
    (registration::REGISTERED_EVENTFD, "eventfd"),
    (registration::REGISTERED_NAPI, "napi"),
];

pub fn registrations(bits: u32) -> Vec<Text> {
    REGISTRATIONS
        .iter()
        .filter(|(bit, _)| bits & bit.0 != 0)
        .map(|&(_, name)| name.into())
        .collect()
}

const SETUP_FLAGS: &[&str] = &[
    "IOPOLL",
    "SQPOLL",
    "SQ_AFF",
    "CQSIZE",
    "CLAMP",
    "ATTACH_WQ",
    "R_DISABLED",
    "SUBMIT_ALL",
    "COOP_TASKRUN",
    "TASKRUN_FLAG",
    "SQE128",
    "CQE32",
    "SINGLE_ISSUER",
    "DEFER_TASKRUN",
    "NO_MMAP",
    "REGISTERED_FD_ONLY",
    "NO_SQARRAY",
    "HYBRID_IOPOLL",
    "CQE_MIXED",
    "SQE_MIXED",
    "SQ_REWIND",
];

pub fn setup_flags(flags: u32) -> Vec<Text> {
    let name = |bit: usize| {
        SETUP_FLAGS.get(bit).map_or_else(|| format!("BIT_{bit}").into(), |&name| name.into())
    };
    (0..32).filter(|bit| (flags >> bit) & 1 == 1).map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_named_even_when_new() {
        assert_eq!(setup_flags(1 | (1 << 17) | (1 << 30)), ["IOPOLL", "HYBRID_IOPOLL", "BIT_30"]);
    }
}
