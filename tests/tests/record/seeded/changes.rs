//! Holds the changes of one collection against the apiserver's events.

use super::writer::{Collection, Sight, Written};
use crate::support::{ask, gaps, summary, time};
use anyhow::{Context, Result, ensure};
use informerd_tests::{Client, array, text};
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeMap;

pub(super) async fn check(
    client: &Client,
    collection: &Collection,
    since: Timestamp,
    until: Timestamp,
) -> Result<()> {
    let Collection {
        resource,
        namespace,
        written,
        ..
    } = collection;
    let query = format!("types={resource}&namespace={namespace}&since={since}&until={until}");
    let answer = ask(client, &format!("/informerd/changes?{query}")).await?;
    ensure!(answer["truncated"] == false && answer["complete"] == false);
    ensure!(time(&answer["covered"][0]["since"])? <= since);

    // For each name, the position of the event that the items have come to.
    let mut reached = BTreeMap::new();
    let mut shown = vec![None; written.len()];
    let mut last_in_time = None;
    for item in array(&answer["items"])?.iter().rev() {
        let (name, is_delayed) = (text(&item["name"])?, item["delayed"] == true);
        let before = reached.get(name).copied();
        let index = position(written, item, before)
            .with_context(|| format!("{item:.400} is no event, or out of order: {written:#?}"))?;
        let existed = before.is_some_and(|it: usize| written[it].kind != "DELETED");
        ensure!(existed == (item["type"] != "ADDED"), "{}", summary(item));
        ensure!(time(&item["time"])? >= written[index].sent);
        if !is_delayed {
            ensure!(item["type"] == written[index].kind, "{}", summary(item));
            let earlier = last_in_time.replace(index);
            ensure!(earlier < Some(index), "{} is out of order", summary(item));
        }
        reached.insert(name, index);
        shown[index] = Some(is_delayed);
    }

    let gaps = gaps(&answer)?;
    for (event, is_delayed) in written.iter().zip(shown) {
        let overlaps =
            |[since, until]: &[Timestamp; 2]| Some(*since) <= event.settled && *until >= event.sent;
        let is_in_gap = gaps.iter().any(overlaps);
        let is_right = match event.sight {
            Sight::Seen => is_delayed == Some(false),
            Sight::MaybeLost | Sight::Unsure => is_delayed.is_some() || is_in_gap,
            Sight::Unseen => is_delayed != Some(false) && is_in_gap,
        };
        ensure!(is_right, "{event:?} is delayed: {is_delayed:?}, {gaps:?}");
    }

    let last = BTreeMap::from_iter(written.iter().map(|it| (&*it.name, it)));
    let version = |it: &Written| (it.kind != "DELETED").then_some(it.version);
    for (name, event) in last {
        let found = reached.get(name).and_then(|it| version(&written[*it]));
        ensure!(found == version(event), "the changes stop before {event:?}");
    }
    Ok(())
}

/// The event after `before` that an item shows. A deletion that a list finds has that list's version.
fn position(written: &[Written], item: &Value, before: Option<usize>) -> Option<usize> {
    let is_it = |event: &Written| {
        let is_deleted = event.kind == "DELETED";
        let has_version = item["resourceVersion"].as_str() == Some(&event.version.to_string());
        item["uid"] == event.uid
            && is_deleted == (item["type"] == "DELETED")
            && (has_version || (is_deleted && item["delayed"] == true))
    };
    written
        .iter()
        .position(is_it)
        .filter(|it| Some(*it) > before)
}
