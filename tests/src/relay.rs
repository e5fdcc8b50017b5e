//! A TCP relay that puts informerd's feed under a test's control.

use anyhow::Result;
use std::{io, net::Ipv4Addr};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

/// Relays TLS connections to a loopback port. Dropping it closes them all.
///
/// informerd feeds its caches over HTTP/2 and forwards over HTTP/1.1, so the protocols that a
/// connection offers in its ClientHello tell which it is.
pub struct Relay {
    port: u16,
    held: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn start(upstream: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let (held, is_held) = watch::channel(false);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, upstream, is_held.clone()));
            }
        });
        Ok(Self { port, held, task })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// Holds back what upstream sends to feeds. Forwarded requests still pass.
    pub fn hold_feed(&self) {
        self.held.send_replace(true);
    }

    pub fn release_feed(&self) {
        self.held.send_replace(false);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: u16,
    mut is_held: watch::Receiver<bool>,
) -> io::Result<()> {
    let hello = read_record(&mut client).await?;
    let is_feed = offers_http2(&hello);
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    server.write_all(&hello).await?;

    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let answers = async {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let length = from_server.read(&mut buffer).await?;
            let open = is_held.wait_for(|&held| !(held && is_feed)).await.is_ok();
            if length == 0 || !open {
                return Ok(());
            }
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        outcome = answers => outcome,
        outcome = tokio::io::copy(&mut from_client, &mut to_server) => outcome.map(drop),
    }
}

async fn read_record(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    const HEADER: usize = 5;
    let mut record = vec![0; HEADER];
    stream.read_exact(&mut record).await?;
    let length = u16::from_be_bytes([record[3], record[4]]);
    record.resize(HEADER + usize::from(length), 0);
    stream.read_exact(&mut record[HEADER..]).await?;
    Ok(record)
}

/// Looks for an ALPN extension (type 16, then two lengths) whose first protocol is `h2`.
fn offers_http2(hello: &[u8]) -> bool {
    let mut windows = hello.windows(9);
    windows.any(|bytes| matches!(bytes, [0, 16, 0, _, 0, _, 2, b'h', b'2']))
}
