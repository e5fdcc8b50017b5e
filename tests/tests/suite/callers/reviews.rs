//! Authorization decisions: their cost, how long they last, and the reads that they allow.

use super::{Credential, READ};
use crate::support::{CRDS, Fixture, accept, merged, warm};
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http::Method;
use informerd_tests::{
    Client, Credentials, Kubeconfig, Scratch, User, eventually, kubectl,
    rbac::{Grant, rule},
    unique, wait_for,
};
use serde_json::json;
use std::time::{Duration, Instant};

fn reviews(fixture: &Fixture, user: &str) -> Result<usize> {
    let requests = fixture.control_plane.audit().by_user(user)?;
    Ok(requests
        .iter()
        .filter(|it| it.uri.ends_with("reviews"))
        .count())
}

async fn get_each(client: &Client, path: &str, count: usize) -> Result<()> {
    let get = async |n| {
        client
            .get(&format!("{path}/n{n}"))
            .await?
            .hit()?
            .code(404)
            .map(drop)
    };
    stream::iter(0..count)
        .map(get)
        .buffer_unordered(16)
        .try_collect()
        .await
}

#[tokio::test]
async fn a_wider_grant_saves_reviews_only_for_who_may_list() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let served = fixture
        .for_callers(
            fixture
                .informerd()
                .args(["--auth-ttl=1h", "--consistency=live"]),
            "configmaps",
        )
        .await?;

    // Seven names are reviewed one by one. Two reads then pay for asking about the wider scopes.
    for (verbs, count, expected) in [(READ, 10_000, 7 + 3), (&["get"], 20, 2 + 20)] {
        let account = fixture.account().await?;
        fixture.allow(&account.user, verbs).await?;
        let client = served.proxy.with_token(&account.token);
        for n in 0..20 {
            let response = client.get(&format!("{path}/n{n}")).await?.code(404)?;
            let is_deferred = matches!(n, 7 | 8);
            assert_eq!(
                response.forward_reason(),
                is_deferred.then_some("not-cached"),
                "{n}"
            );
            ensure!(reviews(&fixture, &account.user)? <= n + 1, "{n}");
        }
        get_each(&client, &path, count).await?;
        get_each(&client, &path, 20).await?;
        assert_eq!(reviews(&fixture, &account.user)?, expected, "{verbs:?}");
    }
    Ok(())
}

#[tokio::test]
async fn jobs_with_new_tokens_cost_one_review_for_each_read() -> Result<()> {
    // Descriptions are hits only while no other test changes the API.
    let fixture = Fixture::alone().await?;
    fixture.config_maps(&["a"]).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps,pods,services")
        .await?;
    let dir = Scratch::new()?;
    let job = async |server: &str| {
        let account = fixture.account().await?;
        let rule = rule(READ, &["configmaps", "pods", "services"]);
        Grant::new(
            &fixture.admin,
            &account.user,
            Some(&fixture.namespace),
            rule,
        )
        .await?;
        let kubeconfig = Kubeconfig {
            server: server.to_owned(),
            ..fixture
                .control_plane
                .kubeconfig(Credentials::Token(account.token))
        };
        let file = dir.write(&unique("job"), kubeconfig.to_json().to_string())?;
        for command in [
            "pods",
            "services -o=name",
            "configmaps -l=name",
            "configmap a -o=yaml",
        ] {
            let args = ["get", "-n", &fixture.namespace]
                .into_iter()
                .chain(command.split(' '));
            kubectl(&file, &Vec::from_iter(args)).await?;
        }
        let requests = fixture.control_plane.audit().by_user(&account.user)?.len();
        anyhow::Ok((requests, reviews(&fixture, &account.user)?))
    };
    let (reads, _) = job(&fixture.control_plane.url()).await?;
    // The first job also fetches the two documents of discovery, for all the others.
    assert_eq!(job(served.informerd.url()).await?, (reads + 2, reads));
    for _ in 0..3 {
        let (requests, reviews) = job(served.informerd.url()).await?;
        assert_eq!(reviews, reads);
        // On a slow machine, those documents may have expired.
        ensure!(requests <= reads + 2, "{requests} for {reads}");
    }
    Ok(())
}

