//! Clients that read slowly or not at all, and the bounds on what is kept for them.

use crate::support::{Bed, Format, Message, STREAM, Socket, Stream, Verb};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Informerd, eventually, query};

const OBJECT_BYTES: usize = 256 * 1024;
/// This many objects are well over what the kernel buffers for a connection.
const MANY: usize = 48;

async fn filled() -> Result<Bed<'static>> {
    let bed = Bed::shared().await?;
    for index in 0..MANY {
        bed.add_large(&format!("large-{index}"), OBJECT_BYTES)
            .await?;
    }
    Ok(bed)
}

/// On a new connection: the kernel buffers far more for one that has been read quickly.
async fn unread_stream(bed: &Bed<'_>, informerd: &Informerd) -> Result<Stream> {
    let stream = Stream::open(
        &informerd.client(),
        Format::Json,
        &format!("{}?{STREAM}", bed.path),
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
    let bed = Bed::shared().await?;
    bed.add_large("it", OBJECT_BYTES).await?;
    // It is never dropped, so anything that waited for it would wait for good.
    let (informerd, client) = bed
        .start(&["--stall-timeout=1h", "--history-size=2MB"])
        .await?;
    let since = bed.since(bed.settle(&client).await?);
    let mut stalled = Socket::connect(&informerd).await?;
    assert!(stalled.get(&since).await?.contains("informerd; hit"));
    let mut healthy = Stream::open(&client, Format::Json, &since).await?;
    assert!(healthy.head.is_hit());

    for _ in 0..MANY {
        let written = bed.touch("it").await?;
        assert_eq!(next_modification(&mut healthy).await?, written);
    }
    bed.is_current(&client.get(&bed.path).await?.hit()?).await
}

#[tokio::test]
async fn a_client_that_never_reads_is_dropped_but_a_quiet_watch_is_not() -> Result<()> {
    let bed = filled().await?;
    let (informerd, client) = bed.start(&["--stall-timeout=2s"]).await?;
    let since = bed.since(bed.settle(&client).await?);
    let mut quiet = Stream::open(&client, Format::Metadata, &since).await?;

    let mut stalled = Vec::new();
    for path in [&bed.path, &format!("{}?watch=true", bed.path)] {
        let mut socket = Socket::connect(&informerd).await?;
        assert!(socket.get(path).await?.contains("informerd; hit"));
        stalled.push(socket);
    }
    for socket in stalled {
        socket.dropped_while_sending("\r\n").await?;
    }
    let written = bed.touch("large-0").await?;
    assert_eq!(next_modification(&mut quiet).await?, written);
    Ok(())
}

#[tokio::test]
async fn a_slow_watcher_gets_everything_while_history_lasts_and_else_410() -> Result<()> {
    let bed = filled().await?;
    let (informerd, client) = bed
        .start(&["--history-size=4MB", "--stall-timeout=1h"])
        .await?;

    let state = bed.truth().await?.items;
    let mut slow = unread_stream(&bed, &informerd).await?;
    let written = [bed.touch("large-9").await?, bed.touch("large-0").await?];
    bed.settle(&client).await?;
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

    let state = bed.truth().await?.items;
    let mut too_slow = unread_stream(&bed, &informerd).await?;
    for _ in 0..MANY {
        bed.touch("large-9").await?;
    }
    bed.settle(&client).await?;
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
async fn the_past_is_let_go(flag: &str, wear: impl AsyncFn(&Bed<'_>) -> Result<()>) -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("a").await?;
    bed.add_large("b", OBJECT_BYTES).await?;
    let (_informerd, client) = bed.start(&[flag]).await?;
    let page = client.get(&format!("{}?limit=1", bed.path)).await?.hit()?;
    let next_page = query::with(&bed.path, "continue", &page.token()?.context("no token")?);
    let since = bed.since(Format::Json.list(&page.body)?.version);
    let written = bed.touch("b").await?;
    bed.settle(&client).await?;
    let held = client.get(&next_page).await?.hit()?;
    client.watch(&since).await?.hit()?;

    let (page, mut stream) = eventually("the past to be let go", || async {
        wear(&bed).await?;
        let page = client.get(&next_page).await?.forwarded("past-version")?;
        let stream = Stream::open(&client, Format::Metadata, &since).await?;
        ensure!(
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
    the_past_is_let_go("--history-size=2MB", async |bed| {
        bed.touch("b").await.map(drop)
    })
    .await
}
