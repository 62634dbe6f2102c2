//! The echo servers' load: each client keeps one message in flight and checks what comes back.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const MESSAGE_BYTES: usize = 128;

async fn converse(mut stream: TcpStream, end: Instant) -> io::Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    let mut reply = [0; MESSAGE_BYTES];
    loop {
        let message = [latencies.len() as u8; MESSAGE_BYTES];
        let start = Instant::now();
        stream.write_all(&message).await?;
        stream.read_exact(&mut reply).await?;
        if reply != message {
            return Err(io::Error::other("the echo differs from the message"));
        }
        let now = Instant::now();
        latencies.push(now - start);
        if now >= end {
            return Ok(latencies);
        }
    }
}

pub fn drive(address: SocketAddr, clients: usize, duration: Duration) -> io::Result<()> {
    crate::on_tokio::block_on(async {
        let mut streams = Vec::new();
        for _ in 0..clients.max(1) {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            streams.push(stream);
        }
        let start = Instant::now();
        let spawn = |stream| tokio::spawn(converse(stream, start + duration));
        let mut latencies = Vec::new();
        for client in streams.into_iter().map(spawn).collect::<Vec<_>>() {
            latencies.extend(client.await??);
        }
        let seconds = start.elapsed().as_secs_f64();

        let count = latencies.len();
        let [p50, p99] = [50, 99].map(|percent| {
            latencies.select_nth_unstable(count * percent / 100).1.as_secs_f64() * 1e3
        });
        println!("{count} requests in {seconds:.6} seconds, p50 {p50:.4} ms, p99 {p99:.4} ms");
        Ok(())
    })
}
