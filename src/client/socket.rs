//! A socket that knows when a request was written to it, and when the bytes of the response arrived.
//!
//! Many streams share a thread, so bytes may wait in the kernel before they are read. That wait is the client's and not
//! the server's. The kernel stamps each packet as it arrives, and taking the time from that stamp leaves the wait out.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::socket::{self, ControlMessageOwned, MsgFlags, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use crate::process::clock::{self, DateOrigin};

/// This is room for one stamp with its header.
const CONTROL_BYTES: usize = 64;

/// When some bytes arrived, on the run's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Arrival {
    /// The kernel's stamp on the last of them or, if it gave none, the time at which they were read.
    pub time_ns: u64,
    /// How long after the stamp they were read. This is unknown without a stamp.
    pub lag_ns: Option<u64>,
}

/// When a request was written.
#[derive(Debug, Clone, Copy)]
pub struct Departure {
    /// The clock just before its first byte was handed to the kernel.
    pub time_ns: u64,
    /// How long the kernel then took. The bytes left at some moment within that time.
    pub writing_ns: u64,
}

pub struct TimedSocket {
    stream: TcpStream,
    /// The first write since this was last cleared.
    pub departure: Option<Departure>,
    /// The arrival of the bytes that were read last.
    pub latest: Arrival,
    /// The kernel's stamps are dates. This is how dates and the run's clock stood at the latest read.
    date_origin: DateOrigin,
}

/// What one read gave.
struct Received {
    bytes: usize,
    stamp: Option<SystemTime>,
}

impl TimedSocket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // Where the kernel has no stamps, each arrival says so.
        let _ = socket::setsockopt(&stream, sockopt::ReceiveTimestampns, &true);
        Ok(Self { stream, departure: None, latest: Arrival::default(), date_origin: clock::now_with_date().1 })
    }

    /// Has the kernel acknowledge the response at once, as it does on a new connection. On a used one it would wait
    /// 40 ms, and a server that sends small packets only after an acknowledgement would hold back its first token.
    pub fn acknowledge_promptly(&self) -> io::Result<()> {
        self.stream.set_quickack(true)
    }

    /// Whether the server has closed its end. This asks the kernel, since the event loop may not know yet.
    pub fn is_closed(&self) -> bool {
        let closed = PollFlags::from_bits_retain(nix::libc::POLLRDHUP);
        nix::poll::poll(&mut [PollFd::new(self.stream.as_fd(), closed)], PollTimeout::ZERO) != Ok(0)
    }

    /// Waits for the server to reset the connection, which it does if it is sent bytes that it will never read.
    pub async fn is_reset_within(&self, patience: Duration) -> bool {
        tokio::time::timeout(patience, self.stream.ready(Interest::ERROR)).await.is_ok()
    }

    /// Reads what has arrived, which is `None` if nothing has.
    fn try_receive(&self, room: &mut [u8]) -> io::Result<Option<Received>> {
        let mut received = None;
        let outcome = self.stream.try_io(Interest::READABLE, || {
            let room_bytes = room.len();
            let count = received.insert(receive(&self.stream, room)?).bytes;
            // A read that leaves room has emptied the socket. Saying so now saves the read that would find it empty.
            if (1..room_bytes).contains(&count) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
        });
        match outcome {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(received),
        }
    }

    fn note_arrival(&mut self, stamp: Option<SystemTime>) {
        let (now_ns, date_origin) = clock::now_with_date();
        // If the machine's date has been set since the read before, the stamp may be from either side of that.
        let date_is_steady = std::mem::replace(&mut self.date_origin, date_origin).agrees_with(date_origin);
        let stamp_ns = stamp.filter(|_| date_is_steady).and_then(|stamp| date_origin.time_ns_of(stamp));
        // Packets can arrive out of order, but their bytes cannot be had before those in front of them.
        let time_ns = stamp_ns.unwrap_or(now_ns).max(self.latest.time_ns).min(now_ns);
        self.latest = Arrival { time_ns, lag_ns: stamp_ns.map(|_| now_ns - time_ns) };
    }
}

fn receive(stream: &TcpStream, room: &mut [u8]) -> io::Result<Received> {
    /// The kernel's headers must lie at addresses that suit their fields.
    #[repr(align(8))]
    struct Control([u8; CONTROL_BYTES]);

    let mut control = Control([0; _]);
    let mut pieces = [IoSliceMut::new(room)];
    let message = socket::recvmsg::<()>(stream.as_raw_fd(), &mut pieces, Some(&mut control.0), MsgFlags::empty())?;
    let stamp = match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmTimestampns(date)) => SystemTime::UNIX_EPOCH.checked_add(date.into()),
        _ => None,
    };
    Ok(Received { bytes: message.bytes, stamp })
}

impl AsyncRead for TimedSocket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let socket = self.get_mut();
        loop {
            ready!(socket.stream.poll_read_ready(context))?;
            if let Some(Received { bytes, stamp }) = socket.try_receive(buffer.initialize_unfilled())? {
                socket.note_arrival(stamp);
                buffer.advance(bytes);
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let socket = self.get_mut();
        let time_ns = clock::now_ns();
        let written = ready!(Pin::new(&mut socket.stream).poll_write(context, bytes));
        // An attempt that had to wait for its turn does not count.
        socket.departure.get_or_insert_with(|| Departure { time_ns, writing_ns: clock::now_ns() - time_ns });
        Poll::Ready(written)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().stream).poll_shutdown(context)
    }
}
