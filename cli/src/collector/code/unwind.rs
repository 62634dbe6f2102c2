//! From a copy of a stack to its frames.

use std::panic::{AssertUnwindSafe, catch_unwind};

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder};

use super::spaces::Space;
use super::symbols::{Frame, Symbols};
use crate::collector::skeleton::types::stack_record;

const MOST_FRAMES: usize = 256;
/// The unwinder has no table here, so it follows the frame pointer.
const NO_TABLE: u64 = 2;

pub type Cache = CacheNative<MayAllocateDuringUnwind>;

/// It lives only until it has been unwound.
pub struct StackCopy {
    pub record: stack_record,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unwound {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Whether the last one has no caller.
    pub is_whole: bool,
}

/// A file that is needed is still being read.
pub struct NotYet;

pub struct Unwinding<'a> {
    pub space: &'a Space,
    pub symbols: &'a mut Symbols,
    pub cache: &'a mut Cache,
    /// For files that are being read.
    pub waits: bool,
}

impl Unwinding<'_> {
    /// Goes outwards until `is_enough` accepts a frame, which it is given with its depth.
    pub fn frames(
        &mut self,
        copy: &StackCopy,
        mut is_enough: impl FnMut(&mut Symbols, Frame, usize) -> bool,
    ) -> Result<Unwound, NotYet> {
        let StackCopy { record, bytes } = copy;
        let mut word_at = |address: u64| {
            let at = address.checked_sub(record.base).ok_or(())? as usize;
            let word = bytes.get(at..).and_then(|rest| rest.first_chunk()).ok_or(())?;
            Ok(u64::from_ne_bytes(*word))
        };
        let (mut registers, mut unwound) = (registers_of(record), Unwound::default());
        let mut next = self.space.frame_at(record.ip);
        while let Some(frame) = next.filter(|_| unwound.frames.len() < MOST_FRAMES) {
            if !self.symbols.prepare(frame, self.waits) && !self.waits {
                return Err(NotYet);
            }
            let depth = unwound.frames.len();
            unwound.frames.push(frame);
            if is_enough(self.symbols, frame, depth) {
                break;
            }
            let known = self.symbols.for_unwinder(frame);
            let address = known.unwrap_or(NO_TABLE);
            let address = FrameAddress::from_return_address(address)
                .filter(|_| depth > 0)
                .unwrap_or(FrameAddress::from_instruction_pointer(address));
            // The table is the target's, and its arithmetic may overflow.
            let caller = catch_unwind(AssertUnwindSafe(|| {
                let unwinder = &self.symbols.unwinder;
                unwinder.unwind_frame(address, &mut registers, self.cache, &mut word_at)
            }));
            unwound.is_whole = known.is_some() && matches!(caller, Ok(Ok(None)));
            next = caller.ok().and_then(|caller| self.space.frame_at(caller.ok()??));
        }
        Ok(unwound)
    }
}

#[cfg(target_arch = "x86_64")]
fn registers_of(record: &stack_record) -> UnwindRegsNative {
    UnwindRegsNative::new(record.ip, record.sp, record.fp)
}

/// A return address may be signed in the bits above a 48-bit address.
#[cfg(target_arch = "aarch64")]
fn registers_of(record: &stack_record) -> UnwindRegsNative {
    let mask = framehop::aarch64::PtrAuthMask(u64::MAX >> 16);
    UnwindRegsNative::new_with_ptr_auth_mask(mask, record.lr, record.sp, record.fp)
}
