//! Faults of the network.

use crate::slow_link::{Direction, ROUND_TRIP};
use anyhow::Result;
use std::{
    future::pending,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::{JoinHandle, JoinSet},
    time::{sleep, sleep_until},
};

/// A TCP relay to a loopback port. Dropping it closes every connection.
pub struct TcpFaultProxy {
    port: u16,
    state: watch::Sender<State>,
    link: Arc<Link>,
    task: JoinHandle<()>,
}

/// What all connections share.
struct Link {
    up: Direction,
    down: Direction,
}

#[derive(Clone, Copy, Default)]
struct State {
    paused: bool,
    reflector_held: bool,
    unplugged: bool,
    // A connection is affected when one of these counts has moved since it was opened.
    cuts: u64,
    freezes: u64,
}

impl TcpFaultProxy {
    pub async fn start(upstream: u16) -> Result<Self> {
        Self::over(Direction::fast, upstream).await
    }

    /// One with a round trip of 100 ms, and 20 Mbit/s each way for all connections together.
    pub async fn slow(upstream: u16) -> Result<Self> {
        Self::over(Direction::slow, upstream).await
    }

    async fn over(direction: fn() -> Direction, upstream: u16) -> Result<Self> {
        let link = Arc::new(Link {
            up: direction(),
            down: direction(),
        });
        let shared = link.clone();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let (state, states) = watch::channel(State::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let opened = *states.borrow();
                if !opened.unplugged {
                    connections.spawn(carry(
                        client,
                        upstream,
                        shared.clone(),
                        opened,
                        states.clone(),
                    ));
                }
            }
        });
        Ok(Self {
            port,
            state,
            link,
            task,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The bytes that upstream has sent so far.
    pub fn received(&self) -> usize {
        self.link.down.bytes()
    }

    /// Holds back what upstream sends to informerd's reflectors. Forwarded requests still pass.
    ///
    /// informerd fills its caches over HTTP/2 and forwards over HTTP/1.1, so the protocols that a
    /// connection offers in its ClientHello tell the two apart.
    pub fn hold_reflector(&self) {
        self.state.send_modify(|state| state.reflector_held = true);
    }

    pub fn release_reflector(&self) {
        self.state.send_modify(|state| state.reflector_held = false);
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.state.send_modify(|state| state.cuts += 1);
    }

    /// Silences the open connections for good, as when a NAT forgets them. New ones work.
    pub fn freeze(&self) {
        self.state.send_modify(|state| state.freezes += 1);
    }

    /// Lets no byte through, on any connection, until it is mended.
    pub fn pause(&self) {
        self.state.send_modify(|state| state.paused = true);
    }

    /// Closes every connection, new ones too, until it is mended.
    pub fn unplug(&self) {
        self.state.send_modify(|state| {
            state.unplugged = true;
            state.cuts += 1;
        });
    }

    pub fn mend(&self) {
        self.state.send_modify(|state| {
            state.paused = false;
            state.unplugged = false;
        });
    }
}

impl Drop for TcpFaultProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    mut client: TcpStream,
    upstream: u16,
    link: Arc<Link>,
    opened: State,
    states: watch::Receiver<State>,
) -> io::Result<()> {
    if link.up.is_slow() {
        // TCP's own handshake.
        sleep(ROUND_TRIP).await;
    }
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();

    let (is_reflector, mut hello) = (AtomicBool::new(false), Vec::new());
    let read_hello = |chunk: &[u8]| {
        if !holds_a_record(&hello) {
            hello.extend_from_slice(chunk);
            is_reflector.store(offers_http2(&hello), Ordering::Relaxed);
        }
    };
    let is_held = |state: &State| state.reflector_held && is_reflector.load(Ordering::Relaxed);

    let (mut cuts, mut freezes) = (states.clone(), states.clone());
    tokio::select! {
        biased;
        _ = cuts.wait_for(|state| state.cuts != opened.cuts) => return Ok(()),
        _ = freezes.wait_for(|state| state.freezes != opened.freezes) => {}
        outcome = pump(&link.up, &mut from_client, &mut to_server, states.clone(), read_hello, |_| false) => return outcome,
        outcome = pump(&link.down, &mut from_server, &mut to_client, states.clone(), |_| {}, is_held) => return outcome,
    }

    drop(server);
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        _ = cuts.wait_for(|state| state.cuts != opened.cuts) => Ok(()),
        outcome = tokio::io::copy(&mut client, &mut nowhere) => outcome.map(drop),
    }
}

/// Shows each chunk to `inspect`, and passes it on once it has crossed the link and the state is
/// neither paused nor `is_held`.
async fn pump(
    direction: &Direction,
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    mut states: watch::Receiver<State>,
    mut inspect: impl FnMut(&[u8]),
    is_held: impl Fn(&State) -> bool,
) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::channel(direction.capacity());
    let read = async {
        let mut buffer = vec![0; Direction::CHUNK];
        loop {
            // An empty chunk is the end, which arrives after what was sent before it.
            let length = from.read(&mut buffer).await.unwrap_or(0);
            inspect(&buffer[..length]);
            let chunk = (direction.arrival(length), buffer[..length].to_vec());
            if sender.send(chunk).await.is_err() || length == 0 {
                return pending().await;
            }
        }
    };
    let write = async {
        while let Some((arrival, chunk)) = in_flight.recv().await {
            if let Some(arrival) = arrival {
                sleep_until(arrival).await;
            }
            let is_open = |state: &State| !state.paused && !is_held(state);
            if states.wait_for(is_open).await.is_err() || chunk.is_empty() {
                break;
            }
            to.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::select! {
        outcome = read => outcome,
        outcome = write => outcome,
    }
}

/// Whether `bytes` hold a whole TLS record, whose five bytes of header end in its length.
fn holds_a_record(bytes: &[u8]) -> bool {
    let [_, _, _, high, low, rest @ ..] = bytes else {
        return false;
    };
    rest.len() >= usize::from(u16::from_be_bytes([*high, *low]))
}

/// Looks for an ALPN extension (type 16, then two lengths) whose first protocol is `h2`.
fn offers_http2(hello: &[u8]) -> bool {
    let mut windows = hello.windows(9);
    windows.any(|bytes| matches!(bytes, [0, 16, 0, _, 0, _, 2, b'h', b'2']))
}
