//! Faults of the network.

use anyhow::Result;
use std::{io, net::Ipv4Addr};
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
pub struct Cable {
    port: u16,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct State {
    paused: bool,
    unplugged: bool,
    // A connection is affected when one of these counts has moved since it was opened.
    cuts: u64,
    freezes: u64,
}

impl Cable {
    pub async fn to(upstream: u16) -> Result<Self> {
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

impl Drop for Cable {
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

    let (mut cuts, mut freezes) = (states.clone(), states.clone());
    tokio::select! {
        biased;
        _ = cuts.wait_for(|state| state.cuts != opened.cuts) => return Ok(()),
        _ = freezes.wait_for(|state| state.freezes != opened.freezes) => {}
        outcome = pump(&mut from_client, &mut to_server, states.clone()) => return outcome,
        outcome = pump(&mut from_server, &mut to_client, states.clone()) => return outcome,
    }

    drop(server);
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        _ = cuts.wait_for(|state| state.cuts != opened.cuts) => Ok(()),
        outcome = tokio::io::copy(&mut client, &mut nowhere) => outcome.map(drop),
    }
}

async fn pump(
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    mut states: watch::Receiver<State>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        let open = states.wait_for(|state| !state.paused).await.is_ok();
        if length == 0 || !open {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}
