//! A file's `.eh_frame`, which compilers leave even in stripped programs. It tells how to get from
//! each function to its caller, and so also where functions begin and end.

use std::ops::Range;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, CieOrFde, EhFrame, EndianSlice,
    LittleEndian, Operation, UnwindSection,
};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Bounds the time that one step of unwinding takes. The largest real functions have a tenth.
const LONGEST_ENTRY: usize = 1 << 18;
const LONGEST_COMMON_PART: usize = 256;

pub struct FrameTable {
    data: Arc<[u8]>,
    address: u64,
    /// In order of address.
    functions: Vec<Range<u64>>,
}

impl FrameTable {
    /// None for a table that is corrupt, or that could keep the unwinder busy.
    pub fn parse(data: &[u8], address: u64) -> Option<Self> {
        let mut section = EhFrame::new(data, LittleEndian);
        section.set_address_size(8);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let (mut entries, mut functions) = (section.entries(&bases), Vec::new());
        let mut checked = None;
        while let Some(entry) = entries.next().ok()? {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(EhFrame::cie_from_offset).ok()?;
            let common = entry.cie();
            let ends = |steps| always_ends(steps, &section, common.encoding());
            let is_new = checked.replace(common.offset()) != Some(common.offset());
            if entry.entry_len() > LONGEST_ENTRY
                || common.entry_len() > LONGEST_COMMON_PART
                || is_new && !ends(common.instructions(&section, &bases))
                || !ends(entry.instructions(&section, &bases))
            {
                return None;
            }
            functions.push(entry.initial_address()..entry.end_address());
        }
        functions.sort_unstable_by_key(|function| function.start);
        functions.shrink_to_fit();
        Some(Self { data: data.into(), address, functions })
    }

    /// With the unwinder's own index.
    pub fn bytes(&self) -> usize {
        self.data.len() + size_of_val(&self.functions[..]) * 3 / 2
    }

    pub fn start_of_function(&self, address: u64) -> Option<u64> {
        let before = &self.functions[..self.functions.partition_point(|it| it.start <= address)];
        before.last().filter(|function| function.contains(&address)).map(|function| function.start)
    }

    /// For an unwinder that finds the file's `lowest` address at the start of `place`.
    pub fn module(&self, place: Range<u64>, lowest: u64) -> Module<Arc<[u8]>> {
        let sections = ExplicitModuleSectionInfo {
            base_svma: lowest,
            eh_frame_svma: Some(self.address..self.address.saturating_add(self.data.len() as u64)),
            eh_frame: Some(Arc::clone(&self.data)),
            ..ExplicitModuleSectionInfo::default()
        };
        Module::new(String::new(), place.clone(), place.start, sections)
    }
}

/// A rule can hold a program, which the unwinder would run to its end. Compilers write no jumps.
fn always_ends<'a>(
    mut steps: CallFrameInstructionIter<'_, Bytes<'a>>,
    section: &EhFrame<Bytes<'a>>,
    encoding: gimli::Encoding,
) -> bool {
    use CallFrameInstruction::{DefCfaExpression, Expression, ValExpression};
    while let Ok(Some(step)) = steps.next() {
        let (DefCfaExpression { expression }
        | Expression { expression, .. }
        | ValExpression { expression, .. }) = step
        else {
            continue;
        };
        let Ok(program) = expression.get(section) else { return false };
        let mut operations = program.operations(encoding);
        while let Ok(Some(operation)) = operations.next() {
            if matches!(operation, Operation::Bra { .. } | Operation::Skip { .. }) {
                return false;
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One function, at 0x1000 to 0x1020, whose frame's address this program computes.
    fn table(program: [u8; 6]) -> Vec<u8> {
        let common = [12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0, 0, 0];
        let (head, rule) = ([28, 0, 0, 0, 20, 0, 0, 0], [0x0f, 6]);
        [&common[..], &head, &0x1000u64.to_le_bytes(), &0x20u64.to_le_bytes(), &rule, &program]
            .concat()
    }

    #[test]
    fn functions_have_ends_and_a_rule_that_loops_is_refused() {
        let (stack_pointer, nothing, back) = (0x77, 0x96, 0x2f);
        let plain = table([stack_pointer, 8, nothing, nothing, nothing, nothing]);
        let plain = FrameTable::parse(&plain, 0).unwrap();
        let starts = [0xfff, 0x1000, 0x101f, 0x1020].map(|at| plain.start_of_function(at));
        assert_eq!(starts, [None, Some(0x1000), Some(0x1000), None]);
        assert!(
            FrameTable::parse(&table([stack_pointer, 8, back, 0xfd, 0xff, nothing]), 0).is_none()
        );
    }
}
