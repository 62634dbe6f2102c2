//! The traffic on one port, from the counters that every TCP socket keeps anyway.
//!
//! sock_diag lists the open sockets, and announces each one that closes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::{Add, Sub};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// SKNLGRP_INET_TCP_DESTROY and SKNLGRP_INET6_TCP_DESTROY.
const CLOSINGS: u32 = 0b101;
const INET_DIAG_INFO: u16 = 2;
/// All but SYN_RECV, TIME_WAIT and LISTEN, which have no counters.
const STATES: u32 = 0xfff & !(1 << 3 | 1 << 6 | 1 << 10);
/// The sizes of `nlmsghdr` and `inet_diag_msg`.
const HEADER: usize = 16;
const MESSAGE: usize = 72;
/// A closing is announced by a kernel worker, which may wait for a CPU.
const TIME_TO_ANNOUNCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub request_bytes: f64,
    pub reply_bytes: f64,
    /// A request with its reply. Requests that are pipelined into one segment are one.
    pub exchanges: f64,
    pub connections: f64,
}

impl Traffic {
    fn with(self, other: Self, sign: f64) -> Self {
        Self {
            request_bytes: self.request_bytes + sign * other.request_bytes,
            reply_bytes: self.reply_bytes + sign * other.reply_bytes,
            exchanges: self.exchanges + sign * other.exchanges,
            connections: self.connections + sign * other.connections,
        }
    }

    pub fn bytes(self) -> f64 {
        self.request_bytes + self.reply_bytes
    }
}

impl Add for Traffic {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.with(other, 1.0)
    }
}

impl Sub for Traffic {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.with(other, -1.0)
    }
}

struct Socket {
    cookie: u64,
    is_client: bool,
    traffic: Traffic,
    /// When it last carried data, to within a jiffy.
    active: Instant,
}

pub struct Port {
    number: u16,
    closings: File,
    listings: File,
    open: HashMap<u64, Socket>,
    closed: Traffic,
    begun: Instant,
    pub last_active: Instant,
}

impl Port {
    pub fn watch(number: u16) -> Result<Self> {
        let sockets =
            netlink(CLOSINGS, libc::SOCK_NONBLOCK).and_then(|one| Ok((one, netlink(0, 0)?)));
        let (closings, listings) = sockets.context(NEEDS)?;
        let (open, closed, begun) = (HashMap::new(), Default::default(), Instant::now());
        let mut port = Self { number, closings, listings, open, closed, begun, last_active: begun };
        // A paused server still holds the last turn's connections.
        port.list()?;
        port.closed = Traffic::default() - port.total();
        Ok(port)
    }

    /// Readable when `read_closings` has something to do.
    pub fn closings(&self) -> BorrowedFd<'_> {
        self.closings.as_fd()
    }

    /// Says whether any of them were this port's.
    pub fn read_closings(&mut self) -> Result<bool> {
        let (mut buffer, mut any) = ([0; 2048], false);
        loop {
            let length = match self.closings.read(&mut buffer) {
                Ok(length) => length,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(any),
                Err(error) => bail!("connections closed too fast to count ({error}); reuse them"),
            };
            let Some(socket) = parse(&buffer[..length], self.number) else { continue };
            // A paused server closes the last turn's connections only now.
            if self.open.remove(&socket.cookie).is_some() || socket.active >= self.begun {
                (self.closed, any) = (self.closed + socket.traffic, true);
                self.note_activity(&socket);
            }
        }
    }

    /// All that the port has carried since `watch`.
    pub fn traffic(&mut self) -> Result<Traffic> {
        self.list()?;
        self.read_closings()?;
        Ok(self.total())
    }

    fn total(&self) -> Traffic {
        self.open.values().fold(self.closed, |total, socket| total + socket.traffic)
    }

    /// The same once the load has ended, when some sockets are neither listed nor announced yet.
    pub fn final_traffic(&mut self) -> Result<Traffic> {
        let (begun, listed) = (Instant::now(), self.list()?);
        let is_gone = |one: &Socket| one.is_client && !listed.contains(&one.cookie);
        loop {
            std::thread::sleep(Duration::from_millis(2));
            let is_awaited = self.read_closings()? || self.open.values().any(is_gone);
            let is_empty = self.total().connections < 0.5;
            if !(is_awaited || is_empty) || begun.elapsed() > TIME_TO_ANNOUNCE {
                return self.traffic();
            }
        }
    }

    fn note_activity(&mut self, socket: &Socket) {
        if socket.traffic.bytes() > 0.0 {
            self.last_active = self.last_active.max(socket.active);
        }
    }

    /// Gives the cookies of the sockets that are open.
    fn list(&mut self) -> Result<Vec<u64>> {
        let (mut buffer, mut listed) = (vec![0; 1 << 15], Vec::new());
        for family in [libc::AF_INET, libc::AF_INET6] {
            self.listings.write_all(&request(family as u8, self.number))?;
            'dump: loop {
                let length = self.listings.read(&mut buffer)?;
                let mut rest = &buffer[..length];
                while let Some(length) = field(rest, 0).map(u32::from_ne_bytes) {
                    let (message, next) =
                        rest.split_at((length as usize).clamp(HEADER, rest.len()));
                    if field(message, 4).map(u16::from_ne_bytes) != Some(SOCK_DIAG_BY_FAMILY) {
                        match field(message, HEADER).map_or(0, i32::from_ne_bytes) {
                            status if status == 0 || family == libc::AF_INET6 => break 'dump,
                            status => return Err(Errno::from_raw(-status)).context(NEEDS),
                        }
                    }
                    if let Some(socket) = parse(message, self.number) {
                        listed.push(socket.cookie);
                        self.note_activity(&socket);
                        self.open.insert(socket.cookie, socket);
                    }
                    rest = next;
                }
            }
        }
        Ok(listed)
    }
}

