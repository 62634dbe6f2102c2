//! `compare --sweep`: one whole comparison for each value of a variable, each in its own folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Args, Played, names_of, play};
use crate::commands::explain::{self, Answer};
use crate::measures::compare::Curves;
use crate::recording::{TurnLog, display_name};
use crate::render::curve;
use crate::runner::{Narrow, User};
use crate::snapshot::Text;
use crate::stdio::{ignore_closed_pipe, say};

const FILE: &str = "sweep.json";
const MOST_VALUES: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Variable {
    name: String,
    values: Vec<String>,
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, values) = text.split_once('=').unwrap_or_default();
        let mut values = Vec::from_iter(values.split(',').map(|it| it.trim().to_owned()));
        let is_word = |text: &str, marks: &str| {
            !text.is_empty()
                && text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
        };
        if !is_word(name, "_-") || name == "port" || !values.iter().all(|it| is_word(it, "._-")) {
            return Err(
                "give a name other than port, and its values, such as rate=10000,20000".into()
            );
        }
        if !(2..=MOST_VALUES).contains(&values.len())
            || BTreeSet::from_iter(&values).len() < values.len()
        {
            return Err(format!(
                "give 2 to {MOST_VALUES} different values, without thousands separators"
            ));
        }
        // A curve runs from the lightest load up. Values that are no numbers keep their order.
        if values.iter().all(|it| it.parse::<f64>().is_ok()) {
            let number = |text: &String| text.parse::<f64>().unwrap_or_default();
            values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        }
        Ok(Self { name: name.into(), values })
    }
}

impl Variable {
    /// What stands for it in a command.
    pub fn gap(&self) -> String {
        format!("{{{}}}", self.name)
    }
}

fn folder_of(root: &Path, index: usize) -> PathBuf {
    root.join(format!("value-{}", index + 1))
}

pub(super) fn run(
    args: &Args,
    variable: &Variable,
    root: &Path,
    deadline: Instant,
    user: Option<User>,
) -> Result<u8> {
    fs::write(root.join(FILE), serde_json::to_vec(variable)?)
        .with_context(|| format!("cannot write to {}", display_name(root)))?;
    User::give(user.as_ref(), &root.join(FILE));
    let names = if args.names.is_empty() { names_of(&args.commands) } else { args.names.clone() };
    let (mut status, mut answers) = (0, 0);
    for (index, value) in variable.values.iter().enumerate() {
        let (now, label) = (Instant::now(), format!("{}={value}", variable.name));
        let time_limit = deadline.duration_since(now) / (variable.values.len() - index) as u32;
        let fill = |command: &String| command.replace(&variable.gap(), value);
        let own = Args {
            commands: args.commands.iter().map(fill).collect(),
            load: args.load.as_ref().map(fill),
            names: names.clone(),
            narrow: Some(Narrow::Off),
            time_limit,
            ..args.clone()
        };
        say(&format!("{label} ({} of {})", index + 1, variable.values.len()));
        let folder = folder_of(root, index);
        User::make_folder(user.as_ref(), &folder)?;
        let Played { rounds, failures, status: ending, has_answer } =
            play(&own, &folder, now + time_limit, user.clone())?;
        let refusal = rounds.no_verdict.filter(|_| failures.is_empty() && ending.is_none());
        failures.iter().chain(&refusal).for_each(|why| say(&format!("at {label}: {why}")));
        status = status.max(ending.unwrap_or((!failures.is_empty() || !has_answer).into()));
        answers += usize::from(has_answer);
        if status > 128 {
            break;
        }
    }
    if answers > 0 {
        ignore_closed_pipe(print(root, args.json))?;
    }
    Ok(status)
}

pub fn is_in(folder: &Path) -> bool {
    folder.join(FILE).is_file()
}

/// The curves of the values that were measured, with the answer for the last of them.
pub fn print(root: &Path, json: bool) -> Result<()> {
    let path = root.join(FILE);
    let read = || anyhow::Ok(serde_json::from_slice::<Variable>(&fs::read(&path)?)?);
    let variable = read().with_context(|| format!("cannot read {}", display_name(&path)))?;
    let (name, mut answers, mut notes) = (Text::from(&*variable.name), Vec::new(), Vec::new());
    for (index, value) in variable.values.iter().enumerate() {
        let (folder, value) = (folder_of(root, index), Text::from(value.as_str()).to_string());
        let rounds = TurnLog::is_in(&folder).then(|| TurnLog::read(&folder)).transpose()?;
        let answer = rounds.map(|rounds| explain::of_rounds(&rounds, &folder)).transpose()?;
        match answer {
            Some(answer) if !answer.verdicts.is_empty() => answers.push((value, answer)),
            _ => {
                let why =
                    answer.and_then(|it| it.no_verdict).unwrap_or("it was not reached".into());
                notes.push(format!("{name}={value} has no point: {why}."));
            }
        }
    }
    ensure!(!answers.is_empty(), "no value of the sweep was measured. {}", notes.join(" "));
    let (curves, mut last) = Curves::of(&name, answers);
    last.notes.splice(..0, notes);
    let mut out = io::stdout().lock();
    if json {
        #[derive(Serialize)]
        struct Swept<'a> {
            #[serde(flatten)]
            answer: Answer<'a>,
            sweep: &'a Curves,
        }
        let mut answer = Answer::new(&last, None);
        answer.summary = curve::sentences(&curves, &last);
        writeln!(out, "{}", serde_json::to_string(&Swept { answer, sweep: &curves })?)?;
    } else {
        curve::lines(&curves, &last).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(())
}
