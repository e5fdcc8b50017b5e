//! `--auth caller` while reviews fail, hang or come in floods.

use crate::support::{Action, FaultFixture, Seen, expect};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{
    Client, Credentials, Informerd, InformerdBuilder, User, eventually,
    rbac::{Account, Grant, rule},
    wait_for,
};
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

fn is_review(seen: &Seen) -> bool {
    seen.path().ends_with("accessreviews")
}

fn for_callers(fixture: &FaultFixture<'_>) -> Result<InformerdBuilder> {
    let token = Credentials::Token(fixture.control_plane.token(User::Informerd));
    let builder = fixture
        .caching("configmaps")
        .kubeconfig(fixture.relay.kubeconfig(token));
    builder.for_callers(fixture.control_plane)
}

/// Returns a client of the admin's, whose decisions are held.
async fn start(fixture: &FaultFixture<'_>, flags: &[&str]) -> Result<(Informerd, Client)> {
    fixture.relay.move_to(fixture.control_plane.anonymous());
    let informerd = for_callers(fixture)?.args(flags).start().await?;
    let client = informerd
        .client()
        .with_token(&fixture.control_plane.token(User::Admin));
    fixture.settle(&client).await?;
    Ok((informerd, client))
}

fn meet_reviews_with(fixture: &FaultFixture<'_>, action: Action) {
    fixture.relay.set_rule(move |seen| {
        if is_review(seen) {
            action
        } else {
            Action::Pass
        }
    });
}

#[tokio::test]
async fn a_proxy_that_lends_its_token_only_to_those_without_one_is_found_out() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = for_callers(&fixture)?.spawn().await?;
    informerd.logged(&["doesn't check who is calling"]).await?;
    for path in [&fixture.path, "/informerd/status"] {
        informerd.client().get(path).await?.code(503)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_page_whose_review_fails_is_not_called_forbidden() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = start(&fixture, &[]).await?;
    meet_reviews_with(&fixture, Action::Refuse(500));
    client.get("/informerd/status").await?.code(429)?;
    client.get("/informerd/readyz").await?.success().map(drop)
}

#[tokio::test]
async fn while_reviews_fail_reads_are_forwarded_and_watches_end() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = [
        "--auth-ttl=200ms",
        "--reauthorize-watches=500ms",
        "--max-staleness=4s",
        "--serve-stale=1h",
    ];
    let (_informerd, client) = start(&fixture, &flags).await?;
    // The reflector is fine, so this is no outage, and `--serve-stale` makes no decision last.
    for action in [Action::Refuse(500), Action::Throttle(1), Action::Park] {
        let watch = eventually("a watch", || fixture.watch(&client)).await?;
        meet_reviews_with(&fixture, action);
        expect::end(watch).await?;
        fixture
            .is_current(&client.get(&fixture.path).await?.forwarded("not-cached")?)
            .await?;
        fixture.relay.clear_rule();
    }
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn one_failed_review_ends_no_watch() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = ["--auth-ttl=100ms", "--reauthorize-watches=200ms"];
    let (_informerd, client) = start(&fixture, &flags).await?;
    let mut watch = fixture.watch(&client).await?;
    fixture.relay.forget();
    let failed = AtomicBool::new(false);
    fixture.relay.set_rule(
        move |seen| match is_review(seen) && !failed.swap(true, Relaxed) {
            true => Action::Refuse(500),
            false => Action::Pass,
        },
    );
    eventually("the watch to be reviewed some more", || async {
        wait_for!(fixture.relay.seen(is_review).len() > 6, "too few reviews");
        Ok(())
    })
    .await?;
    fixture.add("later").await?;
    expect::events(&mut watch, &["ADDED later"]).await
}

#[tokio::test]
async fn a_busy_callers_decision_is_renewed_before_it_expires() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = start(&fixture, &["--auth-ttl=8s"]).await?;
    fixture.relay.forget();
    meet_reviews_with(&fixture, Action::Park);
    // A read that waited for the parked review would be forwarded in the end.
    while fixture.relay.seen(is_review).is_empty() {
        client.get(&fixture.path).await?.hit()?;
    }
    try_join_all((0..20).map(|_| async { client.get(&fixture.path).await?.hit() })).await?;
    assert_eq!(fixture.relay.seen(is_review).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_flood_of_unknown_tokens_starves_no_known_caller() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = start(&fixture, &["--auth-ttl=100ms"]).await?;
    let is_made_up = |seen: &Seen| {
        seen.token
            .as_ref()
            .is_some_and(|it| it.starts_with("made-up"))
    };
    fixture
        .relay
        .set_rule(move |seen| match is_review(seen) && is_made_up(seen) {
            true => Action::Park,
            false => Action::Pass,
        });

    let stranger = informerd.client();
    let flood = try_join_all((0..40).map(async |n| {
        let response = stranger
            .with_token(&format!("made-up-{n}"))
            .get(&fixture.path)
            .await?;
        anyhow::Ok(response.status.as_u16())
    }));
    let known = async {
        loop {
            client.get(&fixture.path).await?.hit()?;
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
    let fixture = FaultFixture::shared().await?;
    let account = Account::new(&fixture.admin, &fixture.namespace).await?;
    Grant::new(
        &fixture.admin,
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
    let (informerd, client) = start(&fixture, &flags).await?;
    let mut lasting = fixture.watch(&client).await?;
    let brief = client.with_token(&fixture.control_plane.account_token(&account.token, 8)?);
    let brief = brief.with_header("user-agent", "another-program");
    let expiring = fixture.watch(&brief).await?;

    fixture.relay.network.unplug();
    let stale = async |client: &Client| {
        let response = client.get(&fixture.path).await?.hit()?;
        wait_for!(response.header("warning").is_some(), "{response}");
        Ok(())
    };
    eventually("a stale answer", || stale(&brief)).await?;
    expect::end(expiring).await?;
    brief.get(&fixture.path).await?.code(502)?;
    stale(&client).await?;
    // No decision was made for these.
    client.get(&fixture.object("a")).await?.code(502)?;
    informerd
        .client()
        .with_token(&account.token)
        .get(&fixture.path)
        .await?
        .code(502)?;

    fixture.relay.network.mend();
    fixture.add("later").await?;
    expect::events(&mut lasting, &["ADDED later"]).await
}

#[tokio::test]
async fn an_outage_revives_no_old_decision() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = [
        "--auth-ttl=100ms",
        "--reauthorize-watches=100ms",
        "--serve-stale=1h",
    ];
    let (informerd, idle) = start(&fixture, &flags).await?;
    let decided = Instant::now();
    let busy = informerd
        .client()
        .with_token(&fixture.control_plane.token(User::Informerd));
    // Both durations, and the time that two reviews may take.
    eventually("the decision to age", || async {
        wait_for!(decided.elapsed() > Duration::from_millis(6500), "not yet");
        Ok(())
    })
    .await?;
    fixture.add("later").await?;
    fixture.settle(&busy).await?;

    fixture.relay.network.unplug();
    eventually("a stale answer", || async {
        let response = busy.get(&fixture.path).await?.hit()?;
        wait_for!(response.header("warning").is_some(), "{response}");
        Ok(())
    })
    .await?;
    idle.get(&fixture.path).await?.code(502).map(drop)
}
