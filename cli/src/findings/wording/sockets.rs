//! Trouble at a socket, and what to do about it.

use crate::findings::sockets::SocketTrouble::{self, *};
use crate::format::{bytes, counted, duration, exact, short};

#[rustfmt::skip]
pub fn summary(trouble: &SocketTrouble) -> String {
    match *trouble {
        Full { port, drops, backlog } => format!(
            "The listener on port {port}, whose backlog is {backlog}, dropped {} SYNs or \
             handshakes. Each client tries again only after a second or more.",
            exact(drops)
        ),
        Neglected { port, queued, waited_seconds, drops } => format!(
            "Up to {} waited to be accepted on port {port}, the oldest for {} or more.{}",
            counted(queued, "connection", "connections"), duration(waited_seconds),
            if drops > 0 { format!(" {} SYNs or handshakes were dropped.", exact(drops)) } else { "".into() }
        ),
        Herd { port, waiters, connections, switches_per_connection } => format!(
            "Each new connection on port {port} wakes all {waiters} loops that wait for it, and one \
             gets it: {} context switches for each of {} connections.",
            short(switches_per_connection), exact(connections)
        ),
        Dropped { port, drops, buffer_bytes } => format!(
            "The kernel dropped {} datagrams for UDP port {port}, whose receive buffer holds {}.",
            exact(drops), bytes(buffer_bytes as f64)
        ),
        Stalled { port, stalled_seconds, buffer_bytes } => format!(
            "Socket buffers that were set to {} stalled TCP for {} on {}: data was ready, and \
             could not be sent.",
            bytes(buffer_bytes as f64), duration(stalled_seconds),
            if port == 0 { "outgoing connections".into() } else { format!("port {port}") }
        ),
    }
}

pub fn advice(trouble: &SocketTrouble) -> &'static str {
    match trouble {
        Full { .. } => {
            "A burst of connections overflows the accept queue. Raise the backlog given to listen, \
             and net.core.somaxconn, which caps it. Accept all that wait at each wakeup."
        }
        Neglected { .. } => {
            "The clients are connected, and nobody serves them. Look for a limit on workers or \
             descriptors, an accept that was not armed again, or an EPOLLET listener that is not \
             drained."
        }
        Herd { .. } => {
            "Add the listener to each epoll set with EPOLLEXCLUSIVE, or give each loop a listener of \
             its own with SO_REUSEPORT. On a ring, submit an accept and not a poll."
        }
        Dropped { .. } => {
            "Bursts overflow the buffer, unless a filter or a bad checksum drops them. Raise \
             SO_RCVBUF, and net.core.rmem_max, which caps it. If drops go on, the reader is too slow."
        }
        Stalled { .. } => {
            "Setting SO_SNDBUF or SO_RCVBUF turns the kernel's tuning off. Leave them alone, or set \
             larger ones before listen or connect."
        }
    }
}
