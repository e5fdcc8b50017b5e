//! Watches over WebSocket, as browsers and the fabric8 client open them.

use crate::support::{Fixture, Served, accept, warm};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::Method;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use informerd_tests::{Client, Event, same_event, with_timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

pub(crate) struct Socket(WebSocketStream<TokioIo<Upgraded>>);

fn upgrading(client: &Client) -> Client {
    client
        .with_header("connection", "Upgrade")
        .with_header("upgrade", "websocket")
        .with_header("sec-websocket-version", "13")
        .with_header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==")
}

impl Socket {
    /// Returns the socket and the handshake's `Cache-Status`.
    pub(crate) async fn open(
        client: &Client,
        origin: &str,
        path: &str,
    ) -> Result<(Self, Option<String>)> {
        let client = upgrading(client).with_header("origin", origin);
        let response = client.open(Method::GET, path, Bytes::new()).await?;
        ensure!(response.status() == 101, "{path}: {response:?}");
        let header = |name| response.headers().get(name)?.to_str().ok();
        // The answer to that key, from RFC 6455.
        assert_eq!(
            header("sec-websocket-accept"),
            Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")
        );
        let cache_status = header("cache-status").map(str::to_owned);
        let io = TokioIo::new(hyper::upgrade::on(response).await?);
        let socket = WebSocketStream::from_raw_socket(io, Role::Client, None).await;
        Ok((Self(socket), cache_status))
    }

    /// Opens the same watch on the apiserver and on informerd's cache.
    async fn pair(served: &Served, accept: &str, path: &str) -> Result<[Self; 2]> {
        let asking = served.with_header("accept", accept);
        let origin = served.informerd.url();
        let (expected, _) = Self::open(&asking.direct, origin, path).await?;
        let (actual, cache_status) = Self::open(&asking.proxy, origin, path).await?;
        assert_eq!(cache_status.as_deref(), Some("informerd; hit"));
        Ok([expected, actual])
    }

    async fn message(&mut self) -> Result<Message> {
        let message = with_timeout("a message", self.0.next()).await?;
        Ok(message.context("the socket closed")??)
    }

    /// The next message, which must be one whole event. Periodic bookmarks are passed over.
    pub(crate) async fn event(&mut self) -> Result<Event> {
        loop {
            let event = match self.message().await? {
                Message::Text(text) => Event::from_json(text.into())?,
                Message::Binary(bytes) => Event::from_protobuf(bytes)?,
                other => bail!("expected an event, not {other:?}"),
            };
            if !event.is_bookmark() || event.ends_initial_events() {
                return Ok(event);
            }
        }
    }
}

async fn expect([expected, actual]: &mut [Socket; 2], summaries: &[&str]) -> Result<()> {
    for summary in summaries {
        let (expected, actual) = tokio::try_join!(expected.event(), actual.event())?;
        same_event(&expected, &actual)?;
        assert_eq!(actual.summary(), *summary);
    }
    Ok(())
}

#[tokio::test]
async fn each_event_is_one_message() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture.serve("configmaps", &["--protobuf"]).await?;
    warm(&served.proxy.with_header("accept", accept::PROTOBUF), &path).await?;

    let mut pairs = Vec::new();
    for accept in [
        accept::JSON,
        accept::PROTOBUF,
        accept::TABLE,
        &accept::metadata(accept::JSON),
    ] {
        let asking = served.with_header("accept", accept);
        let path = format!("{path}?{}", asking.state_query());
        let mut pair = Socket::pair(&served, accept, &path).await?;
        expect(&mut pair, &["ADDED a", "ADDED b"]).await?;
        if asking.streams() {
            expect(&mut pair, &["BOOKMARK"]).await?;
        }
        pairs.push(pair);
    }
    fixture.admin.delete(&format!("{path}/a")).await?;
    for pair in &mut pairs {
        expect(pair, &["DELETED a"]).await?;
    }
    let forwarded = fixture
        .control_plane
        .audit()
        .by_agent(served.proxy.user_agent())?;
    assert!(
        forwarded.iter().all(|request| request.verb != "watch"),
        "{forwarded:?}"
    );
    Ok(())
}

#[tokio::test]
async fn pings_are_answered_and_a_timeout_closes_the_socket() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&[]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    for mut socket in Socket::pair(&served, accept::JSON, &format!("{path}?watch=true")).await? {
        socket.0.send(Message::Ping("there?".into())).await?;
        assert_eq!(socket.message().await?, Message::Pong("there?".into()));
    }
    let brief = format!("{path}?watch=true&timeoutSeconds=1");
    for mut socket in Socket::pair(&served, accept::JSON, &brief).await? {
        assert!(socket.message().await?.is_close());
    }
    Ok(())
}

#[tokio::test]
async fn a_type_that_is_not_cached_is_tunnelled() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}?watch=true", fixture.config_maps(&["a"]).await?);
    let served = fixture.serve("nodes", &[]).await?;

    let (mut socket, cache_status) =
        Socket::open(&served.proxy, served.informerd.url(), &path).await?;
    assert!(
        cache_status
            .unwrap_or_default()
            .ends_with("detail=not-cached")
    );
    assert_eq!(socket.event().await?.summary(), "ADDED a");
    fixture.config_maps(&["b"]).await?;
    assert_eq!(socket.event().await?.summary(), "ADDED b");
    Ok(())
}

#[tokio::test]
async fn the_handshake_needs_a_local_origin() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}?watch=true", fixture.config_maps(&["a"]).await?);
    let served = fixture.serve("configmaps", &[]).await?;

    for client in [&served.direct, &served.proxy] {
        upgrading(client).get(&path).await?.code(403)?;
    }
    let foreign = upgrading(&served.proxy).with_header("origin", "https://example.test");
    foreign.get(&path).await?.code(403)?;
    Ok(())
}
