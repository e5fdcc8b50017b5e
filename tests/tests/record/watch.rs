//! `/informerd/changes?watch=true`.

use crate::support::{Lines, Moment, Recording, ask, items, summary, time};
use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{
    Client, eventually,
    faults::{Action, Break},
    unique, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

/// Writes, has the cache list again after a write that it has missed, and writes again.
async fn across_a_relist(fixture: &Recording, client: &Client) -> Result<Vec<String>> {
    let since = Timestamp::now();
    fixture.add("before-the-watch").await?;
    let query = fixture.about_changes(&format!("&since={since}"));
    let mut lines = Lines::open(client, &query).await?;
    fixture.add("early").await?;
    let mut seen = lines.up_to("ADDED early").await?;
    fixture.relay.hold("configmaps");
    fixture.add("missed").await?;
    fixture.force_relist().await?;
    seen.extend(lines.up_to("GAP configmaps").await?);
    fixture.settle(client).await?;
    fixture.add("later").await?;
    seen.extend(lines.up_to("ADDED later").await?);
    Ok(seen.split_off(1))
}

#[tokio::test]
async fn a_relist_is_a_gap_and_then_its_differences() -> Result<()> {
    let fixture = Recording::new().await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    assert_eq!(
        across_a_relist(&fixture, &client).await?,
        [
            "ADDED early",
            "GAP configmaps",
            "ADDED missed late",
            "ADDED later"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn without_a_record_a_relist_is_only_a_gap() -> Result<()> {
    let fixture = Recording::new().await?;
    let informerd = fixture.caching("configmaps").start().await?;
    assert_eq!(
        across_a_relist(&fixture, &informerd.client()).await?,
        ["ADDED early", "GAP configmaps", "ADDED later"]
    );
    Ok(())
}

#[tokio::test]
async fn watches_amid_writes_have_each_change_once() -> Result<()> {
    let fixture = Recording::new().await?;
    let (_recorded, client) = fixture.start(&[]).await?;
    let plain = fixture.caching("configmaps").start().await?;
    let (query, mut watches) = (fixture.about_changes(""), Vec::new());
    for client in [client, plain.client()] {
        for _ in 0..10 {
            watches.push(Lines::open(&client, &query).await?);
        }
    }
    let names = Vec::from_iter((0..300).map(|_| unique("written")));
    let added = stream::iter(&names).map(|it| fixture.add(it)).buffered(4);
    added.try_collect::<Vec<_>>().await?;
    fixture.add("zzz").await?;
    let names = names.iter().map(String::as_str).chain(["zzz"]);
    let expected = Vec::from_iter(names.map(|it| format!("ADDED {it}")));
    for mut lines in watches {
        let mut seen = lines.up_to("ADDED zzz").await?;
        seen.sort();
        assert_eq!(seen, expected);
    }
    Ok(())
}
