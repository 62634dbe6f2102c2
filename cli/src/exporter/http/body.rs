//! A page as a response body, rendered and compressed as the client takes it.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::body::{Body, Bytes, Frame};
use tokio::sync::OwnedSemaphorePermit;

use crate::exporter::page::Page;

pub struct PageBody {
    page: Page,
    gzip: Option<(GzEncoder<Vec<u8>>, OwnedSemaphorePermit)>,
}

impl PageBody {
    /// Compresses if it is given a permit to.
    pub fn new(page: Page, compressor: Option<OwnedSemaphorePermit>) -> Self {
        let encoder = || GzEncoder::new(Vec::new(), Compression::fast());
        Self { page, gzip: compressor.map(|permit| (encoder(), permit)) }
    }

    fn next_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        for piece in &mut self.page {
            let mut bytes = piece.map_err(io::Error::other)?.into_bytes();
            if let Some((encoder, _)) = &mut self.gzip {
                encoder.write_all(&bytes)?;
                bytes = std::mem::take(encoder.get_mut());
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
        self.gzip.take().map(|(encoder, _)| encoder.finish()).transpose()
    }
}

impl Body for PageBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = self.next_bytes().map(|bytes| bytes.map(|bytes| Frame::data(bytes.into())));
        Poll::Ready(frame.transpose())
    }
}
