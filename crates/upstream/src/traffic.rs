//! Counts what passes between informerd and upstream.

use crate::Purpose;
use hyper_util::client::legacy::connect::{Connected, Connection};
use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// An apiserver in the same data centre gives its quickest answer in a fraction of this time.
const MAX_LOCAL_LATENCY: Duration = Duration::from_millis(10);
/// A server on this host may be a tunnel to a distant cluster, but is more likely to be just busy.
const MAX_LOOPBACK_LATENCY: Duration = Duration::from_millis(50);

/// The totals since the start. The bytes are those on the wire, with TLS and after compression.
#[derive(Debug)]
pub struct Traffic {
    requests: [AtomicU64; Purpose::ALL.len()],
    watches: AtomicU64,
    received: AtomicU64,
    sent: AtomicU64,
    /// The shortest time from a read to its response, in microseconds.
    latency: AtomicU64,
}

/// Counts as an open watch until it is dropped.
pub(crate) struct OpenWatch(Arc<Traffic>);

/// A socket whose bytes are counted.
pub(crate) struct Counted {
    pub(crate) socket: TcpStream,
    pub(crate) traffic: Arc<Traffic>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            requests: Default::default(),
            watches: 0.into(),
            received: 0.into(),
            sent: 0.into(),
            latency: u64::MAX.into(),
        }
    }
}

impl Traffic {
    /// informerd's own requests, and those that it has forwarded.
    pub fn requests(&self) -> u64 {
        self.requests.iter().map(|it| it.load(Relaxed)).sum()
    }

    pub fn requests_for(&self, purpose: Purpose) -> u64 {
        self.requests[purpose as usize].load(Relaxed)
    }

    /// informerd's own watches that are open now.
    pub fn open_watches(&self) -> u64 {
        self.watches.load(Relaxed)
    }

    pub fn received_bytes(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub fn sent_bytes(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub(crate) fn note_request(&self, purpose: Purpose) {
        self.requests[purpose as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn open_watch(self: &Arc<Self>) -> OpenWatch {
        self.watches.fetch_add(1, Relaxed);
        OpenWatch(self.clone())
    }

    pub(crate) fn note_latency(&self, latency: Duration) {
        self.latency.fetch_min(latency.as_micros() as u64, Relaxed);
    }

    pub(crate) fn is_remote(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let limit = match host == "localhost" || address.is_ok_and(|it| it.is_loopback()) {
            true => MAX_LOOPBACK_LATENCY,
            false => MAX_LOCAL_LATENCY,
        };
        Duration::from_micros(self.latency.load(Relaxed)) > limit
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.0.watches.fetch_sub(1, Relaxed);
    }
}

impl Counted {
    fn note_sent(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(length)) = written {
            self.traffic.sent.fetch_add(length as u64, Relaxed);
        }
        written
    }
}

impl Connection for Counted {
    fn connected(&self) -> Connected {
        self.socket.connected()
    }
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.socket).poll_read(cx, buffer);
        self.traffic
            .received
            .fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        read
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.note_sent(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.note_sent(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