const NEEDS: &str = "cannot read TCP's counters, which needs the tcp_diag module";

fn netlink(groups: u32, flags: i32) -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | flags;
    // SAFETY: the descriptor is new, and each pointer comes with the size of what it points to.
    unsafe {
        let fd = Errno::result(libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_SOCK_DIAG))?;
        let socket = File::from_raw_fd(fd);
        // The second passes the system's limit, where we have the privilege.
        for option in [libc::SO_RCVBUF, libc::SO_RCVBUFFORCE] {
            libc::setsockopt(
                fd,
                libc::SOL_SOCKET,
                option,
                std::ptr::from_ref(&(64i32 << 20)).cast(),
                4,
            );
        }
        let mut address: libc::sockaddr_nl = std::mem::zeroed();
        (address.nl_family, address.nl_groups) = (libc::AF_NETLINK as u16, groups);
        Errno::result(libc::bind(fd, (&raw const address).cast(), size_of_val(&address) as u32))?;
        Ok(socket)
    }
}

/// An `inet_diag_req_v2`, with a filter for sockets that have the port at either end.
fn request(family: u8, port: u16) -> Vec<u8> {
    const JUMP: u8 = 1;
    const SOURCE_IS: u8 = 11;
    const DESTINATION_IS: u8 = 12;
    let filter =
        [(SOURCE_IS, 8, 12), (0, 0, port), (JUMP, 4, 12), (DESTINATION_IS, 8, 12), (0, 0, port)];
    let mut bytes = 96u32.to_ne_bytes().to_vec();
    bytes.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    bytes.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    bytes.resize(HEADER, 0);
    bytes.extend([family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
    bytes.extend(STATES.to_ne_bytes());
    bytes.resize(HEADER + 56, 0);
    bytes.extend([24u16, 1].map(u16::to_ne_bytes).concat()); // INET_DIAG_REQ_BYTECODE
    for (code, if_so, if_not) in filter {
        bytes.extend([[code, if_so], if_not.to_ne_bytes()].concat());
    }
    bytes
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// None for a socket that does not count, or one without a `tcp_info`.
fn parse(message: &[u8], port: u16) -> Option<Socket> {
    let id = message.get(HEADER + 4..)?;
    let [source, destination] = [0, 2].map(|at| field(id, at).map(u16::from_be_bytes));
    // A load's own sockets close with it, so they tell best. The server's stand in where the load
    // runs in another network namespace, or on another machine.
    let is_client = field::<16>(id, 4) == field(id, 20);
    (if is_client { destination } else { source } == Some(port)).then_some(())?;

    let mut attributes = message.get(HEADER + MESSAGE..)?;
    while u16::from_ne_bytes(field(attributes, 2)?) != INET_DIAG_INFO {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        attributes = attributes.get(length.max(4).next_multiple_of(4)..)?;
    }
    let short =
        |at: usize| field(attributes, 4 + at).map(|bytes| f64::from(u32::from_ne_bytes(bytes)));
    let long = |at: usize| field(attributes, 4 + at).map(|bytes| u64::from_ne_bytes(bytes) as f64);
    // Each way's bytes, data segments, and milliseconds since the last.
    let sent = (long(200)? - long(208)?, short(156)?, short(44)?);
    let received = (long(128)?, short(152)?, short(52)?);
    let (requests, replies) = if is_client { (sent, received) } else { (received, sent) };

    // A load that runs for a fixed time leaves a request unanswered on each connection.
    let is_cut_off = requests.1 == replies.1 + 1.0 && replies.1 >= 3.0 && requests.2 <= replies.2;
    let answered = if is_cut_off { replies.1 / requests.1 } else { 1.0 };
    // A FIN counts as a byte received.
    let data = |(bytes, segments, _): (f64, f64, f64)| if segments > 0.0 { bytes } else { 0.0 };
    let idle = Duration::from_secs_f64(requests.2.min(replies.2) / 1e3);
    Some(Socket {
        cookie: u64::from_ne_bytes(field(id, 40)?),
        is_client,
        traffic: Traffic {
            request_bytes: data(requests) * answered,
            reply_bytes: data(replies),
            exchanges: requests.1.min(replies.1),
            connections: 1.0,
        },
        active: Instant::now().checked_sub(idle)?,
    })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn open_and_closed_connections_count_once_and_earlier_ones_not_at_all() {
        let [ours, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let talk = |listener: &TcpListener, exchanges| {
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let mut server = listener.accept().unwrap().0;
            for _ in 0..exchanges {
                client.write_all(&[0; 10]).and_then(|()| server.read_exact(&mut [0; 10])).unwrap();
                server.write_all(&[0; 70]).and_then(|()| client.read_exact(&mut [0; 70])).unwrap();
            }
            (client, server)
        };
        let _earlier = talk(&ours, 100);
        let mut port = Port::watch(ours.local_addr().unwrap().port()).unwrap();
        let (_kept, closed, _) = (talk(&ours, 5), talk(&ours, 20), talk(&other, 9));
        let open = port.traffic().unwrap();
        let expected = Traffic {
            request_bytes: 250.0,
            reply_bytes: 1750.0,
            exchanges: 25.0,
            connections: 2.0,
        };
        assert_eq!(open, expected);
        drop(closed);
        let after = port.final_traffic().unwrap();
        assert_eq!((after.request_bytes, after.exchanges, after.connections), (250.0, 25.0, 2.0));
    }
}
