//! `turns.jsonl`, in which `compare` keeps its rounds: a header, then a line for each addition.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::display_name;
use super::lines::Lines;
use crate::measures::compare::{Rounds, Turn};

const FILE: &str = "turns.jsonl";
const FORMAT: &str = "uringtop-turns";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    #[serde(flatten)]
    rounds: Rounds,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Addition {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    turns: Vec<Turn>,
    /// Apart, so that no script takes them for turns at the load's own pace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    narrowed: Vec<Turn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    no_verdict: Option<String>,
}

pub struct TurnLog {
    file: File,
    path: PathBuf,
}

impl TurnLog {
    /// Begins with what `rounds` holds so far. An earlier log is replaced only by a whole one.
    pub fn create(folder: &Path, rounds: &Rounds) -> Result<Self> {
        let (path, draft) = (folder.join(FILE), folder.join(format!("{FILE}.new")));
        let failure = || format!("cannot write {}", display_name(&folder.join(FILE)));
        let _ = fs::remove_file(&draft);
        let mut log = Self { file: File::create_new(&draft).with_context(failure)?, path };
        let start = Rounds { turns: Vec::new(), ..rounds.clone() };
        log.append(&Header { format: FORMAT.into(), version: VERSION, rounds: start })?;
        let mut each = rounds.turns.chunk_by(|a, b| a.round == b.round);
        each.try_for_each(|round| log.add_round(round))?;
        fs::rename(&draft, &log.path).with_context(failure)?;
        Ok(log)
    }

    pub fn add_round(&mut self, turns: &[Turn]) -> Result<()> {
        let (turns, narrowed) = turns.iter().cloned().partition(|turn| turn.cpu_share.is_none());
        self.append(&Addition { turns, narrowed, ..Addition::default() })
    }

    pub fn add_note(&mut self, note: &str) -> Result<()> {
        self.append(&Addition { note: Some(note.into()), ..Addition::default() })
    }

    /// Withholds every verdict.
    pub fn refuse(&mut self, why: &str) -> Result<()> {
        self.append(&Addition { no_verdict: Some(why.into()), ..Addition::default() })
    }

    fn append(&mut self, line: &impl Serialize) -> Result<()> {
        let written = self.file.write_all((serde_json::to_string(line)? + "\n").as_bytes());
        written.with_context(|| format!("cannot write {}", display_name(&self.path)))
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    /// A last line that was cut short is passed over.
    pub fn read(folder: &Path) -> Result<Rounds> {
        let path = folder.join(FILE);
        read(&path).with_context(|| format!("cannot read {}", display_name(&path)))
    }
}

fn read(path: &Path) -> Result<Rounds> {
    let mut lines = Lines::new(File::open(path)?)?;
    lines.advance()?;
    let header = serde_json::from_slice(lines.text()).ok();
    let Some(Header { version, mut rounds, .. }) = header.filter(|it: &Header| it.format == FORMAT)
    else {
        bail!("it does not begin as `uringtop compare -o` writes it");
    };
    ensure!(version <= VERSION, "it has format version {version}; upgrade uringtop");
    while lines.advance()? {
        match serde_json::from_slice(lines.text()) {
            Ok(Addition { turns, narrowed, note, no_verdict }) => {
                rounds.turns.extend(turns.into_iter().chain(narrowed));
                rounds.notes.extend(note);
                rounds.no_verdict = no_verdict.or(rounds.no_verdict);
            }
            Err(error) if error.is_eof() && lines.at_end()? => {}
            Err(_) => bail!("line {} is not a round; mend or delete it", lines.number_of(1)),
        }
    }
    Ok(rounds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_back_its_whole_lines_wherever_it_is_cut() {
        let folder = tempfile::tempdir().unwrap();
        let turn = |round| Turn { run: "a".into(), round, work: Some(0.1), ..Turn::default() };
        let mut rounds =
            Rounds { runs: vec!["a".into()], turns: vec![turn(1)], ..Rounds::default() };
        let mut log = TurnLog::create(folder.path(), &rounds).unwrap();
        log.add_note("Slow.").and(log.refuse("unlike work")).unwrap();
        (rounds.notes, rounds.no_verdict) = (vec!["Slow.".into()], Some("unlike work".into()));
        let whole = log.file.metadata().unwrap().len();
        log.add_round(&[turn(2), turn(2)]).unwrap();
        assert_eq!(TurnLog::read(folder.path()).unwrap().turns.len(), 3);
        for length in (whole..log.file.metadata().unwrap().len() - 1).rev() {
            log.file.set_len(length).unwrap();
            assert_eq!(TurnLog::read(folder.path()).unwrap(), rounds);
        }
    }
}
