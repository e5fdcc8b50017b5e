//! Faults of the network.

use anyhow::Result;
use std::{
    io,
    net::Ipv4Addr,
    sync::atomic::{AtomicBool, Ordering},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::{JoinHandle, JoinSet},
};

/// A TCP relay to a loopback port. Dropping it closes every connection.
pub struct TcpFaultProxy {
    port: u16,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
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
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let (state, states) = watch::channel(State::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let opened = *states.borrow();
                if !opened.unplugged {
                    connections.spawn(carry(client, upstream, opened, states.clone()));
                }
            }
        });
        Ok(Self { port, state, task })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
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
    opened: State,
    states: watch::Receiver<State>,
) -> io::Result<()> {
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
        outcome = pump(&mut from_client, &mut to_server, states.clone(), read_hello, |_| false) => return outcome,
        outcome = pump(&mut from_server, &mut to_client, states.clone(), |_| {}, is_held) => return outcome,
    }

    drop(server);
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        _ = cuts.wait_for(|state| state.cuts != opened.cuts) => Ok(()),
        outcome = tokio::io::copy(&mut client, &mut nowhere) => outcome.map(drop),
    }
}

/// Shows each chunk to `inspect`, and passes it on once the state is neither paused nor `is_held`.
async fn pump(
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    mut states: watch::Receiver<State>,
    mut inspect: impl FnMut(&[u8]),
    is_held: impl Fn(&State) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        inspect(&buffer[..length]);
        let open = states
            .wait_for(|state| !state.paused && !is_held(state))
            .await
            .is_ok();
        if length == 0 || !open {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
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
