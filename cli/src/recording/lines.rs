//! A file, compressed or not, as a series of JSON texts of bounded size.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::LINE_LIMIT;

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// `pzstd` starts its files with a skippable frame.
const SKIPPABLE_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";
/// What `2>&1` and `nohup` leave between the Snapshots.
const MESSAGES: [&[u8]; 2] = [b"uringtop: ", b"nohup: "];

pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    text: Vec<u8>,
    number: u64,
    frame_is_cut: bool,
}

impl Lines {
    pub fn new(mut input: impl Read + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(ZSTD_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let compressed = ZSTD_MAGIC.starts_with(&magic) || magic == SKIPPABLE_MAGIC;
        let input = io::Cursor::new(magic).chain(input);
        let bytes: Box<dyn Read> =
            if compressed { Box::new(zstd::Decoder::new(input)?) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let input = BufReader::with_capacity(1 << 16, Box::new(text) as Box<dyn Read>);
        Ok(Self { input, text: Vec::new(), number: 0, frame_is_cut: false })
    }

    /// Moves to the next text. False at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            self.text.clear();
            if !self.append_line()? {
                return Ok(false);
            }
            let line = self.text.trim_ascii();
            if line == b"{" {
                // An indented object, as `jq .` prints it, ends with a brace in the first column.
                while self.append_line()? && !self.text.trim_ascii_end().ends_with(b"\n}") {}
                return Ok(true);
            }
            if !line.is_empty() && !MESSAGES.iter().any(|start| line.starts_with(start)) {
                return Ok(true);
            }
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The file's number for a line of the current text. Both count from 1.
    pub fn number_of(&self, line: usize) -> u64 {
        let lines = self.text.split_inclusive(|&byte| byte == b'\n').count();
        self.number - lines.saturating_sub(line) as u64
    }

    /// Whether nothing follows the current text.
    pub fn at_end(&mut self) -> bool {
        match self.input.fill_buf() {
            Ok(rest) => rest.is_empty(),
            Err(error) => error.kind() == io::ErrorKind::UnexpectedEof,
        }
    }

    /// Whether the file ended in the middle of a zstd frame.
    pub fn frame_is_cut(&self) -> bool {
        self.frame_is_cut
    }

    fn append_line(&mut self) -> Result<bool> {
        let before = self.text.len();
        let room = (LINE_LIMIT + 1 - before) as u64;
        match self.input.by_ref().take(room).read_until(b'\n', &mut self.text) {
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.frame_is_cut = true,
            Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
            Err(error) => bail!("its zstd data is damaged ({error})"),
        }
        let grew = self.text.len() > before;
        self.number += u64::from(grew);
        if self.text.len() > LINE_LIMIT {
            bail!("line {} is longer than the limit of {} MiB", self.number, LINE_LIMIT >> 20);
        }
        Ok(grew)
    }
}
