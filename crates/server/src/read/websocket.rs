//! A watch over a WebSocket, with one event in each message.

use crate::request::{Bypass, ConnectionInfo, RequestInfo, Response, StallLimit, subprotocols};
use axum::extract::{
    FromRequestParts,
    ws::{CloseFrame, Message, Utf8Bytes, WebSocket, WebSocketUpgrade, close_code},
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header;
use informerd_wire::{Encoding, event::LENGTH_PREFIX};
use std::{pin::pin, sync::Arc};
use tokio::time::Instant;

/// Messages can be small, because a watching client sends only pings.
const MAX_MESSAGE: usize = 4096;

/// A handshake that isn't plainly right is left to the apiserver, which also insists on an `Origin`.
pub(super) async fn accept(request: &RequestInfo) -> Result<WebSocketUpgrade, Bypass> {
    let upgrade = WebSocketUpgrade::from_request_parts(&mut request.head.clone(), &())
        .await
        .ok();
    let upgrade = upgrade.filter(|_| request.head.headers.contains_key(header::ORIGIN));
    let mut protocols = subprotocols(&request.head.headers).map(str::to_owned);
    // The apiserver agrees to a single subprotocol whatever it is, and refuses several.
    let (Some(upgrade), protocol, None) = (upgrade, protocols.next(), protocols.next()) else {
        return Err(Bypass::Malformed);
    };
    Ok(upgrade
        .protocols(protocol)
        .read_buffer_size(MAX_MESSAGE)
        .max_frame_size(MAX_MESSAGE)
        .max_message_size(MAX_MESSAGE))
}

pub(super) fn respond(
    upgrade: WebSocketUpgrade,
    events: impl Stream<Item = Bytes> + Send + 'static,
    encoding: Encoding,
    connection: &Arc<ConnectionInfo>,
) -> Response {
    let connection = connection.clone();
    let delays_shutdown = connection.tasks.token();
    upgrade.on_upgrade(async move |socket| {
        relay(socket, events, encoding, &connection.stall_limit).await;
        drop((connection, delays_shutdown));
    })
}

async fn relay(
    mut socket: WebSocket,
    events: impl Stream<Item = Bytes>,
    encoding: Encoding,
    stall_limit: &StallLimit,
) -> Option<()> {
    let mut events = pin!(events);
    loop {
        let message = tokio::select! {
            event = events.next() => match (event, encoding) {
                (Some(event), Encoding::Json) => Message::Text(Utf8Bytes::try_from(event).ok()?),
                (Some(event), Encoding::Protobuf) => Message::Binary(event.slice(LENGTH_PREFIX..)),
                (None, _) => break,
            },
            // Reading is what answers pings.
            received = socket.recv() => {
                received?.ok()?;
                continue;
            }
        };
        send(&mut socket, message, stall_limit).await?;
    }
    let frame = CloseFrame {
        code: close_code::NORMAL,
        reason: Utf8Bytes::default(),
    };
    send(&mut socket, Message::Close(Some(frame)), stall_limit).await
}

async fn send(socket: &mut WebSocket, message: Message, stall_limit: &StallLimit) -> Option<()> {
    tokio::select! {
        biased;
        sent = socket.send(message) => sent.ok(),
        () = stall_limit.exceeded(Instant::now()) => None,
    }
}
