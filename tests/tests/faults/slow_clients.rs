//! Clients that read slowly or not at all, and the bounds on what is kept for them.

use crate::support::{FaultFixture, Format, Message, STREAM, Socket, Stream, Verb};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Informerd, eventually, query, wait_for};

const OBJECT_BYTES: usize = 256 * 1024;
/// This many objects are well over what the kernel buffers for a connection.
const MANY: usize = 48;

async fn filled() -> Result<FaultFixture<'static>> {
    let fixture = FaultFixture::shared().await?;
    for index in 0..MANY {
        fixture
            .add_large(&format!("large-{index}"), OBJECT_BYTES)
            .await?;
    }
    Ok(fixture)
}

/// On a new connection: the kernel buffers far more for one that has been read quickly.
async fn unread_stream(fixture: &FaultFixture<'_>, informerd: &Informerd) -> Result<Stream> {
    let stream = Stream::open(
        &informerd.client(),
        Format::Json,
        &format!("{}?{STREAM}", fixture.path),
    )
    .await?;
    ensure!(stream.head.is_hit(), "{}", stream.head);
    Ok(stream)
}

/// The version of the next event, which must be a modification.
async fn next_modification(stream: &mut Stream) -> Result<u64> {
    loop {
        match stream.next().await? {
            Some(Message::Change(Verb::Modified, item)) => return Ok(item.version),
            Some(Message::Bookmark(_)) => {}
            other => anyhow::bail!("expected a modification, found {other:?}"),
        }
    }
}

#[tokio::test]
async fn a_watcher_that_never_reads_delays_no_one() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add_large("it", OBJECT_BYTES).await?;
    // The stalled watcher is never dropped, so anything that waited for it would wait for good.
    let (informerd, client) = fixture
        .start(&["--stall-timeout=1h", "--history-size=2MB"])
        .await?;
    let since = fixture.since(fixture.settle(&client).await?);
    let mut stalled = Socket::connect(&informerd).await?;
    assert!(stalled.get(&since).await?.contains("informerd; hit"));
    let mut healthy = Stream::open(&client, Format::Json, &since).await?;
    assert!(healthy.head.is_hit());

    for _ in 0..MANY {
        let written = fixture.touch("it").await?;
        assert_eq!(next_modification(&mut healthy).await?, written);
    }
    fixture
        .is_current(&client.get(&fixture.path).await?.hit()?)
        .await
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped_but_a_quiet_watch_is_not() -> Result<()> {
    let fixture = filled().await?;
    let (informerd, client) = fixture.start(&["--stall-timeout=2s"]).await?;
    let since = fixture.since(fixture.settle(&client).await?);
    let mut quiet = Stream::open(&client, Format::Metadata, &since).await?;

    let mut stalled = Vec::new();
    for path in [&fixture.path, &format!("{}?watch=true", fixture.path)] {
        let mut socket = Socket::connect(&informerd).await?;
        assert!(socket.get(path).await?.contains("informerd; hit"));
        stalled.push(socket);
    }
    for socket in stalled {
        socket.dropped_while_sending("\r\n").await?;
    }
    let written = fixture.touch("large-0").await?;
    assert_eq!(next_modification(&mut quiet).await?, written);
    Ok(())
}

#[tokio::test]
async fn a_slow_watcher_gets_everything_while_history_lasts_and_else_410() -> Result<()> {
    let fixture = filled().await?;
    let (informerd, client) = fixture
        .start(&["--history-size=4MB", "--stall-timeout=1h"])
        .await?;

    let state = fixture.truth().await?.items;
    let mut slow = unread_stream(&fixture, &informerd).await?;
    let written = [
        fixture.touch("large-9").await?,
        fixture.touch("large-0").await?,
    ];
    fixture.settle(&client).await?;
    assert_eq!(
        slow.initial_state()
            .await?
            .context("it was cut short")?
            .items,
        state
    );
    for version in written {
        assert_eq!(next_modification(&mut slow).await?, version);
    }

    let state = fixture.truth().await?.items;
    let mut too_slow = unread_stream(&fixture, &informerd).await?;
    for _ in 0..MANY {
        fixture.touch("large-9").await?;
    }
    fixture.settle(&client).await?;
    let mut state = state.into_iter();
    loop {
        match too_slow.next().await? {
            Some(Message::Change(Verb::Added, item)) => assert_eq!(Some(item), state.next()),
            Some(Message::EndOfInitialState(_)) => assert_eq!(state.len(), 0),
            last => {
                assert_eq!(last, Some(Message::Error(410)));
                return Ok(());
            }
        }
    }
}

/// An old version is served at first, and no longer once `wear` has been repeated enough.
async fn the_past_is_let_go(
    flag: &str,
    wear: impl AsyncFn(&FaultFixture<'_>) -> Result<()>,
) -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("a").await?;
    fixture.add_large("b", OBJECT_BYTES).await?;
    let (_informerd, client) = fixture.start(&[flag]).await?;
    let page = client
        .get(&format!("{}?limit=1", fixture.path))
        .await?
        .hit()?;
    let next_page = query::with(
        &fixture.path,
        "continue",
        &page.token()?.context("no token")?,
    );
    let since = fixture.since(Format::Json.list(&page.body)?.version);
    let written = fixture.touch("b").await?;
    fixture.settle(&client).await?;
    let held = client.get(&next_page).await?.hit()?;
    client.watch(&since).await?.hit()?;

    let (page, mut stream) = eventually("the past to be let go", || async {
        wear(&fixture).await?;
        let page = client.get(&next_page).await?.forwarded("past-version")?;
        let stream = Stream::open(&client, Format::Metadata, &since).await?;
        wait_for!(
            stream.head.forward_reason() == Some("past-version"),
            "{}",
            stream.head
        );
        Ok((page, stream))
    })
    .await?;
    assert_eq!(page.body, held.body);
    assert_eq!(next_modification(&mut stream).await?, written);
    Ok(())
}

#[tokio::test]
async fn history_and_pages_are_bounded_in_time() -> Result<()> {
    the_past_is_let_go("--history=5s", async |_| Ok(())).await
}

#[tokio::test]
async fn history_and_pages_are_bounded_in_bytes() -> Result<()> {
    the_past_is_let_go("--history-size=2MB", async |fixture| {
        fixture.touch("b").await.map(drop)
    })
    .await
}
