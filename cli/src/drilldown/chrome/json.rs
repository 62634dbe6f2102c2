//! Writes trace events field by field. At half a million a second, building values costs too much.

use serde::Serialize;

/// Where an event is drawn.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

/// One event, closed when dropped. Every event has one before it in the file.
pub struct Event<'a> {
    out: &'a mut Vec<u8>,
    in_args: bool,
}

impl<'a> Event<'a> {
    /// The name is in parts, which must need no escaping.
    pub fn new(
        out: &'a mut Vec<u8>,
        phase: &str,
        category: &str,
        name: &[&str],
        on: Track,
    ) -> Self {
        for part in [",\n{\"ph\":\"", phase, "\",\"cat\":\"", category, "\",\"name\":\""] {
            out.extend_from_slice(part.as_bytes());
        }
        name.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        out.push(b'"');
        Self { out, in_args: false }.field("pid", on.pid).field("tid", on.tid)
    }

    pub fn field(mut self, key: &str, value: impl Serialize) -> Self {
        self.key(b",\"", key);
        self.value(value);
        self
    }

    /// In microseconds, to the nanosecond.
    pub fn time(mut self, key: &str, ns: u64) -> Self {
        self.key(b",\"", key);
        self.value(ns / 1000);
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        self.out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    /// Comes after all the fields.
    pub fn arg(mut self, key: &str, value: impl Serialize) -> Self {
        let is_first = !std::mem::replace(&mut self.in_args, true);
        self.key(if is_first { b",\"args\":{\"" } else { b",\"" }, key);
        self.value(value);
        self
    }

    pub fn arg_if(self, key: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.arg(key, value),
            None => self,
        }
    }

    pub fn flag(self, key: &str, is_set: bool) -> Self {
        self.arg_if(key, is_set.then_some(true))
    }

    fn key(&mut self, before: &[u8], key: &str) {
        self.out.extend_from_slice(before);
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
    }

    fn value(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut *self.out, &value).expect("memory takes any write");
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        self.out.extend_from_slice(if self.in_args { b"}}" } else { b"}" });
    }
}

/// A 64-bit word as text, because a viewer's numbers hold only 53 bits.
pub struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}
