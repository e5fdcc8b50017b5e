//! The rarer forms of watches and lists when `--bypass` goes on. The program `faults` has the rest.

use super::Reloading;
use crate::{
    forms::websocket::Socket,
    support::{Fixture, STREAM, accept, warm},
};
use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::Method;
use http_body_util::BodyExt;
use informerd_tests::{eventually, query, wait_for, with_timeout};
use std::io::Read;

/// It holds only the uids whose hash is zero.
const NO_OBJECT: &str =
    "shardRange(object.metadata.uid, '0x0000000000000000', '0x0000000000000001')";
const EVERY_OBJECT: &str =
    "shardRange(object.metadata.uid, '0x0000000000000000', '0x10000000000000000')";

#[tokio::test]
async fn websockets_gzip_and_shards_keep_their_form() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.config_maps(&["a", "b"]).await?;
    let builder = fixture.informerd().args(["--resource=cm", "--gzip=always"]);
    let served = Reloading::start(&fixture, builder, "{}").await?;
    let (client, stream) = (&served.proxy, format!("{list}?{STREAM}"));
    let mut sockets = Vec::new();
    for accept in [accept::JSON, accept::PROTOBUF] {
        let client = client.with_header("accept", accept);
        warm(&client, &list).await?;
        sockets.push(
            Socket::open(&client, served.informerd.url(), &stream)
                .await?
                .0,
        );
    }
    let gzip = client.with_header("accept-encoding", "gzip");
    let compressed = gzip.open(Method::GET, &stream, Bytes::new()).await?;
    let empty_shard = query::with(&stream, "shardSelector", NO_OBJECT);
    let empty_shard = client.watch(&empty_shard).await?.hit()?;
    let first = query::with(&format!("{list}?limit=1"), "shardSelector", EVERY_OBJECT);
    let token = client.get(&first).await?.hit()?.token()?;

    served.write("bypass: true")?;
    eventually("the watches to be upstream", || async {
        let status = client.read("/informerd/status").await?;
        wait_for!(status["traffic"]["bypass"]["wouldBeHits"] == 4);
        Ok(())
    })
    .await?;
    // Upstream may know no shards, and the first page has promised one.
    let second = query::with(&first, "continue", &token.context("a token")?);
    assert_eq!(client.get(&second).await?.hit()?.names()?, ["b"]);

    fixture.admin.delete(&format!("{list}/b")).await?;
    for socket in &mut sockets {
        for expected in ["ADDED a", "ADDED b", "BOOKMARK", "DELETED b"] {
            assert_eq!(socket.event().await?.summary(), expected);
        }
    }
    let (mut body, mut members, mut events) = (compressed.into_body(), Vec::new(), String::new());
    while !events.contains("DELETED") {
        let frame = with_timeout("the deletion", body.frame()).await?;
        members.extend(frame.context("an end")??.into_data().unwrap_or_default());
        events.clear();
        // The last member may not be whole yet.
        let _ = MultiGzDecoder::new(&*members).read_to_string(&mut events);
    }
    drop((sockets, body));
    let (events, _) = tokio::try_join!(empty_shard.finish(), served.informerd.terminate())?;
    assert!(events.iter().all(|it| it.is_bookmark()), "{events:?}");
    Ok(())
}
