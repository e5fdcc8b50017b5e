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

/// The first look waits for a type whose events are held back, after it has read the other.
#[tokio::test]
async fn a_change_that_comes_while_another_type_is_awaited_is_sent() -> Result<()> {
    let fixture = Recording::new().await?;
    let builder = fixture.caching("cm,serviceaccounts").arg("--allow-writes");
    let informerd = builder.start().await?;
    let (client, since) = (informerd.client(), Timestamp::now());
    fixture.relay.hold("serviceaccounts");
    let account = json!({"metadata": {"name": "account"}});
    client
        .create(&fixture.core("serviceaccounts"), &account)
        .await?;

    let namespace = &fixture.namespace;
    let query = format!("/informerd/changes?types=cm,sa&namespace={namespace}&since={since}");
    let meanwhile = async {
        fixture.add("meanwhile").await?;
        fixture.settle(&client).await?;
        fixture.relay.release();
        anyhow::Ok(())
    };
    let (mut lines, ()) = tokio::try_join!(Lines::open(&client, &query), meanwhile)?;
    let mut seen = lines.up_to("ADDED account").await?;
    fixture.add("last").await?;
    seen.extend(lines.up_to("ADDED last").await?);
    assert_eq!(seen, ["ADDED meanwhile", "ADDED account", "ADDED last"]);
    Ok(())
}

#[tokio::test]
async fn a_change_from_an_outage_is_delayed_even_if_the_cache_has_stopped_waiting() -> Result<()> {
    let fixture = Recording::new().await?;
    let informerd = fixture.caching("cm,serviceaccounts").start().await?;
    let client = informerd.client();
    let query = format!("/informerd/changes?namespace={}", fixture.namespace);
    let mut lines = Lines::open(&client, &query).await?;
    fixture.relay.network.unplug();
    informerd.logged(&["not caching configmaps"]).await?;
    fixture.add("first").await?;
    // Events that have piled up share their chunks, so the mark is far into a long one.
    let data = json!({"text": "x".repeat(100_000) + "the-mark"});
    let second = json!({"metadata": {"name": "second"}, "data": data});
    fixture.admin.create(&fixture.path, &second).await?;
    fixture.relay.hold_from("configmaps", &["the-mark"]);
    fixture.relay.network.mend();
    let mut seen = lines.up_to("ADDED first late").await?;

    let account = json!({"metadata": {"name": "account"}});
    let accounts = fixture.core("serviceaccounts");
    Moment::now(&fixture.admin, &accounts)
        .await?
        .until_cached(&client)
        .await?;
    fixture.admin.create(&accounts, &account).await?;
    seen.extend(lines.up_to("ADDED account").await?);
    fixture.relay.release();
    seen.extend(lines.up_to("ADDED second late").await?);
    assert_eq!(seen.len(), 3, "{seen:?}");
    Ok(())
}

#[tokio::test]
async fn a_type_that_was_skipped_for_a_while_has_a_gap() -> Result<()> {
    let fixture = Recording::new().await?;
    let informerd = fixture.caching("cm,serviceaccounts").start().await?;
    let client = informerd.client();
    let query = format!("/informerd/changes?namespace={}", fixture.namespace);
    let mut lines = Lines::open(&client, &query).await?;
    fixture
        .relay
        .set_rule(|seen| match seen.reads("configmaps") {
            true => Action::Refuse(401),
            false => Action::Pass,
        });
    fixture.relay.break_reflectors(Break::End);
    eventually("the type to be skipped", || async {
        let skipped = &ask(&client, &query).await?["skipped"][0];
        wait_for!(skipped["type"] == "configmaps", "{skipped}");
        Moment::now(&fixture.admin, &fixture.core("serviceaccounts"))
            .await?
            .until_cached(&client)
            .await
    })
    .await?;
    let account = json!({"metadata": {"name": "account"}});
    fixture
        .admin
        .create(&fixture.core("serviceaccounts"), &account)
        .await?;
    lines.up_to("ADDED account").await?;
    fixture.relay.clear_rule();
    assert_eq!(lines.up_to("GAP configmaps").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_watch_ends_at_until_or_says_how_far_it_has_come() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let since = Timestamp::now();
    fixture.add("first").await?;
    fixture.moment(&client).await?;
    let until = Timestamp::now() + SignedDuration::from_secs(1);
    let window = format!("&since={since}&until={until}");
    let mut lines = Lines::open(&client, &fixture.about_changes(&window)).await?;
    assert_eq!(lines.up_to("ADDED first").await?.len(), 1);
    assert_eq!(lines.next().await?, None);
    assert!(Timestamp::now() >= until);

    let [soon, later] = [500, 600].map(|it| Timestamp::now() + SignedDuration::from_millis(it));
    let future = fixture.about_changes(&format!("&since={soon}&until={later}"));
    assert_eq!(Lines::open(&client, &future).await?.next().await?, None);

    let mut lines = Lines::open(&client, &fixture.about_changes("")).await?;
    fixture.add("second").await?;
    assert_eq!(lines.up_to("ADDED second").await?.len(), 1);
    informerd.terminate().await?;
    let last = lines.next().await?.context("no last line")?;
    assert_eq!(summary(&last), "ERROR");
    fixture.add("third").await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let rest = format!("&since={}", time(&last["until"])?);
    assert_eq!(
        items(&fixture.changes(&client, &rest).await?),
        ["ADDED third late"]
    );
    let rest = fixture.about_changes(&format!("{rest}&until=now"));
    let mut lines = Lines::open(&client, &rest).await?;
    assert_eq!(
        lines.up_to("ADDED third late").await?,
        ["GAP configmaps", "ADDED third late"]
    );
    Ok(())
}
