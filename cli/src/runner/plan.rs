//! What to run, and when to stop.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use serde::Deserialize;

use super::{Narrow, User};
use crate::measures::compare::Limit;
use crate::snapshot::Text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// Names the case in the progress.
    pub title: String,
    /// Where the commands run.
    pub home: PathBuf,
    /// Holds the variants' folders.
    pub folder: PathBuf,
    /// The baseline comes first.
    pub variants: Vec<Variant>,
    /// Every turn gets a new server, and no round is a warm-up.
    pub restart: bool,
    pub quiet_rounds: usize,
    pub traced_rounds: usize,
    /// As a fraction. Zero is never reached.
    pub precision: f64,
    /// What is left for quiet rounds, and what the warm-up may take.
    pub quiet_seconds: Option<f64>,
    pub warm_up_seconds: f64,
    /// What the traced rounds may take, after the first two.
    pub traced_seconds: Option<f64>,
    /// They take longer while a variant has used less CPU time in them than this.
    pub traced_cpu_seconds: f64,
    pub narrow: Narrow,
    /// What the rounds that time a server's replies may take.
    pub timed_seconds: f64,
    /// From SIGTERM to SIGKILL.
    pub grace_seconds: f64,
    /// For the recordings, which also get `variant` and `repeat`.
    pub labels: BTreeMap<Text, Text>,
    /// For everything, from the first server's start to the last one's end.
    #[serde(skip)]
    pub deadline: Option<Instant>,
    #[serde(skip)]
    pub limits: Vec<Limit>,
    /// Runs the commands, and owns the files.
    #[serde(skip)]
    pub user: Option<User>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub name: String,
    /// Within the plan's.
    pub folder: PathBuf,
    /// Without one, the load itself is measured.
    pub server: Option<Script>,
    /// Without one, a server is ready once its port takes a connection.
    pub ready: Option<Script>,
    pub warmup: Option<Script>,
    pub load: Script,
    /// Zero for any free one.
    pub port: u16,
    pub server_cpus: Vec<usize>,
    pub load_cpus: Vec<usize>,
    /// As in `--probes`.
    pub probes: Vec<String>,
    pub timeout: f64,
    pub ready_timeout: f64,
    /// Whether the server is stopped between its turns.
    pub pause: bool,
}

/// A shell command, with gaps for what is known only once its variant starts.
#[derive(Default, Deserialize)]
pub struct Script(Vec<Piece>);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Text(String),
    Port,
    /// The folder of the commands' output.
    Run,
}

impl Script {
    pub const PORT: &str = "{port}";

    pub fn with_ports(text: &str) -> Self {
        let pieces =
            text.split(Self::PORT).flat_map(|text| [Piece::Port, Piece::Text(text.into())]);
        Self(pieces.skip(1).collect())
    }

    pub fn fill(&self, port: u16, folder: &str) -> String {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Port => port.to_string(),
            Piece::Run => shlex::try_quote(folder).unwrap_or_default().into_owned(),
        };
        self.0.iter().map(fill).collect()
    }
}
