//! The jobs on tokio.

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::ECHO_BUFFER_BYTES;
use crate::reads::{BLOCK_BYTES, Plan, TASKS, add_block};

pub fn block_on<T>(job: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(job)
}

pub fn echo(address: SocketAddr) -> io::Result<()> {
    block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(1024)?; // monoio's backlog
        loop {
            tokio::spawn(echo_one(listener.accept().await?.0));
        }
    })
}

async fn echo_one(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; ECHO_BUFFER_BYTES];
    loop {
        match stream.read(&mut buffer).await? {
            0 => return Ok(()),
            length => stream.write_all(&buffer[..length]).await?,
        }
    }
}

/// One hop to the blocking pool per read, as in `tokio::fs`, but without its seek and extra copy.
pub fn read(path: &str, plan: Plan) -> io::Result<u64> {
    let file = Arc::new(std::fs::File::open(path)?);
    let task = |task| {
        let file = Arc::clone(&file);
        tokio::spawn(async move {
            let (mut block, mut checksum) = (vec![0; BLOCK_BYTES], 0);
            for offset in plan.offsets(task) {
                let file = Arc::clone(&file);
                let read = move || file.read_exact_at(&mut block, offset).map(|()| block);
                block = tokio::task::spawn_blocking(read).await??;
                checksum = add_block(checksum, &block);
            }
            io::Result::Ok(checksum)
        })
    };
    block_on(async {
        let mut checksum = 0u64;
        for task in (0..TASKS).map(task).collect::<Vec<_>>() {
            checksum = checksum.wrapping_add(task.await??);
        }
        Ok(checksum)
    })
}
