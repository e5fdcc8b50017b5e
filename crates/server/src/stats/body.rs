use super::{clients::ClientStats, usage::Meter};
use crate::request::ConnectionInfo;
use axum::body::Body;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};
use tokio::sync::oneshot;

/// A response's body, whose bytes count towards a client's cost as they are sent.
pub(crate) struct CountedBody {
    body: Body,
    client: Option<Arc<ClientStats>>,
    meter: Option<Meter>,
    bytes: u64,
    on_end: Option<oneshot::Sender<BodyEnd>>,
    connection: Option<Arc<ConnectionInfo>>,
}

/// A body was sent whole, or was given up.
pub(crate) struct BodyEnd {
    pub(crate) at: Instant,
    pub(crate) bytes: u64,
}

impl CountedBody {
    pub(crate) fn new(
        body: Body,
        client: Option<Arc<ClientStats>>,
        meter: Option<Meter>,
        on_end: Option<oneshot::Sender<BodyEnd>>,
    ) -> Self {
        Self {
            body,
            client,
            meter,
            bytes: 0,
            on_end,
            connection: None,
        }
    }

    /// Keeps the cluster from counting as idle until this body has been sent.
    pub(crate) fn on(mut self, connection: &Arc<ConnectionInfo>) -> Self {
        self.connection = Some(connection.clone());
        self
    }
}

/// Wraps a response that the transport makes itself, which counts for no client.
impl From<Body> for CountedBody {
    fn from(body: Body) -> Self {
        Self::new(body, None, None, None)
    }
}

impl http_body::Body for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if let (Poll::Ready(Some(Ok(frame))), Some(client)) = (&frame, &self.client) {
            let length = frame.data_ref().map_or(0, Bytes::len) as u64;
            client.add_bytes(length);
            if let Some(meter) = &self.meter {
                meter.add_bytes(length);
            }
            self.bytes += length;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for CountedBody {
    fn drop(&mut self) {
        if let Some(meter) = &self.meter {
            meter.finish(self.bytes);
        }
        if let Some(on_end) = self.on_end.take() {
            _ = on_end.send(BodyEnd {
                at: Instant::now(),
                bytes: self.bytes,
            });
        }
    }
}
