//! Stacks in pprof's format, a gzipped protocol buffer. Its field numbers are from profile.proto.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::profile::{LABELS, Profile, Stack, Weights};
use crate::snapshot::{Nanos, Replies, Text};

const TIME: &str = "time";
/// The comments that hold what was served, each followed by a number.
const SERVED: [&str; 3] = ["requests: ", "bytes received: ", "bytes sent: "];
/// In all the stacks of a file that is read. A short file can name a long frame many times.
const MOST_FRAME_BYTES: usize = 1 << 30;

/// Every `i64` that is not an amount is an index into `strings`.
#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}

#[derive(Default)]
struct Writer {
    file: File,
    indexes: FxHashMap<String, i64>,
    /// By the index of the function's name.
    locations: FxHashMap<i64, u64>,
}

impl Writer {
    fn string(&mut self, text: &str) -> i64 {
        *self.indexes.entry(text.into()).or_insert_with(|| {
            self.file.strings.push(text.into());
            self.file.strings.len() as i64 - 1
        })
    }

    /// A function has one location, of the same id.
    fn location(&mut self, function: &str) -> u64 {
        let name = self.string(function);
        *self.locations.entry(name).or_insert_with(|| {
            let id = self.file.functions.len() as u64 + 1;
            self.file.functions.push(Function { id, name });
            self.file.locations.push(Location {
                id,
                mapping: 1,
                lines: vec![Line { function: id }],
            });
            id
        })
    }
}

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::default();
    writer.string("");
    // It tells pprof not to look for the program.
    writer.file.mappings.push(Mapping { id: 1, has_functions: true });
    let kinds = [(profile.events.as_deref().unwrap_or("events"), "count"), (TIME, "nanoseconds")];
    let kinds = &kinds[..1 + usize::from(profile.is_timed)];
    for (name, unit) in kinds {
        let kind = ValueType { name: writer.string(name), unit: writer.string(unit) };
        writer.file.default_sample_type = kind.name;
        writer.file.sample_types.push(kind);
    }
    for (Stack { labels, calls }, Weights { count, time }) in &profile.stacks {
        let locations = calls.iter().rev().map(|call| writer.location(call)).collect();
        let labels = LABELS.iter().zip(labels);
        let labels =
            labels.map(|(key, text)| Label { key: writer.string(key), text: writer.string(text) });
        let values = [*count as i64, time.0 as i64][..kinds.len()].to_vec();
        let sample = Sample { locations, values, labels: labels.collect() };
        writer.file.samples.push(sample);
    }
    let Replies { count, bytes_in, bytes_out, .. } = profile.replies;
    for (name, amount) in SERVED.iter().zip([count, bytes_in, bytes_out]).filter(|it| it.1 > 0) {
        let comment = writer.string(&format!("{name}{amount}"));
        writer.file.comments.push(comment);
    }
    writer.file.duration_nanos = profile.duration.0 as i64;
    let mut zipped = GzEncoder::new(out, Compression::default());
    zipped.write_all(&writer.file.encode_to_vec())?;
    zipped.finish().map(drop)
}

/// One that `write` wrote, once it is unzipped.
pub fn read(bytes: &[u8]) -> Result<Profile> {
    let file = File::decode(bytes)?;
    let string = |index: i64| file.strings.get(index as usize).context("a name is missing");
    let text = |index: i64| string(index).map(|it| Text::from(it.as_str()).to_string());
    let names = file.functions.iter().map(|function| Ok((function.id, text(function.name)?)));
    let names: FxHashMap<u64, String> = names.collect::<Result<_>>()?;
    let served = SERVED.map(|name| {
        let mut comments = file.comments.iter().filter_map(|&comment| string(comment).ok());
        comments.find_map(|comment| comment.strip_prefix(name)?.parse().ok()).unwrap_or(0)
    });
    let [count, bytes_in, bytes_out] = served;
    let mut profile = Profile {
        events: Some(text(file.sample_types.first().context("it counts nothing")?.name)?),
        is_timed: file.sample_types.len() > 1,
        duration: Nanos(file.duration_nanos as u64),
        replies: Replies { count, bytes_in, bytes_out, ..Replies::default() },
        ..Profile::default()
    };
    let mut frame_bytes = 0;
    let mut kept = |name: String| {
        frame_bytes += name.len() + size_of::<String>();
        ensure!(frame_bytes < MOST_FRAME_BYTES, "its stacks take over 1 GiB");
        Ok(name)
    };
    for Sample { locations, values, labels } in &file.samples {
        let keys = labels.iter().map(|label| string(label.key).ok().map(String::as_str));
        let is_ours = (3..=LABELS.len()).contains(&labels.len())
            && keys.zip(LABELS).all(|(key, ours)| key == Some(ours));
        ensure!(is_ours, "another program wrote it");
        let labels = labels.iter().map(|label| kept(text(label.text)?)).collect::<Result<_>>()?;
        let call = |id| kept(names.get(id).context("a function is missing")?.clone());
        let calls = locations.iter().rev().map(call).collect::<Result<_>>()?;
        let value = |at: usize| values.get(at).map_or(0, |&value| value.max(0) as u64);
        profile.add(Stack { labels, calls }, Weights { count: value(0), time: Nanos(value(1)) });
    }
    Ok(profile)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn what_is_written_is_read_and_a_part_of_it_is_refused() {
        let replies = Replies { count: 7, bytes_in: 70, ..Replies::default() };
        let events = Some("samples".into());
        let mut profile = Profile { events, is_timed: true, replies, ..Profile::default() };
        for calls in [vec!["main", "a;b", "main"], vec![]] {
            let labels = ["app", "user", "main"].map(String::from).into();
            let stack = Stack { labels, calls: calls.into_iter().map(String::from).collect() };
            profile.add(stack, Weights { count: 2, time: Nanos(3) });
        }
        let (mut zipped, mut bytes) = (Vec::new(), Vec::new());
        write(&profile, &mut zipped).unwrap();
        flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut bytes).unwrap();
        assert_eq!(read(&bytes).unwrap(), profile);
        assert!((0..bytes.len() / 2).all(|length| read(&bytes[..length]).is_err()));
    }
}