#[tokio::test]
async fn a_controllers_get_is_forwarded_without_a_review() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, READ).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let client = served.proxy.with_token(&account.token);
    let _watch = client.watch(&format!("{path}?watch=true")).await?.hit()?;
    client
        .get(&format!("{path}/a"))
        .await?
        .forwarded("unproven")?
        .success()?;
    // The reason is the same for a type without a cache.
    let pod = format!("{}/a", fixture.core("pods"));
    client.get(&pod).await?.forwarded("unproven")?.code(403)?;
    assert_eq!(reviews(&fixture, &account.user)?, 1);
    Ok(())
}

#[tokio::test]
async fn a_first_list_or_watch_starts_a_cache_with_one_review() -> Result<()> {
    let fixture = Fixture::new().await?;
    let builder = fixture.informerd().args(["--on-demand", "--auth-ttl=1h"]);
    let served = fixture.for_callers(builder, "nodes").await?;
    for (resource, verb, query) in [
        ("configmaps", "list", ""),
        ("services", "list", "?labelSelector=name"),
        ("pods", "watch", "?watch=true&timeoutSeconds=1"),
    ] {
        let (account, path) = (fixture.account().await?, fixture.core(resource));
        let rule = rule(&[verb], &[resource]);
        Grant::new(
            &fixture.admin,
            &account.user,
            Some(&fixture.namespace),
            rule,
        )
        .await?;
        let client = served.proxy.with_token(&account.token);
        client.get(&format!("{path}{query}")).await?.success()?;
        eventually("informerd to read the type", || async {
            let own = fixture
                .control_plane
                .audit()
                .by_user(served.informerd.user())?;
            wait_for!(own.iter().any(|it| it.uri.contains(&path)), "not yet");
            Ok(())
        })
        .await?;
        assert_eq!(reviews(&fixture, &account.user)?, 1, "{resource}");
    }
    Ok(())
}

/// A slow poller is defined by its pauses, so this waits for `--auth-ttl=1s` to pass.
async fn outlast_decisions() {
    tokio::time::sleep(Duration::from_millis(1100)).await;
}

#[tokio::test]
async fn a_slow_poller_costs_one_review_and_loses_access_like_anyone() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture
        .for_callers(fixture.informerd().arg("--auth-ttl=1s"), "configmaps")
        .await?;
    let poll = async |namespace: Option<&str>, path: String| {
        let account = fixture.account().await?;
        let rule = rule(READ, &["configmaps"]);
        let grant = Grant::new(&fixture.admin, &account.user, namespace, rule).await?;
        let client = served.proxy.with_token(&account.token);
        for polls in 0..3 {
            client.get(&path).await?.hit()?.success()?;
            let sent = reviews(&fixture, &account.user)?;
            ensure!(sent == 1 + polls, "{path} in {namespace:?}: {sent}");
            outlast_decisions().await;
        }
        grant.revoke(&fixture.admin).await?;
        client.get(&path).await?.code(403).map(drop)
    };
    let namespace = Some(&*fixture.namespace);
    tokio::try_join!(
        poll(None, format!("{path}/a")),
        poll(namespace, format!("{path}/a")),
        poll(namespace, path.clone()),
    )?;
    Ok(())
}

#[tokio::test]
async fn the_review_of_a_poll_allows_nothing_else() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let account = fixture.account().await?;
    let only_a = merged(rule(READ, &["configmaps"]), json!({"resourceNames": ["a"]}));
    Grant::new(&fixture.admin, &account.user, None, only_a).await?;
    let wide = fixture.allow(&account.user, READ).await?;
    let served = fixture
        .for_callers(fixture.informerd().arg("--auth-ttl=1s"), "configmaps")
        .await?;
    let client = served.proxy.with_token(&account.token);
    client.get(&format!("{path}/b")).await?.hit()?.success()?;

    wide.revoke(&fixture.admin).await?;
    outlast_decisions().await;
    let before = reviews(&fixture, &account.user)?;
    client.get(&format!("{path}/a")).await?.hit()?.success()?;
    assert_eq!(reviews(&fixture, &account.user)?, before + 1);
    client.get(&format!("{path}/b")).await?.code(403)?;
    client.get(&path).await?.code(403).map(drop)
}

