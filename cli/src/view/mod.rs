//! The full-screen view of a measurement or a recording.

mod source;

pub use source::{Feed, Options, Source, Timeline};

/// Takes over the terminal until the user quits or a live source ends.
pub fn run(_source: &mut dyn Source, _options: Options) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
