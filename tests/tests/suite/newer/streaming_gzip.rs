//! Streaming lists in gzip, from upstream and to clients.

use super::mock::Mock;
use crate::support::{Fixture, STREAM, accept};
use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{Method, header};
use http_body_util::BodyExt;
use informerd_tests::{samples, tool, unique, with_timeout};
use std::{io::Read, process::Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn a_client_that_takes_gzip_gets_the_same_events_in_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.config_maps(&["a", "b"]).await?;
    let flags = ["--gzip", "always", "--protobuf"];
    let served = fixture.serve("configmaps", &flags).await?;
    let mut pairs = Vec::new();
    for accept in [accept::JSON, accept::PROTOBUF] {
        let asking = served.with_header("accept", accept);
        asking.settle(&list).await?;
        let path = format!("{list}?{STREAM}");
        let gzip = asking.proxy.with_header("accept-encoding", "gzip");
        let compressed = gzip.open(Method::GET, &path, Bytes::new()).await?;
        assert_eq!(compressed.headers()[header::CONTENT_ENCODING], "gzip");
        assert_eq!(compressed.headers()["cache-status"], "informerd; hit");
        pairs.push((asking.proxy.watch(&path).await?.hit()?, compressed));
    }
    fixture.admin.delete(&format!("{list}/b")).await?;
    for (mut watch, mut compressed) in pairs {
        let mut plain = Vec::new();
        for expected in ["ADDED a", "ADDED b", "BOOKMARK", "DELETED b"] {
            let event = watch.event().await?;
            assert_eq!(event.summary(), expected);
            let has_it = |plain: &[u8]| {
                // The bookmarks may have different versions.
                event.is_bookmark() || plain.windows(event.line.len()).any(|it| it == event.line)
            };
            let mut members = Vec::new();
            while !has_it(&plain) {
                let frame = with_timeout(expected, compressed.body_mut().frame()).await?;
                members.extend(frame.context("an end")??.into_data().unwrap_or_default());
                let mut more = Vec::new();
                if MultiGzDecoder::new(&*members)
                    .read_to_end(&mut more)
                    .is_ok()
                {
                    plain.append(&mut more);
                    members.clear();
                }
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn gos_reader_sees_each_event_at_once() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.config_maps(&["a"]).await?;
    let file = fixture.control_plane.scratch().join(unique("kubeconfig"));
    let builder = fixture.informerd().arg("--write-kubeconfig").arg(&file);
    let flags = ["--resource", "configmaps", "--gzip", "always"];
    let _served = fixture.start(builder.args(flags)).await?;
    // Go says `Accept-Encoding: gzip` by itself.
    let mut kubectl = tokio::process::Command::new(tool("kubectl")?)
        .env("KUBECONFIG", &file)
        .args(["get", "--disable-compression=false", "--raw"])
        .arg(format!("{list}?{STREAM}"))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(kubectl.stdout.take().context("no output")?).lines();
    for expected in ["ADDED", "BOOKMARK", "MODIFIED", "MODIFIED"] {
        if expected == "MODIFIED" {
            let object = format!("{list}/a");
            fixture.admin.patch(&object, &samples::change()).await?;
        }
        // A reader that held an event back would give it up only with the next bookmark.
        let line = tokio::time::timeout(std::time::Duration::from_secs(45), lines.next_line());
        let line = line.await??.context("an end")?;
        assert!(
            line.starts_with(&format!(r#"{{"type":"{expected}""#)),
            "{line}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_is_filled_and_kept_current_in_gzip() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.config_maps(&["a", "b"]).await?;
    let mock = Mock::start(fixture.admin.clone()).await?;
    let flags = [
        "--resource",
        "configmaps",
        "--protobuf",
        "--namespace",
        &fixture.namespace,
    ];
    let builder = fixture.informerd().kubeconfig(mock.kubeconfig());
    let served = fixture.start(builder.args(flags)).await?;
    for accept in [accept::JSON, accept::PROTOBUF] {
        let asking = served.with_header("accept", accept);
        asking.settle(&list).await?;
        let mut watch = asking.watch(&format!("{list}?watch=true")).await?;
        watch.expect(&["ADDED a", "ADDED b"]).await?;
        let object = format!("{list}/a");
        fixture.admin.patch(&object, &samples::change()).await?;
        watch.expect(&["MODIFIED a"]).await?;
    }
    assert_eq!(mock.compressed_lists(), 2);
    Ok(())
}
