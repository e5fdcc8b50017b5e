//! `--auth caller` while reviews fail, hang or come in floods.

use crate::support::{Action, Bed, Seen, expect};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{
    Client, Credentials, Informerd, InformerdBuilder, User, eventually,
    rbac::{Account, Grant, rule},
};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

fn is_review(seen: &Seen) -> bool {
    seen.path().ends_with("accessreviews")
}

fn for_callers(bed: &Bed<'_>) -> Result<InformerdBuilder> {
    let token = Credentials::Token(bed.control_plane.token(User::Informerd));
    let builder = bed
        .caching("configmaps")
        .kubeconfig(bed.relay.kubeconfig(token));
    builder.for_callers(bed.control_plane)
}

/// Returns a client of the admin's, whose decisions are held.
async fn start(bed: &Bed<'_>, flags: &[&str]) -> Result<(Informerd, Client)> {
    bed.relay.move_to(bed.control_plane.anonymous());
    let informerd = for_callers(bed)?.args(flags).start().await?;
    let client = informerd
        .client()
        .with_token(&bed.control_plane.token(User::Admin));
    bed.settle(&client).await?;
    Ok((informerd, client))
}

fn meet_reviews_with(bed: &Bed<'_>, action: Action) {
    bed.relay.set_rule(move |seen| {
        if is_review(seen) {
            action
        } else {
            Action::Pass
        }
    });
}

#[tokio::test]
async fn a_proxy_that_lends_its_token_only_to_those_without_one_is_found_out() -> Result<()> {
    let bed = Bed::shared().await?;
    let informerd = for_callers(&bed)?.spawn().await?;
    informerd.logged(&["doesn't check who is calling"]).await?;
    informerd.client().get(&bed.path).await?.code(503).map(drop)
}

#[tokio::test]
async fn while_reviews_fail_reads_are_forwarded_and_watches_end() -> Result<()> {
    let bed = Bed::shared().await?;
    let flags = [
        "--auth-ttl=200ms",
        "--reauthorize-watches=500ms",
        "--max-staleness=4s",
        "--serve-stale=1h",
    ];
    let (_informerd, client) = start(&bed, &flags).await?;
    // The feed is fine, so this is no outage, and `--serve-stale` makes no decision last.
    for action in [Action::Refuse(500), Action::Throttle(1), Action::Park] {
        let watch = eventually("a watch", || bed.watch(&client)).await?;
        meet_reviews_with(&bed, action);
        expect::end(watch).await?;
        bed.is_current(&client.get(&bed.path).await?.forwarded("not-cached")?)
            .await?;
        bed.relay.clear_rule();
    }
    bed.settle(&client).await.map(drop)
}

#[tokio::test]
async fn one_failed_review_ends_no_watch() -> Result<()> {
    let bed = Bed::shared().await?;
    let flags = ["--auth-ttl=100ms", "--reauthorize-watches=200ms"];
    let (_informerd, client) = start(&bed, &flags).await?;
    let mut watch = bed.watch(&client).await?;
    bed.relay.forget();
    let failed = AtomicBool::new(false);
    bed.relay.set_rule(
        move |seen| match is_review(seen) && !failed.swap(true, Relaxed) {
            true => Action::Refuse(500),
            false => Action::Pass,
        },
    );
    eventually("the watch to be reviewed some more", || async {
        ensure!(bed.relay.seen(is_review).len() > 6, "too few reviews");
        Ok(())
    })
    .await?;
    bed.add("later").await?;
    expect::events(&mut watch, &["ADDED later"]).await
}