#[tokio::test]
async fn a_slow_poller_that_gains_the_right_to_list_starts_a_cache() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}/a", fixture.config_maps(&["a"]).await?);
    let account = fixture.account().await?;
    fixture.allow(&account.user, READ).await?;
    let flags = ["--on-demand", "--auth-ttl=1s"];
    let served = fixture
        .for_callers(fixture.informerd().args(flags), "nodes")
        .await?;
    let client = served.proxy.with_token(&account.token);
    client.get(&path).await?.forwarded("not-cached")?;

    let rule = rule(READ, &["configmaps"]);
    Grant::new(&fixture.admin, &account.user, None, rule).await?;
    outlast_decisions().await;
    warm(&client, &path).await.map(drop)
}

#[tokio::test]
async fn revocation_takes_effect_within_the_ttl() -> Result<()> {
    const TTL: Duration = Duration::from_secs(1);
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let account = fixture.account().await?;
    let grant = fixture.allow(&account.user, READ).await?;
    let served = fixture
        .for_callers(fixture.informerd().arg("--auth-ttl=1s"), "configmaps")
        .await?;
    let client = served.proxy.with_token(&account.token);
    client.get(&path).await?.hit()?;

    grant.revoke(&fixture.admin).await?;
    let revoked = Instant::now();
    loop {
        let asked = revoked.elapsed();
        if client.get(&path).await?.status == 403 {
            break;
        }
        ensure!(asked <= TTL, "it was still allowed after {asked:?}");
    }
    fixture.allow(&account.user, READ).await?;
    warm(&client, &path).await.map(drop)
}

