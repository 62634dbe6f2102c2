//! Which frame of a stack is the program's own. Time in `memcpy` or `read` is its caller's doing.

use super::symbols::{Frame, Symbols};
use super::unwind::{NotYet, StackCopy, Unwinding};
use crate::snapshot::Text;

/// Libraries that only do as they are told. Any other may be where the program itself lives.
const SERVANTS: &[&str] = &[
    "[vdso]",
    "ld",
    "libc",
    "libm",
    "libpthread",
    "librt",
    "libdl",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libatomic",
    "liburing",
    "libaio",
    "libjemalloc",
    "libtcmalloc",
    "libtcmalloc_minimal",
    "libmimalloc",
    "libssl",
    "libcrypto",
    "libz",
    "libzstd",
    "liblz4",
];
/// How the names of such code begin, where it is linked into the program.
const SERVANT_PREFIXES: &[&str] = &[
    "__",
    "_IO_",
    "_int_",
    "_io_uring_",
    "io_uring_",
    "je_",
    "std::",
    "<std::",
    "<&std::",
    "core::",
    "<core::",
    "alloc::",
    "<alloc::",
    "syscall.",
    "internal/",
    "runtime/internal/",
];
const SERVANT_NAMES: &[&str] = &[
    "syscall", "malloc", "calloc", "realloc", "free", "memcpy", "memmove", "memset", "memcmp",
    "send", "recv", "pread", "pwrite",
];

/// Code in no file, for which the process has no perf map. Its addresses differ in every run.
pub const JIT: &str = "[jit]";
pub const UNKNOWN: &str = "[unknown]";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The innermost function of the program's own, or the innermost of all if none was reached.
    pub name: Text,
    /// The library function that it had called, or nothing.
    pub callee: Text,
}

impl Unwinding<'_> {
    pub fn caller(&mut self, copy: &StackCopy) -> Result<Caller, NotYet> {
        let mut own = None;
        let unwound = self.frames(copy, |symbols, frame, depth| {
            if !symbols.file_name(frame).is_some_and(|file| is_servant_file(file)) {
                own = Some(label(symbols, frame, depth)).filter(|name| !is_servant_name(name));
            }
            own.is_some()
        })?;
        let mut name_at =
            |depth: usize| Some(label(self.symbols, *unwound.frames.get(depth)?, depth));
        Ok(match own {
            Some(name) => {
                let callee = unwound.frames.len().checked_sub(2).and_then(name_at);
                Caller { name, callee: callee.unwrap_or_default() }
            }
            None => Caller { name: name_at(0).unwrap_or(UNKNOWN.into()), callee: Text::default() },
        })
    }
}

fn label(symbols: &mut Symbols, frame: Frame, depth: usize) -> Text {
    match frame {
        Frame::Anonymous(..) => symbols.function(frame, depth == 0).unwrap_or(JIT.into()),
        _ => symbols.name(frame, depth == 0),
    }
}

fn is_servant_file(file: &str) -> bool {
    let is_library = file.contains(".so") || file.starts_with('[');
    is_library && file.split(['.', '-']).next().is_some_and(|stem| SERVANTS.contains(&stem))
}

fn is_servant_name(name: &str) -> bool {
    SERVANT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SERVANT_NAMES.contains(&name)
        || name.parse::<syscalls::Sysno>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_s_own_libraries_and_functions_are_not_passed_over() {
        for file in
            ["libc.so.6", "libc-2.28.so", "ld-musl-x86_64.so.1", "liburing-ffi.so.2", "[vdso]"]
        {
            assert!(is_servant_file(file), "{file}");
        }
        for file in ["libcache.so", "librocksdb.so.8", "libjvm.so", "ld", "valkey-server"] {
            assert!(!is_servant_file(file), "{file}");
        }
        assert!(
            ["read", "__memmove_avx_unaligned", "std::io::copy"].into_iter().all(is_servant_name)
        );
        assert!(!["read_query", "main", "server::std::run"].into_iter().any(is_servant_name));
    }
}
