//! The HTTP server: one thread, a bounded number of connections, one request on each.

mod body;
mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::task::JoinHandle;

use self::routes::Routes;
pub use self::routes::Scrape;
use super::totals::SharedTotals;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// Bounds the kernel memory, and the rendering, that a client who never reads can cause.
const SEND_BUFFER_BYTES: u32 = 256 * 1024;

/// `IP:PORT`, `localhost:PORT`, `PORT` for loopback, or `:PORT` for every IPv4 interface.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let on = |ip: Ipv4Addr, port: &str| port.parse().ok().map(|port: u16| (ip, port).into());
    let address = match text.rsplit_once(':') {
        None => on(Ipv4Addr::LOCALHOST, text),
        Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST, port),
        Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
        Some(_) => text.parse().ok(),
    };
    address.ok_or_else(|| {
        "give an IP address and a port, such as 127.0.0.1:10425, [::1]:10425 or :10425".into()
    })
}

/// A bound socket. No thread runs until `start`.
pub struct Server {
    listener: TcpListener,
    runtime: Runtime,
}

struct Connection {
    task: JoinHandle<()>,
    has_asked: Arc<AtomicBool>,
}

impl Server {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        // By default, a new client would wait for 61 pieces of other clients' pages.
        let runtime =
            runtime::Builder::new_current_thread().event_interval(2).enable_all().build()?;
        let listener = runtime.block_on(async { listen(address) }).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::AddrInUse => "the port is in use; stop what holds it, or choose another",
                ErrorKind::AddrNotAvailable => "this host has no such address; choose another",
                ErrorKind::PermissionDenied => "the port is privileged; choose one above 1023",
                _ => return anyhow!("cannot listen on {address}: {error}"),
            };
            anyhow!("cannot listen on {address}: {advice} with --listen")
        })?;
        Ok(Self { listener, runtime })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Serves on a new thread until the process ends. The caller must answer the scrapes that
    /// come out of the channel, which closes if the thread dies.
    pub fn start(self, totals: SharedTotals) -> Result<mpsc::Receiver<Scrape>> {
        let (sender, scrapes) = mpsc::sync_channel(4 * MAX_CONNECTIONS);
        let routes = Arc::new(Routes::new(totals, sender));
        let serve = move || self.runtime.block_on(accept(&self.listener, routes));
        std::thread::Builder::new().name("http".into()).spawn(serve).context("cannot serve")?;
        Ok(scrapes)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(1024)
}

async fn accept(listener: &TcpListener, routes: Arc<Routes>) {
    let mut connections = VecDeque::<Connection>::new();
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.task.is_finished());
        let Ok((stream, _)) = accepted else {
            // Out of descriptors, most likely.
            evict(&mut connections);
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        if connections.len() >= MAX_CONNECTIONS {
            evict(&mut connections);
        }
        let has_asked = Arc::new(AtomicBool::new(false));
        let task = tokio::spawn(converse(stream, Arc::clone(&routes), Arc::clone(&has_asked)));
        connections.push_back(Connection { task, has_asked });
        // Lets the newcomer be heard before a burst of others can make it the oldest.
        tokio::task::yield_now().await;
    }
}

/// Makes room, so that those who linger can never keep a scrape out. A silent connection goes
/// first, unless it is among the newest and may have had no time to speak.
fn evict(connections: &mut VecDeque<Connection>) {
    let mut older = connections.iter().take(MAX_CONNECTIONS * 3 / 4);
    let silent = older.position(|connection| !connection.has_asked.load(Ordering::Relaxed));
    if let Some(connection) = connections.remove(silent.unwrap_or(0)) {
        connection.task.abort();
    }
}

async fn converse(stream: TcpStream, routes: Arc<Routes>, has_asked: Arc<AtomicBool>) {
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        let routes = Arc::clone(&routes);
        async move { Ok::<_, Infallible>(routes.answer(request.into_parts().0).await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client's failure is its own, and logging it would let anyone fill the journal.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leaves_loopback_only_when_it_says_so() {
        for (text, address) in [
            ("9000", "127.0.0.1:9000"),
            ("localhost:9000", "127.0.0.1:9000"),
            (":9000", "0.0.0.0:9000"),
            ("[::1]:9000", "[::1]:9000"),
        ] {
            assert_eq!(parse_address(text).unwrap().to_string(), address);
        }
        for bad in ["", ":", "70000", "127.0.0.1", "example:9000", "::1"] {
            assert!(parse_address(bad).is_err(), "{bad}");
        }
    }
}
