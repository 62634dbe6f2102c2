//! A file's bytes without their compression, up to its end or a cut.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;
use zstd::stream::raw::{Decoder, Operation};

/// A decoder that meets damage drops what it decoded from the same read, so reads are small.
const STEP: usize = 1 << 10;

/// Set once the reading has run into the middle of a compressed frame.
pub type CutFlag = Rc<Cell<bool>>;

pub fn unpack(input: Box<dyn Read>, cut: &CutFlag) -> io::Result<Box<dyn Read>> {
    let (start, mut input) = peek(input)?;
    if start == b"\x1f\x8b" {
        input = Box::new(Gzip(MultiGzDecoder::new(input), cut.clone()));
    }
    Ok(match peek(input)? {
        // The last is a skippable frame, with which `pzstd` starts.
        (start, input) if matches!(start[..], [0x28] | [0x28, 0xb5] | [0x50, 0x2a]) => {
            let (input, decoder) = (BufReader::with_capacity(STEP, input), Decoder::new()?);
            Box::new(Zstd { input, decoder, is_in_frame: true, cut: cut.clone() })
        }
        (_, input) => input,
    })
}

fn peek(mut input: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    input.by_ref().take(2).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(input))))
}

fn damaged(error: io::Error) -> io::Error {
    io::Error::other(format!("its data is damaged ({error}), or a cut file was joined to another"))
}

struct Gzip(MultiGzDecoder<Box<dyn Read>>, CutFlag);

impl Read for Gzip {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).or_else(|error| {
            self.1.set(true);
            if error.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(damaged(error)) }
        })
    }
}

/// The library's own reader cannot tell the zeros that a crash leaves at the end from damage.
struct Zstd {
    input: BufReader<Box<dyn Read>>,
    decoder: Decoder<'static>,
    is_in_frame: bool,
    cut: CutFlag,
}

impl Read for Zstd {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !out.is_empty() {
            let data = self.input.fill_buf()?;
            if !self.is_in_frame && data.first() == Some(&0) {
                self.input.consume(1);
                continue;
            }
            // Zeros come alone, so a decoder that trips on them has lost nothing else.
            let length = data.iter().rposition(|&byte| byte != 0).map_or(data.len(), |at| at + 1);
            let step = match self.decoder.run_on_buffers(&data[..length], out) {
                Ok(step) if step.bytes_read + step.bytes_written > 0 => step,
                Err(error) if (&mut self.input).bytes().any(|byte| !matches!(byte, Ok(0))) => {
                    return Err(damaged(error));
                }
                _ => {
                    self.cut.set(self.cut.get() || self.is_in_frame);
                    break;
                }
            };
            self.input.consume(step.bytes_read);
            self.is_in_frame = step.remaining > 0;
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            }
        }
        Ok(0)
    }
}
