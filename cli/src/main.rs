use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use uringtop::args::UsageError;
use uringtop::commands::Cli;

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(status) => ExitCode::from(status),
        Err(error) if reader_went_away(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "uringtop: {error:#}");
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

fn reader_went_away(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let from_json = cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
        let kind = from_json.or(cause.downcast_ref().map(io::Error::kind));
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