#[tokio::test]
async fn revocation_ends_open_watches_and_no_others() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let flags = ["--auth-ttl=200ms", "--reauthorize-watches=300ms"];
    let served = fixture
        .for_callers(fixture.informerd().args(flags), "configmaps")
        .await?;
    let [kept, revoked, deleted] = [
        fixture.account().await?,
        fixture.account().await?,
        fixture.account().await?,
    ];
    let mut grants = Vec::new();
    for account in [&kept, &deleted, &revoked] {
        grants.push(fixture.allow(&account.user, READ).await?);
    }
    let watch = format!("{path}?watch=true");
    let open = async |token| served.proxy.with_token(token).watch(&watch).await?.hit();
    let mut survivor = open(&kept.token).await?;
    let forwarded = format!("{watch}&unknown=1");
    let doomed = [
        open(&revoked.token).await?,
        open(&deleted.token).await?,
        served
            .proxy
            .with_token(&revoked.token)
            .watch(&forwarded)
            .await?,
    ];

    grants.remove(2).revoke(&fixture.admin).await?;
    fixture.admin.delete(&deleted.path).await?;
    for events in try_join_all(doomed.map(|watch| watch.finish())).await? {
        assert_eq!(events.len(), 1);
    }
    fixture.admin.delete(&format!("{path}/a")).await?;
    for expected in ["ADDED a", "DELETED a"] {
        assert_eq!(survivor.event().await?.summary(), expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_forwarded_watch_of_one_name_is_reviewed_with_that_name() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let flags = ["--auth-ttl=100ms", "--reauthorize-watches=200ms"];
    let served = fixture
        .for_callers(fixture.informerd().args(flags), "configmaps")
        .await?;
    let long = format!("labelSelector={}", vec!["!absent"; 100].join(","));
    let mut watches = Vec::new();
    for (query, reason) in [("unknown=1", "unknown-parameter"), (&long, "long-selector")] {
        let account = fixture.account().await?;
        let only_a = merged(rule(READ, &["configmaps"]), json!({"resourceNames": ["a"]}));
        Grant::new(
            &fixture.admin,
            &account.user,
            Some(&fixture.namespace),
            only_a,
        )
        .await?;
        let url = format!("{path}?watch=true&fieldSelector=metadata.name%3Da&{query}");
        let watch = served.proxy.with_token(&account.token).watch(&url).await?;
        assert_eq!(watch.head.forward_reason(), Some(reason));
        watches.push(watch);
        let before = reviews(&fixture, &account.user)?;
        eventually("it to outlast some reviews", || async {
            wait_for!(
                reviews(&fixture, &account.user)? > before + 6,
                "too few so far"
            );
            Ok(())
        })
        .await?;
    }
    fixture.admin.delete(&format!("{path}/a")).await?;
    for watch in &mut watches {
        for expected in ["ADDED a", "DELETED a"] {
            assert_eq!(watch.event().await?.summary(), expected);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_starts_on_demand_only_for_who_may_list_all_of_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, READ).await?;
    let served = fixture
        .for_callers(fixture.informerd().arg("--on-demand"), "nodes")
        .await?;
    let narrow = fixture.calling(&served, &Credential::Token(account.token))?;
    let nobody = fixture.calling(
        &served,
        &Credential::Token(fixture.control_plane.token(User::Carol)),
    )?;

    let has_read = |text: &str| {
        let own = fixture
            .control_plane
            .audit()
            .by_user(served.informerd.user())?;
        anyhow::Ok(own.iter().any(|request| request.uri.contains(text)))
    };
    nobody.forwarded(&path, "not-cached").await?.code(403)?;
    narrow
        .forwarded("/api/v1/configmaps", "not-cached")
        .await?
        .code(403)?;
    assert!(!has_read("configmaps")?);

    warm(&narrow.proxy, &path).await?;
    narrow.hit(&path).await?.success()?;
    assert!(has_read(&path)? && !has_read("/api/v1/configmaps")?);
    nobody
        .forwarded(&path, "not-cached")
        .await?
        .code(403)
        .map(drop)
}

#[tokio::test]
async fn only_the_probes_are_open_to_all() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps,gadgets")
        .await?;
    let (operator, reader) = (fixture.account().await?, fixture.account().await?);
    let pages = json!({"nonResourceURLs": ["/informerd/*"], "verbs": ["get"]});
    Grant::new(&fixture.admin, &operator.user, None, pages).await?;
    Grant::new(
        &fixture.admin,
        &reader.user,
        None,
        rule(READ, &["configmaps"]),
    )
    .await?;

    for client in [served.proxy.clone(), served.proxy.with_token(&reader.token)] {
        for probe in ["/informerd/livez", "/informerd/readyz"] {
            assert_eq!(client.get(probe).await?.success()?.text(), "ok\n");
        }
        client.get("/informerd/absent").await?.code(403)?;
    }
    let stranger = served.proxy.with_token("made-up");
    stranger.get("/informerd/readyz").await?.success()?;
    stranger.get("/informerd/status").await?.code(401)?;
    let client = served.proxy.with_token(&operator.token);
    client.get("/informerd/absent").await?.code(404)?;
    eventually("the notes", || async {
        let readiness = client.get("/informerd/readyz").await?;
        wait_for!(readiness.text().contains("gadgets"), "{readiness}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_failed_write_of_someone_without_rights_holds_back_no_read() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let admin = served
        .proxy
        .with_token(&fixture.control_plane.token(User::Admin));

    // Without a user this gets 500 before it is authorized.
    let stranger = served.proxy.with_header("impersonate-group", "any");
    stranger
        .send(Method::DELETE, &format!("{CRDS}/configmaps."), None)
        .await?
        .code(500)?;
    admin.get(&path).await?.hit().map(drop)
}

#[tokio::test]
async fn no_caller_changes_the_descriptions_that_others_get() -> Result<()> {
    let fixture = Fixture::alone().await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let as_user = |user| {
        let both = fixture.calling(
            &served,
            &Credential::Token(fixture.control_plane.token(user)),
        )?;
        anyhow::Ok(both.with_header("accept", accept::DISCOVERY))
    };
    let (admin, carol) = (as_user(User::Admin)?, as_user(User::Carol)?.proxy);
    warm(&admin.proxy, "/apis").await?;

    let odd = carol
        .with_header("connection", "accept")
        .with_header("cache-control", "no-cache");
    odd.get("/apis").await?.forwarded("miss")?;
    admin.hit("/apis").await.map(drop)
}
