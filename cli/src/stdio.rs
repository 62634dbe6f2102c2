//! Standard streams that their reader may have closed.

use std::io::{self, Write};

use anyhow::Result;

/// Writes a message to standard error, which may be closed.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("uringtop: {message}\n").as_bytes());
}

/// A reader that has had enough, such as `head`, is no failure.
pub fn ignore_closed_pipe(written: Result<()>) -> Result<()> {
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let from_json = cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
        let kind = from_json.or(cause.downcast_ref().map(io::Error::kind));
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
