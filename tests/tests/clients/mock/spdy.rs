//! As much of the server's side of SPDY/3.1 as a kubelet needs. The apiserver speaks it to the
//! kubelet whether the client chose SPDY or WebSocket.
//!
//! Headers are not read: streams are known by the order in which the client opens them.

use anyhow::Result;
use flate2::{Compression, write::ZlibEncoder};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use std::{io::Write, mem};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The first word of a control frame: the control bit, version 3, and the frame's type.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const PING: u32 = CONTROL | 6;
const FIN: u8 = 1;

pub(super) struct Connection {
    io: TokioIo<Upgraded>,
    /// All header blocks of a connection are one zlib stream.
    headers: ZlibEncoder<Vec<u8>>,
}

pub(super) enum Frame {
    Opened(u32),
    Data {
        stream: u32,
        bytes: Vec<u8>,
        last: bool,
    },
}

impl Connection {
    pub(super) fn new(upgraded: Upgraded) -> Self {
        Self {
            io: TokioIo::new(upgraded),
            headers: ZlibEncoder::new(Vec::new(), Compression::none()),
        }
    }

    /// Accepts streams and answers pings on the way. The end of the connection is an error.
    pub(super) async fn next(&mut self) -> Result<Frame> {
        loop {
            let kind = self.io.read_u32().await?;
            let [flags, a, b, c] = self.io.read_u32().await?.to_be_bytes();
            let mut bytes = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
            self.io.read_exact(&mut bytes).await?;
            match kind {
                SYN_STREAM => {
                    let stream = u32::from_be_bytes(bytes[..4].try_into()?);
                    self.accept(stream).await?;
                    return Ok(Frame::Opened(stream));
                }
                PING => self.write(PING, 0, &bytes).await?,
                CONTROL.. => {}
                stream => {
                    let last = flags & FIN != 0;
                    return Ok(Frame::Data {
                        stream,
                        bytes,
                        last,
                    });
                }
            }
        }
    }

    pub(super) async fn send(&mut self, stream: u32, bytes: &[u8]) -> Result<()> {
        self.write(stream, 0, bytes).await
    }

    pub(super) async fn finish(&mut self, stream: u32) -> Result<()> {
        self.write(stream, FIN, &[]).await
    }

    async fn accept(&mut self, stream: u32) -> Result<()> {
        let no_headers = 0_u32.to_be_bytes();
        self.headers.write_all(&no_headers)?;
        self.headers.flush()?;
        let block = mem::take(self.headers.get_mut());
        let reply = [&stream.to_be_bytes()[..], &block].concat();
        self.write(SYN_REPLY, 0, &reply).await
    }

    async fn write(&mut self, kind: u32, flags: u8, bytes: &[u8]) -> Result<()> {
        let [_, a, b, c] = u32::try_from(bytes.len())?.to_be_bytes();
        let frame = [&kind.to_be_bytes(), &[flags, a, b, c], bytes].concat();
        self.io.write_all(&frame).await?;
        Ok(self.io.flush().await?)
    }
}
