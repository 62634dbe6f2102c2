//! `--expect`: the findings that a program raises on purpose.

use crate::snapshot::{Finding, Severity, Snapshot, Text};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Expected {
    /// A finding that is raised on purpose, by any process or by those called NAME. It is shown as
    /// info, and trips no gate or alert
    #[arg(long, value_name = "FINDING[:NAME]", value_delimiter = ',', value_parser = parse)]
    expect: Vec<(&'static str, Option<Text>)>,
}

fn parse(text: &str) -> Result<(&'static str, Option<Text>), String> {
    const LONGEST_NAME: usize = 15;
    let (id, name) = text.split_once(':').map_or((text, None), |(id, name)| (id, Some(name)));
    if name.is_some_and(|name| name.is_empty() || name.len() > LONGEST_NAME) {
        return Err("give a process's name as the kernel keeps it, of 1 to 15 bytes".into());
    }
    let known = super::ids().find(|known| *known == id);
    let ids = || format!("give one of {}", Vec::from_iter(super::ids()).join(", "));
    Ok((known.ok_or_else(ids)?, name.map(Text::from)))
}

impl Expected {
    pub fn is_empty(&self) -> bool {
        self.expect.is_empty()
    }

    pub fn mark(&self, snapshot: &mut Snapshot) {
        let Snapshot { findings, processes, .. } = snapshot;
        let is_called = |found: &Finding, name: &Text| {
            processes
                .iter()
                .any(|it| [found.pid, found.service].contains(&it.pid) && it.comm == *name)
        };
        for found in findings.iter_mut() {
            if self.expect.iter().any(|(id, name)| {
                found.id == *id && name.as_ref().is_none_or(|name| is_called(found, name))
            }) {
                (found.expected, found.severity) = (true, Severity::Info);
            }
        }
        findings.sort_by_key(|found| std::cmp::Reverse(found.severity));
    }
}
