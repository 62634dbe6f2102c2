//! What the running kernel offers, read from its BTF. Stable kernels backport too much for their
//! version to tell.

use std::collections::HashMap;
use std::ffi::OsStr;

use anyhow::{Result, bail};
use libbpf_rs::btf::types::{Composite, DataSec, Enum, FuncProto, MemberAttr, Typedef};
use libbpf_rs::btf::{Btf, BtfKind, BtfType, HasSize, ReferencesType};

use super::diagnosis;
use crate::snapshot::Text;

pub const OLDEST_SUPPORTED: &str = "6.1";

#[derive(Default)]
pub struct Kernel {
    pub release: String,
    /// Each tracepoint's number of arguments.
    tracepoints: HashMap<String, usize>,
    /// io_uring's opcode names, by number.
    pub opcodes: Vec<String>,
    pub multishot_flags: u64,
    pub skip_failed_flag: u32,
    pub polled_flag: u32,
    pub draining_flag: u32,
    pub compat_flag: u32,
    pub hardirq_mask: u32,
    /// On x86: from a CPU's runqueue to its preempt count and to its current task.
    pub per_cpu_distances: Option<(i64, i64)>,
    pub can_cast: bool,
    pub has_runqueue_time: bool,
    pub has_runqueue_clock: bool,
    pub has_cpu_quotas: bool,
    has_hybrid_iopoll: bool,
    has_no_iowait: bool,
}

impl Kernel {
    pub fn inspect() -> Result<Self> {
        let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
        let Ok(btf) = Btf::from_path(diagnosis::BTF_PATH) else {
            bail!(diagnosis::no_btf());
        };
        let mut kernel = Self { release, ..Self::default() };
        let mut has_allocator = false;
        for kind in btf.type_by_kind::<BtfType>() {
            match (kind.kind(), text(kind.name())) {
                (BtfKind::Typedef, name) if name.starts_with("btf_trace_") => {
                    kernel.note_tracepoint(&name["btf_trace_".len()..], kind);
                }
                (BtfKind::Enum, _) => kernel.note_enum(kind),
                (BtfKind::Func, "bpf_rdonly_cast") => kernel.can_cast = true,
                (BtfKind::Struct, "bpf_mem_alloc") => has_allocator = true,
                _ => {}
            }
        }
        // The BPF allocator makes the hash maps safe to use in interrupts. It came with 6.1, after
        // everything else that is needed.
        if !has_allocator {
            bail!(diagnosis::too_old(&kernel.release));
        }
        let has = |parent, member| member_offset(&btf, parent, member).is_some();
        kernel.has_runqueue_time = has("sched_info", "run_delay");
        kernel.has_cpu_quotas = has("cfs_bandwidth", "throttled_time");
        kernel.has_runqueue_clock = has("sched_entity", "cfs_rq");
        // Where IORING_ENTER_NO_IOWAIT is kept, upstream and in its backport to 6.1. Opening a ring
        // to ask would fail under a seccomp profile that the target need not share.
        kernel.has_no_iowait = has("ext_arg", "iowait") || has("io_wait_queue", "iowait");
        kernel.locate_preempt_count(&btf);
        Ok(kernel)
    }

    pub fn tracepoint_arguments(&self, name: &str) -> Option<usize> {
        self.tracepoints.get(name).copied()
    }

    /// The io_uring features that advice depends on.
    pub fn features(&self) -> Vec<Text> {
        let features = [
            ("defer_taskrun", self.tracepoints.contains_key("io_uring_local_work_run")),
            ("hybrid_iopoll", self.has_hybrid_iopoll),
            ("no_iowait", self.has_no_iowait),
        ];
        features.iter().filter(|(_, offered)| *offered).map(|&(name, _)| name.into()).collect()
    }

    fn note_tracepoint(&mut self, name: &str, kind: BtfType) {
        let pointer = Typedef::try_from(kind).ok().map(|typedef| typedef.referenced_type());
        let prototype = pointer.and_then(|pointer| FuncProto::try_from(pointer.next_type()?).ok());
        if let Some(prototype) = prototype {
            // The first argument is the tracer's own.
            self.tracepoints.insert(name.into(), prototype.len().saturating_sub(1));
        }
    }

    fn note_enum(&mut self, kind: BtfType) {
        let Ok(values) = Enum::try_from(kind) else { return };
        let named = || values.iter().map(|value| (text(value.name), value.value));
        match named().next() {
            Some(("IORING_OP_NOP", _)) => {
                let names = named().filter_map(|(name, _)| name.strip_prefix("IORING_OP_"));
                self.opcodes =
                    names.filter(|&name| name != "LAST").map(str::to_lowercase).collect();
            }
            Some(("REQ_F_FIXED_FILE_BIT", _)) => {
                for (name, bit) in named() {
                    match name {
                        "REQ_F_MULTISHOT_BIT" | "REQ_F_APOLL_MULTISHOT_BIT" => {
                            self.multishot_flags |= 1 << bit;
                        }
                        "REQ_F_SKIP_LINK_CQES_BIT" => self.skip_failed_flag = 1 << bit,
                        "REQ_F_POLLED_BIT" => self.polled_flag = 1 << bit,
                        "REQ_F_HYBRID_IOPOLL_STATE_BIT" => self.has_hybrid_iopoll = true,
                        _ => {}
                    }
                }
            }
            Some((first, _)) if first.starts_with("IO_RING_F_") => {
                for (name, flag) in named() {
                    match name {
                        "IO_RING_F_DRAIN_ACTIVE" => self.draining_flag = flag as u32,
                        "IO_RING_F_COMPAT" => self.compat_flag = flag as u32,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn locate_preempt_count(&mut self, btf: &Btf) {
        let mut variables = HashMap::new();
        for section in btf.type_by_kind::<DataSec>() {
            if text(section.name()) == ".data..percpu" && section.size() > 0 {
                for variable in section.iter() {
                    let name = btf.type_by_id::<BtfType>(variable.ty).and_then(|kind| kind.name());
                    variables.insert(text(name).to_owned(), i64::from(variable.offset));
                }
            }
        }
        // The series that added this variable (7.3) also moved the hard interrupt bits.
        let moved = variables.contains_key("local_interrupt_disable_state");
        self.hardirq_mask = if moved { 0x0f00_0000 } else { 0x000f_0000 };
        // From 6.2 to 6.14 both are members of one struct.
        let distance = |variable: &str, member: &str| {
            let in_struct =
                || Some(variables.get("pcpu_hot")? + member_offset(btf, "pcpu_hot", member)?);
            Some(
                variables.get(variable).copied().or_else(in_struct)?
                    - variables.get("runqueues")?,
            )
        };
        self.per_cpu_distances = distance("__preempt_count", "preempt_count")
            .zip(distance("current_task", "current_task"));
    }
}

fn text(name: Option<&OsStr>) -> &str {
    name.and_then(OsStr::to_str).unwrap_or("")
}

fn member_offset(btf: &Btf, parent: &str, member: &str) -> Option<i64> {
    fn search(btf: &Btf, parent: Composite, wanted: &str) -> Option<i64> {
        (0..parent.len()).filter_map(|index| parent.get(index)).find_map(|member| {
            let MemberAttr::Normal { offset } = member.attr else { return None };
            let inside = match text(member.name) {
                "" => search(btf, btf.type_by_id(member.ty)?, wanted)?,
                name => (name == wanted).then_some(0)?,
            };
            Some(i64::from(offset / 8) + inside)
        })
    }
    search(btf, btf.type_by_kind::<Composite>().find(|kind| text(kind.name()) == parent)?, member)
}
