//! The names of the kernel's functions.

use std::fs;

use crate::snapshot::Text;

/// In order of address. Empty if the kernel hides its addresses.
pub struct KernelSymbols(Vec<(u64, Text)>);

impl KernelSymbols {
    pub fn read() -> Self {
        Self::parse(&String::from_utf8_lossy(&fs::read("/proc/kallsyms").unwrap_or_default()))
    }

    fn parse(listing: &str) -> Self {
        let mut symbols = Vec::from_iter(listing.lines().filter_map(|line| {
            let mut fields = line.split_ascii_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok()?;
            let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
            (is_code && address != 0).then_some((address, fields.next()?.into()))
        }));
        symbols.sort_by_key(|symbol: &(u64, Text)| symbol.0);
        Self(symbols)
    }

    pub fn is_hidden(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name_at(&self, address: u64) -> Option<&Text> {
        self.0[..self.0.partition_point(|symbol| symbol.0 <= address)].last().map(|it| &it.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_has_names_and_zeros_hide_it() {
        let symbols = KernelSymbols::parse("30 t b\t[module]\n10 T a\n20 d data\n");
        let names = [0xf, 0x25, 0x30].map(|at| symbols.name_at(at).map(|name| &**name));
        assert_eq!(names, [None, Some("a"), Some("b")]);
        assert!(KernelSymbols::parse("00 T a\n").is_hidden());
    }
}
