//! Gathers HTTP/2 frames into large writes.
//!
//! h2 flushes after each frame of data, which takes a system call and two TLS records for 16 KiB.
//! So a flush that follows a write is put off, and the task is woken to flush again.
//!
//! That bends the contract of `poll_flush`, which reports success with bytes still in the buffer.
//! It works under h2 alone, whose connection flushes each time that it is polled. A caller that
//! flushes once and then waits for an answer would wait for ever.

use std::{
    io::{self, IoSlice},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// rustls takes this much in one write.
const CAPACITY: usize = 64 << 10;

pub(super) struct CoalescingWriter<S> {
    socket: S,
    /// The buffer is freed while there is nothing to send, so an idle watcher costs nothing here.
    buffer: Vec<u8>,
    sent: usize,
    just_wrote: bool,
}

impl<S: AsyncWrite + Unpin> CoalescingWriter<S> {
    pub(super) fn new(socket: S) -> Self {
        Self {
            socket,
            buffer: Vec::new(),
            sent: 0,
            just_wrote: false,
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.buffer.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.buffer[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.sent += sent,
            }
        }
        self.buffer.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for CoalescingWriter<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.buffer.len() == CAPACITY {
            ready!(self.poll_send(cx))?;
        }
        let before = self.buffer.len();
        self.buffer.reserve_exact(CAPACITY - before);
        for slice in slices {
            let room = CAPACITY - self.buffer.len();
            self.buffer
                .extend_from_slice(&slice[..slice.len().min(room)]);
        }
        self.just_wrote = true;
        Poll::Ready(Ok(self.buffer.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if mem::take(&mut self.just_wrote) {
            cx.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_send(cx))?;
        self.buffer = Vec::new();
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for CoalescingWriter<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::AsyncWriteExt;

    #[tokio::test]
    async fn frames_are_sent_together_at_the_first_flush_that_follows_no_write() {
        let mut writer = CoalescingWriter::new(Vec::new());
        for frame in ["one", "two"] {
            writer.write_all(frame.as_bytes()).await.unwrap();
            writer.flush().await.unwrap();
        }
        assert_eq!(writer.socket, b"");
        writer.flush().await.unwrap();
        assert_eq!(writer.socket, b"onetwo");
        assert_eq!(writer.buffer.capacity(), 0);
    }

    #[tokio::test]
    async fn the_buffer_is_bounded_and_a_shutdown_sends_the_rest() {
        let bytes = Vec::from_iter((0..=u8::MAX).cycle().take(3 * CAPACITY + 1));
        let mut writer = CoalescingWriter::new(Vec::new());
        writer.write_all(&bytes).await.unwrap();
        assert_eq!(writer.socket.len(), 3 * CAPACITY);
        writer.shutdown().await.unwrap();
        assert_eq!(writer.socket, bytes);
    }
}
