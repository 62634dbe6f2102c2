use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use uringtop::args::UsageError;
use uringtop::commands::Cli;
use uringtop::stdio::{is_closed_pipe, say};

fn main() -> ExitCode {
    match parse_arguments().run() {
        Ok(status) => ExitCode::from(status),
        // A subcommand that has a status to give, its command's or its gate's, never gets here.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(&format!("{error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

/// A bare word is a mistyped subcommand, a PID or a command, and clap cannot know which.
fn parse_arguments() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        let is_bare_word = |kind| {
            error.get(kind).is_some_and(|word: &ContextValue| !word.to_string().starts_with('-'))
        };
        if error.kind() == ErrorKind::UnknownArgument && is_bare_word(ContextKind::InvalidArg) {
            let tips = [
                "a subcommand comes first: `uringtop stat --json`; `uringtop --help` lists them",
                "name a process with `-p PID` or `--comm NAME`, or start one with `-- COMMAND`",
            ];
            error.insert(
                ContextKind::Suggested,
                ContextValue::StyledStrs(tips.map(Into::into).into()),
            );
        }
        error.exit()
    })
}
