use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use uringtop::args::UsageError;
use uringtop::commands::Cli;

fn main() -> ExitCode {
    match parse_arguments().run() {
        Ok(status) => ExitCode::from(status),
        Err(error) if reader_went_away(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "uringtop: {error:#}");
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

fn reader_went_away(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let from_json = cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
        let kind = from_json.or(cause.downcast_ref().map(io::Error::kind));
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
