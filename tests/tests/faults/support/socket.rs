//! A bare connection to informerd, for clients that are too slow or send too much.

use anyhow::Result;
use informerd_tests::{Informerd, eventually, wait_for, with_timeout};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

pub(crate) struct Socket(TcpStream);

impl Socket {
    pub(crate) async fn connect(informerd: &Informerd) -> Result<Self> {
        let address = informerd.url().trim_start_matches("http://").parse()?;
        let socket = TcpSocket::new_v4()?;
        // So that the kernel takes little off informerd's hands.
        socket.set_recv_buffer_size(16 * 1024)?;
        Ok(Self(socket.connect(address).await?))
    }

    /// Asks for `path`, and reads no more than the head of the answer, which it returns.
    pub(crate) async fn get(&mut self, path: &str) -> Result<String> {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
            .await;
        self.head().await
    }

    /// Sends as much as informerd takes. It may well refuse before it has had everything.
    pub(crate) async fn send(&mut self, text: &str) {
        let _ = self.0.write_all(text.as_bytes()).await;
    }

    /// The status line and headers, in lower case.
    pub(crate) async fn head(&mut self) -> Result<String> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(with_timeout("an answer", self.0.read_u8()).await??);
        }
        Ok(String::from_utf8(head)?.to_lowercase())
    }

    /// Sends `filler` again and again, reading nothing, until informerd has hung up.
    pub(crate) async fn dropped_while_sending(&self, filler: &str) -> Result<()> {
        eventually("informerd to hang up", || async {
            self.0.writable().await?;
            let error = self.0.try_write(filler.as_bytes()).err();
            let refused = error.is_some_and(|error| error.kind() != std::io::ErrorKind::WouldBlock);
            wait_for!(refused, "the connection is open");
            Ok(())
        })
        .await
    }

    /// Reads until informerd hangs up.
    pub(crate) async fn closed(mut self) -> Result<()> {
        let mut rest = Vec::new();
        with_timeout("informerd to hang up", self.0.read_to_end(&mut rest))
            .await
            .map(drop)
    }
}
