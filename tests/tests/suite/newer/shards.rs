//! `shardSelector`, which a cache serves whether or not the apiserver does.

use crate::support::{Fixture, STREAM, accept, array, text, warm};
use anyhow::{Context, Result};
use informerd_tests::{Client, Response, TcpFaultProxy, Watch, query, samples, version};
use serde_json::json;

const HALVES: [&str; 2] = [
    "shardRange(object.metadata.uid, '0x0000000000000000', '0x8000000000000000')",
    "shardRange(object.metadata.uid, '0x8000000000000000', '0x10000000000000000')",
];

fn sharded(path: &str, half: usize) -> String {
    query::with(path, "shardSelector", HALVES[half])
}

fn half_of(uid: &str) -> usize {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    (uid.bytes().fold(0xcbf2_9ce4_8422_2325, step) >> 63) as usize
}

/// Creates objects until each half has two, and returns their names in order.
async fn fill_halves(fixture: &Fixture, path: &str) -> Result<[Vec<String>; 2]> {
    let mut halves = [Vec::new(), Vec::new()];
    while halves.iter().any(|it| it.len() < 2) {
        let name = informerd_tests::unique("object");
        let object = fixture.either(path, &name).await?;
        let created = fixture.admin.create(path, &object).await?;
        halves[half_of(text(&created["metadata"]["uid"])?)].push(name);
    }
    Ok(halves)
}

/// Changes an object of each half, and requires that `watch` brings only that of the second.
async fn sees_the_second_half(
    client: &Client,
    path: &str,
    halves: &[Vec<String>; 2],
    watch: &mut Watch,
) -> Result<()> {
    for half in halves {
        let object = format!("{path}/{}", half[0]);
        client.patch(&object, &samples::change()).await?;
    }
    let expected = format!("MODIFIED {}", halves[1][0]);
    assert_eq!(watch.event().await?.summary(), expected);
    Ok(())
}

async fn initial_state(watch: &mut Watch) -> Result<Vec<String>> {
    let mut names = Vec::new();
    loop {
        let event = watch.event().await?;
        if event.ends_initial_events() {
            names.sort();
            return Ok(names);
        }
        names.push(text(&event.object["metadata"]["name"])?.to_owned());
    }
}

#[tokio::test]
async fn lists_pages_and_watches_hold_one_shard() -> Result<()> {
    let fixture = Fixture::new().await?;
    let paths = fixture.both(&[]).await?;
    let all = [
        fill_halves(&fixture, &paths[0]).await?,
        fill_halves(&fixture, &paths[1]).await?,
    ];
    let served = fixture.serve_both(&["--protobuf"]).await?;
    let client = &served.proxy;
    for (path, halves) in paths.iter().zip(&all) {
        for (half, names) in halves.iter().enumerate() {
            let first = query::with(&sharded(path, half), "limit", "1");
            let (mut next, mut found) = (Some(first.clone()), Vec::new());
            while let Some(path) = next {
                let page = client.get(&path).await?.hit()?;
                let metadata = page.json()?["metadata"].take();
                assert_eq!(metadata["shardInfo"], json!({"selector": HALVES[half]}));
                assert!(metadata["remainingItemCount"].is_null());
                found.extend(page.names()?);
                next = page.token()?.map(|it| query::with(&first, "continue", &it));
            }
            assert_eq!(found, *names);
        }
        let labelled = query::labels(&sharded(path, 0), &format!("name={}", halves[1][0]));
        assert!(client.get(&labelled).await?.hit()?.names()?.is_empty());
        let table = client.with_header("accept", accept::TABLE);
        let table = table.get(&sharded(path, 0)).await?.hit()?.json()?;
        assert_eq!(array(&table["rows"])?.len(), halves[0].len());
        let sorted = query::with(&sharded(path, 0), "sortBy", ".metadata.name");
        let sorted = client.get(&sorted).await?.hit()?;
        assert_eq!(sorted.names()?, halves[0]);
        assert!(sorted.text().contains(HALVES[0]));

        let streamed = sharded(&format!("{path}?{STREAM}"), 1);
        let mut watch = client.watch(&streamed).await?.hit()?;
        assert_eq!(initial_state(&mut watch).await?, halves[1]);
        sees_the_second_half(&fixture.admin, path, halves, &mut watch).await?;
    }

    let protobuf = client.with_header("accept", accept::PROTOBUF);
    let list = warm(&protobuf, &sharded(&paths[0], 0)).await?;
    let length = HALVES[0].len() as u8;
    let shard_info = [
        &[5 << 3 | 2, length + 2, 1 << 3 | 2, length],
        HALVES[0].as_bytes(),
    ]
    .concat();
    assert!(
        list.body
            .windows(shard_info.len())
            .any(|it| it == shard_info)
    );
    Ok(())
}

#[tokio::test]
async fn a_forwarded_watch_is_held_to_its_shard() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let halves = fill_halves(&fixture, &path).await?;
    let served = fixture.serve("pods", &[]).await?;
    for accept in [accept::JSON, accept::PROTOBUF] {
        let client = served.proxy.with_header("accept", accept);
        let client = client.with_header("accept-encoding", "gzip");
        let mut watch = client
            .watch(&sharded(&format!("{path}?{STREAM}"), 1))
            .await?;
        assert!(watch.head.forward_reason().is_some());
        assert_eq!(initial_state(&mut watch).await?, halves[1]);
        sees_the_second_half(&fixture.admin, &path, &halves, &mut watch).await?;
    }
    served.forwarded(&sharded(&path, 0), "not-cached").await?;
    Ok(())
}

#[tokio::test]
async fn nothing_unsharded_follows_a_sharded_page() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    fill_halves(&fixture, &path).await?;
    let first = query::with(&sharded(&path, 0), "limit", "1");
    let next = |page: &Response| {
        let token = page.token()?.context("no token")?;
        anyhow::Ok(query::with(&first, "continue", &token))
    };
    let earlier = fixture.serve("configmaps", &[]).await?;
    let page = earlier.proxy.get(&first).await?.hit()?;
    let at_its_version = format!("{first}&resourceVersion={}", version(&page.json()?));
    let (cached, upstreams) = (
        next(&page)?,
        next(&fixture.admin.get(&at_its_version).await?)?,
    );
    earlier.forwarded(&upstreams, "past-version").await?;

    // Another instance, which never had the version of the first page.
    fixture.config_maps(&["later"]).await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let builder = fixture.informerd().via(relay.url());
    let flags = ["--resource", "configmaps", "--allow-writes"];
    let later = fixture.start(builder.args(flags)).await?;
    later.proxy.get(&cached).await?.code(410)?;

    relay.hold_reflector();
    let object = samples::config_map("pending", json!({}));
    later.proxy.create(&path, &object).await?;
    let tables = later.proxy.with_header("accept", accept::TABLE);
    let watch = sharded(&format!("{path}?watch=true"), 0);
    tables.get(&watch).await?.code(429).map(drop)
}
