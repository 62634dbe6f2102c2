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
    has_had_turn: bool,
}

impl PageBody {
    /// Compresses if it is given a permit to.
    pub fn new(page: Page, compressor: Option<OwnedSemaphorePermit>) -> Self {
        let encoder = || GzEncoder::new(Vec::new(), Compression::fast());
        Self { page, gzip: compressor.map(|permit| (encoder(), permit)), has_had_turn: false }
    }

    /// One piece's bytes, which may be none. None after the last piece.
    fn next_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = self.page.next() else {
            return self.gzip.take().map(|(encoder, _)| encoder.finish()).transpose();
        };
        let Some((encoder, _)) = &mut self.gzip else { return Ok(Some(piece.into_bytes())) };
        encoder.write_all(piece.as_bytes())?;
        Ok(Some(std::mem::take(encoder.get_mut())))
    }
}

impl Body for PageBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        // Yielding after each piece makes clients take turns.
        if !std::mem::take(&mut self.has_had_turn) {
            match self.next_bytes()? {
                None => return Poll::Ready(None),
                Some(bytes) if bytes.is_empty() => {}
                Some(bytes) => {
                    self.has_had_turn = true;
                    return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
                }
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
