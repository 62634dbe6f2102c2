//! What each path answers.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use tokio::sync::{Semaphore, oneshot};

use super::body::PageBody;
use crate::exporter::exposition::Format;
use crate::exporter::page::Page;
use crate::exporter::totals::SharedTotals;

/// How long the measuring thread may take to answer before it counts as stalled.
const STALL: Duration = Duration::from_secs(8);

/// A compressor takes about 300 kB. Scrapes beyond this many at once are sent uncompressed.
const COMPRESSORS: usize = 4;

const INDEX: &str =
    "uringtop\n\n/metrics  the ledger, for Prometheus\n/healthz  200 while measuring\n";

type Answer = Response<Either<Full<Bytes>, PageBody>>;

/// A request that waits for the measuring thread.
pub struct Scrape {
    /// False for a health check, which asks only for a sign of life.
    pub needs_sample: bool,
    ready: oneshot::Sender<()>,
}

impl Scrape {
    pub fn proceed(self) {
        // The client may have gone.
        let _ = self.ready.send(());
    }
}

pub struct Routes {
    totals: SharedTotals,
    scrapes: mpsc::SyncSender<Scrape>,
    compressors: Arc<Semaphore>,
}

impl Routes {
    pub fn new(totals: SharedTotals, scrapes: mpsc::SyncSender<Scrape>) -> Self {
        Self { totals, scrapes, compressors: Arc::new(Semaphore::new(COMPRESSORS)) }
    }

    pub async fn answer(&self, request: Parts) -> Answer {
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let mut answer = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET\n");
            set(&mut answer, header::ALLOW, "GET, HEAD");
            return answer;
        }
        match request.uri.path() {
            "/metrics" if self.reach_measuring_thread(true).await => self.metrics(&request),
            "/healthz" if self.reach_measuring_thread(false).await => plain(StatusCode::OK, "ok\n"),
            "/metrics" | "/healthz" => plain(StatusCode::SERVICE_UNAVAILABLE, "not measuring\n"),
            "/" => plain(StatusCode::OK, INDEX),
            _ => plain(StatusCode::NOT_FOUND, INDEX),
        }
    }

    async fn reach_measuring_thread(&self, needs_sample: bool) -> bool {
        let (ready, answer) = oneshot::channel();
        self.scrapes.try_send(Scrape { needs_sample, ready }).is_ok()
            && matches!(tokio::time::timeout(STALL, answer).await, Ok(Ok(())))
    }

    fn metrics(&self, request: &Parts) -> Answer {
        let open_metrics = accepts(request, header::ACCEPT, "application/openmetrics-text");
        let format = if open_metrics { Format::OpenMetrics } else { Format::Classic };
        let compressor = accepts(request, header::ACCEPT_ENCODING, "gzip")
            .then(|| Arc::clone(&self.compressors).try_acquire_owned().ok())
            .flatten();
        let is_compressed = compressor.is_some();
        let body = PageBody::new(Page::new(self.totals.clone(), format), compressor);
        let mut answer = Response::new(Either::Right(body));
        set(&mut answer, header::CONTENT_TYPE, format.content_type());
        if is_compressed {
            set(&mut answer, header::CONTENT_ENCODING, "gzip");
        }
        answer
    }
}

/// Whether the header lists `wanted`, other than with a weight of zero.
fn accepts(request: &Parts, name: HeaderName, wanted: &str) -> bool {
    let lists = request.headers.get_all(name).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        let is_zero = |part: &str| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
        parts.next().is_some_and(|kind| kind.eq_ignore_ascii_case(wanted)) && !parts.any(is_zero)
    })
}

fn plain(status: StatusCode, text: &'static str) -> Answer {
    let mut answer = Response::new(Either::Left(Full::from(text)));
    *answer.status_mut() = status;
    set(&mut answer, header::CONTENT_TYPE, "text/plain; charset=utf-8");
    answer
}

fn set(answer: &mut Answer, name: HeaderName, value: &'static str) {
    answer.headers_mut().insert(name, HeaderValue::from_static(value));
}
