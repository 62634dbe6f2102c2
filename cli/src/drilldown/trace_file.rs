//! A file, gzipped or not, that is whole after every write: each piece is followed by an ending,
//! which the next piece overwrites.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// Deflate, with no name or time, from Unix.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

pub struct TraceFile {
    file: File,
    /// A pipe gets its ending only once.
    can_overwrite: bool,
    gzip: Option<(DeflateEncoder<Vec<u8>>, Crc)>,
    /// Where the ending begins.
    length: u64,
    ending: Vec<u8>,
}

impl TraceFile {
    pub fn new(file: File, can_overwrite: bool, gzip: bool) -> Self {
        let encoder = || DeflateEncoder::new(GZIP_HEADER.to_vec(), Compression::fast());
        let gzip = gzip.then(|| (encoder(), Crc::new()));
        Self { file, can_overwrite, gzip, length: 0, ending: Vec::new() }
    }

    /// After an error, such as a full disk, the file is as it was before the call.
    pub fn append(&mut self, piece: &[u8], ending: &[u8]) -> io::Result<()> {
        let (mut bytes, ending) = match &mut self.gzip {
            None => (piece.to_vec(), ending.to_vec()),
            Some((encoder, checksum)) => {
                encoder.write_all(piece)?;
                encoder.flush()?;
                checksum.update(piece);
                (std::mem::take(encoder.get_mut()), gzip_ending(checksum, ending))
            }
        };
        let length = self.length + bytes.len() as u64;
        if self.can_overwrite {
            bytes.extend_from_slice(&ending);
            if let Err(error) = self.overwrite_ending(&bytes) {
                let _ = self.overwrite_ending(&self.ending);
                let _ = self.file.set_len(self.length + self.ending.len() as u64);
                return Err(error);
            }
        } else {
            self.file.write_all(&bytes)?;
        }
        (self.length, self.ending) = (length, ending);
        Ok(())
    }

    pub fn close(mut self) -> io::Result<()> {
        if self.can_overwrite { Ok(()) } else { self.file.write_all(&self.ending) }
    }

    fn overwrite_ending(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.length)?;
        if bytes.len() < self.ending.len() {
            self.file.set_len(self.length + bytes.len() as u64)?;
        }
        Ok(())
    }
}

/// A flush leaves the stream at a byte's edge, where another stream's blocks can go on from it.
fn gzip_ending(so_far: &Crc, text: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::none());
    let mut bytes =
        encoder.write_all(text).and_then(|()| encoder.finish()).expect("memory takes any write");
    let mut checksum = Crc::new();
    checksum.combine(so_far);
    checksum.update(text);
    bytes.extend([checksum.sum(), checksum.amount()].map(u32::to_le_bytes).as_flattened());
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_file_is_whole_after_every_piece() {
        for gzip in [false, true] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut trace = TraceFile::new(file.reopen().unwrap(), true, gzip);
            let mut body = String::new();
            for (piece, ending) in [("[1", "] and a long ending"), ("", "]"), (",2,2,2,2,2", "]!")]
            {
                trace.append(piece.as_bytes(), ending.as_bytes()).unwrap();
                body += piece;
                let bytes = std::fs::read(file.path()).unwrap();
                let mut text = String::new();
                if gzip {
                    flate2::read::MultiGzDecoder::new(&*bytes).read_to_string(&mut text).unwrap();
                } else {
                    text = String::from_utf8(bytes).unwrap();
                }
                assert_eq!(text, format!("{body}{ending}"));
            }
        }
    }
}
