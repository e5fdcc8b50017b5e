//! Times that informerd did not see, and answers while upstream is down.

use crate::support::{Lines, Moment, Recording, ask, at, gaps, is_in_a_gap, items, mentions};
use anyhow::{Result, ensure};
use informerd_tests::{eventually, faults::Action, samples, wait_for};
use jiff::Timestamp;
use serde_json::json;

#[tokio::test]
async fn a_kill_keeps_what_no_one_has_asked_for_and_marks_the_rest() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, _) = fixture.start(&[]).await?;
    // Once the second is in a file, the write that had the first is over.
    for name in ["kept", "written-next"] {
        fixture.add(name).await?;
        eventually("a write of its own accord", || async {
            wait_for!(mentions(&fixture.dir(), name)?);
            Ok(())
        })
        .await?;
    }
    informerd.process().kill();
    let killed = Timestamp::now();
    fixture.admin.delete(&fixture.object("kept")).await?;

    let (_informerd, client) = fixture.start(&[]).await?;
    let answer = fixture.changes(&client, "&name=kept").await?;
    assert_eq!(items(&answer), ["DELETED kept late", "ADDED kept"]);
    ensure!(
        gaps(&answer)?.len() == 1 && is_in_a_gap(&answer, killed)?,
        "{answer}"
    );
    Ok(())
}

#[tokio::test]
async fn the_past_is_read_while_upstream_is_down_and_after_a_start_without_it() -> Result<()> {
    let fixture = Recording::new().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let plain = fixture
        .caching("cm")
        .arg("--max-staleness=2s")
        .start()
        .await?;
    let since = Timestamp::now();
    fixture.add("first").await?;
    let moment = fixture.moment(&client).await?;
    fixture.add("second").await?;
    fixture
        .moment(&client)
        .await?
        .until_cached(&plain.client())
        .await?;
    let window = format!("&since={since}");
    let expected = ["ADDED second", "ADDED first"];

    fixture.relay.network.unplug();
    for client in [&client, &plain.client()] {
        eventually("the outage to show", || async {
            let answer = fixture.changes(client, &window).await?;
            assert_eq!(items(&answer), expected);
            wait_for!(answer["complete"] == false, "{answer}");
            Ok(())
        })
        .await?;
    }
    moment.check(&client).await?;
    informerd.terminate().await?;

    let offline = fixture.recording("configmaps").spawn().await?;
    let client = offline.client();
    moment.check(&client).await?;
    client.read(&at(moment.time, "/api/v1")).await?;
    client
        .get(&at(Timestamp::now(), &fixture.path))
        .await?
        .code(410)?;
    let (answer, now) = (fixture.changes(&client, &window).await?, Timestamp::now());
    assert_eq!(items(&answer), expected);
    ensure!(answer["complete"] == false && gaps(&answer)?[0][0] < now);
    let namespace = &fixture.namespace;
    for query in [
        format!("changes?namespace={namespace}&name=first"),
        format!("changes?namespace={namespace}&type=cm&name=first"),
    ] {
        let answer = ask(&client, &format!("/informerd/{query}")).await?;
        assert_eq!(items(&answer), ["ADDED first"]);
    }
    let diff = format!(
        "/informerd/diff?namespace={namespace}&since={since}&until={}",
        moment.time
    );
    assert_eq!(items(&ask(&client, &diff).await?), ["ADDED first late"]);

    fixture.relay.network.mend();
    fixture.moment(&client).await?;
    moment.check(&client).await
}

#[tokio::test]
async fn a_short_outage_is_a_gap_and_its_changes_are_delayed() -> Result<()> {
    let fixture = Recording::new().await?;
    let (_informerd, client) = fixture.start(&["--max-staleness=2m"]).await?;
    let mut lines = Lines::open(&client, &fixture.about_changes("")).await?;
    fixture.relay.network.unplug();
    let now = || async {
        client
            .get(&at(Timestamp::now(), &fixture.path))
            .await?
            .code(410)
    };
    eventually("a gap", now).await?;
    fixture.add("missed").await?;
    fixture.touch("missed").await?;
    fixture.relay.network.mend();
    fixture.moment(&client).await?;
    fixture.add("later").await?;
    // A gap is sent once it is over, which may be after the changes that it has delayed.
    let seen = lines.up_to("ADDED later").await?.into_iter();
    let (gaps, changes): (Vec<_>, Vec<_>) = seen.partition(|it| it.starts_with("GAP"));
    assert_eq!(gaps, ["GAP configmaps"]);
    assert_eq!(
        changes,
        ["ADDED missed late", "MODIFIED missed late", "ADDED later"]
    );
    Ok(())
}

/// A silent link is noticed only after `--max-staleness`, by when the next segment has begun.
#[tokio::test]
async fn a_silence_is_a_gap_from_its_beginning_in_every_segment() -> Result<()> {
    let fixture = Recording::new().await?;
    let flags = ["--record-for=64s", "--max-staleness=7s"];
    let (_informerd, client) = fixture.start(&flags).await?;
    fixture.relay.network.pause();
    fixture.add("missed").await?;
    let moment = Moment::now(&fixture.admin, &fixture.path).await?;
    let now = || async {
        client
            .get(&at(Timestamp::now(), &fixture.path))
            .await?
            .code(410)
    };
    eventually("a gap", now).await?;
    ensure!(!moment.is_answered(&client).await?);
    Ok(())
}

#[tokio::test]
async fn a_quiet_namespace_that_comes_back_first_costs_another_no_changes() -> Result<()> {
    let fixture = Recording::new().await?;
    let quiet = samples::namespace(&fixture.admin).await?;
    let quiet_path = format!("/api/v1/namespaces/{quiet}/configmaps");
    let (_informerd, client) = fixture.start(&["-n", &quiet]).await?;
    Moment::recorded(&fixture.admin, &client, &quiet_path).await?;
    fixture.add("old").await?;
    fixture.moment(&client).await?;

    fixture.relay.network.unplug();
    for path in [&fixture.path, &quiet_path] {
        let now = || async { client.get(&at(Timestamp::now(), path)).await?.code(410) };
        eventually("a gap", now).await?;
    }
    let busy = fixture.path.clone();
    fixture
        .relay
        .set_rule(move |seen| match seen.path() == busy {
            true => Action::Park,
            false => Action::Pass,
        });
    fixture.relay.network.mend();
    Moment::recorded(&fixture.admin, &client, &quiet_path).await?;
    fixture.admin.delete(&fixture.object("old")).await?;
    let new = samples::config_map("new", json!({}));
    fixture.admin.create(&fixture.path, &new).await?;
    fixture.force_relist().await?;
    fixture.relay.clear_rule();
    fixture.moment(&client).await?;
    assert_eq!(
        items(&fixture.changes(&client, "").await?),
        ["ADDED new late", "DELETED old late", "ADDED old"]
    );
    Ok(())
}
