//! A symbol as its programmer would write it, the same in every build.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use crate::snapshot::Text;

/// In bytes. Templates can make a name of any length out of a short symbol.
const LONGEST_NAME: usize = 200;
const LONGEST_SYMBOL: usize = 4096;
/// What compilers add to the parts and copies that they make of a function.
const CLONES: &[&str] =
    &[".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias", "@"];

/// Refuses what does not fit, which also ends the demangler's work.
#[derive(Default)]
struct Bounded {
    text: String,
    is_cut: bool,
}

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for character in piece.chars() {
            self.is_cut |= self.text.len() >= LONGEST_NAME;
            if self.is_cut {
                return Err(fmt::Error);
            }
            self.text.push(character);
        }
        Ok(())
    }
}

impl From<Bounded> for Text {
    fn from(Bounded { text, is_cut }: Bounded) -> Self {
        Self::from(if is_cut { text + "…" } else { text })
    }
}

/// Without parameters or hashes.
pub fn readable(symbol: &[u8]) -> Text {
    let symbol = String::from_utf8_lossy(&symbol[..symbol.len().min(LONGEST_SYMBOL)]);
    let end = CLONES.iter().filter_map(|clone| symbol.find(clone)).filter(|&at| at > 0).min();
    let symbol = &symbol[..end.unwrap_or(symbol.len())];
    let mut name = Bounded::default();
    let is_whole = if !symbol.starts_with('_') {
        false
    } else if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}").is_ok()
    } else {
        let options = DemangleOptions::new().no_params().no_return_type();
        let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
        parsed.is_some_and(|cpp| cpp.structured_demangle(&mut name, &options).is_ok())
    };
    if is_whole || name.is_cut { name.into() } else { shortened(symbol) }
}

pub fn shortened(name: &str) -> Text {
    let mut short = Bounded::default();
    let _ = short.write_str(name);
    short.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_source_s() {
        for (symbol, name) in [
            ("_ZN2db5Table6rehashEm.cold", "db::Table::rehash"),
            ("_ZN2db5table6rehash17h0123456789abcdefE", "db::table::rehash"),
            ("_RNvNtCs1234_2db5table6rehash", "db::table::rehash"),
            ("dictFind.part.0.isra.0", "dictFind"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.(*Server).serve", "main.(*Server).serve"),
            ("_Znonsense", "_Znonsense"),
            ("i", "i"),
            ("\x1b[2J", "\\x1b[2J"),
        ] {
            assert_eq!(&*readable(symbol.as_bytes()), name);
        }
    }

    #[test]
    fn a_name_of_any_length_is_cut() {
        let nested = format!("_ZN{}Ev", "3abc".repeat(60));
        for symbol in [nested, "é".repeat(10_000)] {
            let name = readable(symbol.as_bytes());
            assert!(name.ends_with('…') && name.len() < LONGEST_NAME + 8, "{name}");
        }
    }
}