#[tokio::test]
async fn a_busy_callers_decision_is_renewed_before_it_expires() -> Result<()> {
    let bed = Bed::shared().await?;
    let (_informerd, client) = start(&bed, &["--auth-ttl=8s"]).await?;
    bed.relay.forget();
    meet_reviews_with(&bed, Action::Park);
    // A read that waited for the parked review would be forwarded in the end.
    while bed.relay.seen(is_review).is_empty() {
        client.get(&bed.path).await?.hit()?;
    }
    try_join_all((0..20).map(|_| async { client.get(&bed.path).await?.hit() })).await?;
    assert_eq!(bed.relay.seen(is_review).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_flood_of_unknown_tokens_starves_no_known_caller() -> Result<()> {
    let bed = Bed::shared().await?;
    let (informerd, client) = start(&bed, &["--auth-ttl=100ms"]).await?;
    let is_made_up = |seen: &Seen| {
        seen.token
            .as_ref()
            .is_some_and(|it| it.starts_with("made-up"))
    };
    bed.relay
        .set_rule(move |seen| match is_review(seen) && is_made_up(seen) {
            true => Action::Park,
            false => Action::Pass,
        });

    let stranger = informerd.client();
    let flood = try_join_all((0..40).map(async |n| {
        let response = stranger
            .with_token(&format!("made-up-{n}"))
            .get(&bed.path)
            .await?;
        anyhow::Ok(response.status.as_u16())
    }));
    let known = async {
        loop {
            client.get(&bed.path).await?.hit()?;
        }
    };
    let codes = tokio::select! {
        codes = flood => codes?,
        failure = known => return failure,
    };
    ensure!(
        codes.contains(&429) && codes.iter().all(|it| matches!(it, 401 | 429)),
        "{codes:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_decision_lasts_through_an_outage_but_not_past_its_token() -> Result<()> {
    let bed = Bed::shared().await?;
    let account = Account::new(&bed.admin, &bed.namespace).await?;
    Grant::new(
        &bed.admin,
        &account.user,
        None,
        rule(&["list", "watch"], &["configmaps"]),
    )
    .await?;
    let flags = [
        "--auth-ttl=200ms",
        "--reauthorize-watches=300ms",
        "--serve-stale=1h",
    ];
    let (informerd, client) = start(&bed, &flags).await?;
    let mut lasting = bed.watch(&client).await?;
    let brief = client.with_token(&bed.control_plane.account_token(&account.token, 8)?);
    let expiring = bed.watch(&brief).await?;

    bed.relay.cable.unplug();
    let stale = async |client: &Client| {
        let response = client.get(&bed.path).await?.hit()?;
        ensure!(response.header("warning").is_some(), "{response}");
        Ok(())
    };
    eventually("a stale answer", || stale(&brief)).await?;
    expect::end(expiring).await?;
    brief.get(&bed.path).await?.code(502)?;
    stale(&client).await?;
    // No decision was made for these.
    client.get(&bed.object("a")).await?.code(502)?;
    informerd
        .client()
        .with_token(&account.token)
        .get(&bed.path)
        .await?
        .code(502)?;

    bed.relay.cable.mend();
    bed.add("later").await?;
    expect::events(&mut lasting, &["ADDED later"]).await
}

#[tokio::test]
async fn an_outage_revives_no_old_decision() -> Result<()> {
    let bed = Bed::shared().await?;
    let flags = [
        "--auth-ttl=100ms",
        "--reauthorize-watches=100ms",
        "--serve-stale=1h",
    ];
    let (informerd, idle) = start(&bed, &flags).await?;
    let decided = Instant::now();
    let busy = informerd
        .client()
        .with_token(&bed.control_plane.token(User::Informerd));
    // Both durations, and the time that two reviews may take.
    eventually("the decision to age", || async {
        ensure!(decided.elapsed() > Duration::from_millis(6500), "not yet");
        Ok(())
    })
    .await?;
    bed.add("later").await?;
    bed.settle(&busy).await?;

    bed.relay.cable.unplug();
    eventually("a stale answer", || async {
        let response = busy.get(&bed.path).await?.hit()?;
        ensure!(response.header("warning").is_some(), "{response}");
        Ok(())
    })
    .await?;
    idle.get(&bed.path).await?.code(502).map(drop)
}
