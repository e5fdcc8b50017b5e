//! A long, narrow link to a loopback port.

use anyhow::Result;
use bytes::Bytes;
use std::{
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{Mutex, mpsc},
    task::{JoinHandle, JoinSet},
    time::{Instant, sleep, sleep_until},
};

const ROUND_TRIP: Duration = Duration::from_millis(100);
const BYTES_PER_SECOND: f64 = 20e6 / 8.0;

/// A sender can be this many chunks of 16 KiB ahead, which is twice what the link holds.
const QUEUE: usize = 32;

/// A TCP relay with a round trip of 100 ms, and 20 Mbit/s each way for all connections together.
pub struct SlowLink {
    port: u16,
    down: Arc<Direction>,
    task: JoinHandle<()>,
}

struct Direction {
    bytes: AtomicUsize,
    busy_until: Mutex<Instant>,
}

impl SlowLink {
    pub async fn start(upstream: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let directions = [(); 2].map(|()| {
            Arc::new(Direction {
                bytes: 0.into(),
                busy_until: Instant::now().into(),
            })
        });
        let down = directions[1].clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, upstream, directions.clone()));
            }
        });
        Ok(Self { port, down, task })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The bytes that upstream has sent so far.
    pub fn received(&self) -> usize {
        self.down.bytes.load(Relaxed)
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    mut client: TcpStream,
    upstream: u16,
    [up, down]: [Arc<Direction>; 2],
) -> io::Result<()> {
    // TCP's own handshake.
    sleep(ROUND_TRIP).await;
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        up.pump(from_client, to_server),
        down.pump(from_server, to_client)
    )
    .map(drop)
}

impl Direction {
    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let (sender, mut receiver) = mpsc::channel(QUEUE);
        let read = async move {
            let mut buffer = vec![0; 16 << 10];
            while let length @ 1.. = from.read(&mut buffer).await? {
                let chunk = (
                    self.arrival(length).await,
                    Bytes::copy_from_slice(&buffer[..length]),
                );
                sender.send(chunk).await.map_err(io::Error::other)?;
            }
            Ok(())
        };
        let write = async {
            while let Some((arrival, chunk)) = receiver.recv().await {
                sleep_until(arrival).await;
                to.write_all(&chunk).await?;
            }
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    /// When a chunk that is sent now reaches the other end.
    async fn arrival(&self, length: usize) -> Instant {
        self.bytes.fetch_add(length, Relaxed);
        let mut busy_until = self.busy_until.lock().await;
        *busy_until = Instant::now().max(*busy_until)
            + Duration::from_secs_f64(length as f64 / BYTES_PER_SECOND);
        *busy_until + ROUND_TRIP / 2
    }
}
