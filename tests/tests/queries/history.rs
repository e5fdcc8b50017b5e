//! How far back an answer of changes says that it reaches.

use crate::support::{ask, names};
use anyhow::Result;
use informerd_tests::{Client, Scratch, eventually, faults::FaultFixture, text, wait_for};
use jiff::Timestamp;
use serde_json::Value;

async fn changes_since(client: &Client, since: Timestamp) -> Result<Value> {
    ask(client, &format!("changes?types=cm&since={since}")).await
}

fn reach(answer: &Value) -> Result<Timestamp> {
    Ok(text(&answer["covered"][0]["since"])?.parse()?)
}

#[tokio::test]
async fn a_relist_begins_the_history_anew() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let started = Timestamp::now();
    let (_informerd, client) = fixture.start(&[]).await?;
    let ready = Timestamp::now();
    fixture.add("early").await?;
    fixture.settle(&client).await?;
    let answer = changes_since(&client, ready).await?;
    assert_eq!(names(&answer), ["early"]);
    assert!((started..ready).contains(&reach(&answer)?), "{answer}");

    fixture.relay.hold("configmaps");
    fixture.add("missed").await?;
    let missed = Timestamp::now();
    fixture.force_relist().await?;
    fixture.settle(&client).await?;
    fixture.add("late").await?;
    fixture.settle(&client).await?;
    let answer = changes_since(&client, ready).await?;
    assert_eq!(names(&answer), ["late"]);
    assert!(reach(&answer)? > missed, "{answer}");
    Ok(())
}

#[tokio::test]
async fn trimmed_history_reaches_back_to_the_last_change_that_it_lost() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add_large("large", 100_000).await?;
    let (_informerd, client) = fixture.start(&["--history-size=350KB"]).await?;
    let (mut sent, mut seen) = (Vec::new(), Vec::new());
    for _ in 0..8 {
        sent.push(Timestamp::now());
        fixture.touch("large").await?;
        fixture.settle(&client).await?;
        seen.push(Timestamp::now());
    }

    let changes = format!("changes?types=cm&namespace={}", fixture.namespace);
    let answer = ask(&client, &format!("{changes}&since={}", sent[0])).await?;
    let lost = 8 - names(&answer).len();
    assert!((1..8).contains(&lost), "{answer}");
    assert!(
        (sent[lost - 1]..seen[lost - 1]).contains(&reach(&answer)?),
        "{answer}"
    );
    assert_eq!(answer["complete"], false);
    let within = ask(&client, &format!("{changes}&since={}", sent[lost])).await?;
    assert_eq!(
        (&within["items"], &within["complete"]),
        (&answer["items"], &true.into())
    );
    Ok(())
}

#[tokio::test]
async fn a_change_from_between_two_runs_is_marked_as_delayed() -> Result<()> {
    let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
    let flag = format!("--cache-dir={}", dir.join("cache").display());
    fixture.add("old").await?;
    fixture.start(&[&flag]).await?.0.terminate().await?;
    let stopped = Timestamp::now();
    fixture.add("meanwhile").await?;

    let restarted = Timestamp::now();
    let (_informerd, client) = fixture.start(&[&flag]).await?;
    fixture.add("new").await?;
    fixture.settle(&client).await?;
    let answer = changes_since(&client, stopped).await?;
    assert_eq!(names(&answer), ["new", "meanwhile"]);
    let delayed = [0, 1].map(|index| answer["items"][index]["delayed"] == true);
    assert_eq!(delayed, [false, true]);
    assert!(reach(&answer)? > restarted, "{answer}");
    Ok(())
}

#[tokio::test]
async fn an_outage_shows_in_answers_during_it_and_in_the_changes_after_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = ["--max-staleness=2s", "--serve-stale=10m"];
    let (_lenient, client) = fixture.start(&flags).await?;
    let (_usual, usual_client) = fixture.start(&flags[..1]).await?;
    let since = Timestamp::now();
    let namespace = &fixture.namespace;
    let path = format!("/informerd/changes?types=cm&namespace={namespace}&since={since}");

    fixture.relay.network.unplug();
    fixture.add("missed").await?;
    let strict = client.with_header("cache-control", "no-cache");
    for client in [&client, &usual_client, &strict] {
        eventually("a stale answer", || async {
            let response = client.get(&path).await?.success()?;
            let answer = response.json()?;
            wait_for!(answer["covered"][0]["staleSeconds"].is_u64(), "{answer}");
            assert!(response.header("warning").is_some() && answer["complete"] == false);
            Ok(())
        })
        .await?;
    }

    fixture.relay.network.mend();
    fixture.settle(&client).await?;
    let answer = changes_since(&client, since).await?;
    assert_eq!(names(&answer), ["missed"]);
    assert_eq!(answer["items"][0]["delayed"], true);
    Ok(())
}
