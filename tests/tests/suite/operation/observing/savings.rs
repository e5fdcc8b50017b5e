//! What an instance says that it has saved and cost, against the audit log.

use super::{metric, printed_status, status_when};
use crate::support::Fixture;
use anyhow::{Context, Result};
use informerd_tests::{
    Audit, AuditEvent, Client, ControlPlane, User, eventually, fixture, wait_for,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const PURPOSES: [&str; 6] = ["sync", "check", "proof", "discovery", "review", "forward"];
/// The `User-Agent` of a request that goes around informerd.
const WRITER: &str = "direct";

/// What a request was for, by its looks alone, if ConfigMaps are the only cached type. A check and a
/// proof look alike, so only the time tells them apart.
fn purpose(event: &AuditEvent, has_synced: bool) -> &'static str {
    let path = event.uri.split('?').next().unwrap_or_default();
    if !event.user_agent.starts_with("informerd/") {
        "forward"
    } else if path.ends_with("reviews") {
        "review"
    } else if path != "/version" && !path.ends_with("/configmaps") {
        "discovery"
    } else if path == "/api/v1/configmaps" && event.uri.contains("includeObject=Object") {
        "sync"
    } else if has_synced {
        "proof"
    } else {
        "check"
    }
}

/// The requests since `audit` began. One with a bad token is logged only once it has an answer.
fn requests(audit: &Audit) -> Result<BTreeMap<String, AuditEvent>> {
    let events = audit.mentioning("")?.into_iter();
    let events = events.filter(|it| it.user_agent != WRITER);
    Ok(events.map(|it| (it.id.clone(), it)).collect())
}

async fn savings(client: &Client) -> Result<Value> {
    Ok(client.read("/informerd/status").await?["traffic"]["savings"].take())
}

async fn scrape(client: &Client) -> Result<String> {
    let metrics = client.get("/informerd/metrics").await?.success()?;
    Ok(metrics.text().into_owned())
}

#[tokio::test]
async fn the_split_by_purpose_is_what_the_audit_log_has() -> Result<()> {
    // Some reviews are anonymous, so the log must have nothing of other tests.
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = fixture::Fixture::on(&control_plane).await?;
    let path = fixture.config_maps(&["a"]).await?;
    let audit = control_plane.audit().since_now();
    let served = fixture.for_callers(fixture.informerd(), "cm").await?;
    let client = served.proxy.with_token(&control_plane.token(User::Admin));
    let at_sync = requests(&audit)?;

    client.get(&path).await?.hit()?;
    let pods = fixture.core("pods");
    client.get(&pods).await?.forwarded("not-cached")?;
    client.get("/api").await?.forwarded("miss")?;
    // After a write of another type, a strict read calls for a proof that the cache has missed nothing.
    let account = json!({"metadata": {"name": "elsewhere"}});
    let accounts = fixture.core("serviceaccounts");
    let writer = fixture.admin.with_header("user-agent", WRITER);
    writer.create(&accounts, &account).await?;
    let strict = client.with_header("cache-control", "no-cache");
    strict.get(&path).await?.success()?;

    eventually("the counts to agree", || async {
        let traffic = client.read("/informerd/status").await?["traffic"].take();
        let events = requests(&audit)?;
        let purposes = events
            .iter()
            .map(|(id, it)| purpose(it, !at_sync.contains_key(id)));
        let is_renewal = |(id, it)| !at_sync.contains_key(id) && purpose(it, true) == "sync";
        let renewals = events.iter().filter(|it| is_renewal(*it)).count();
        let count = |name| match (name, purposes.clone().filter(|it| *it == name).count()) {
            // Each renewal of the watch begins with one check.
            ("check", count) => count + renewals,
            ("proof", count) => count.saturating_sub(renewals),
            (_, count) => count,
        };
        let logged = Value::from_iter(PURPOSES.map(|name| (name, count(name))));
        let counted = &traffic["upstreamRequestsByPurpose"];
        let uris = Vec::from_iter(purposes.clone().zip(events.values().map(|it| &it.uri)));
        wait_for!(*counted == logged, "{counted} against {uris:#?}");
        assert_eq!(traffic["upstreamRequests"], events.len());
        wait_for!(PURPOSES.iter().all(|name| count(name) > 0), "{logged}");

        let metrics = scrape(&client).await?;
        for name in PURPOSES {
            let series =
                format!(r#"informerd_upstream_requests_by_purpose_total{{purpose="{name}"}}"#);
            wait_for!(metric(&metrics, &series)? == count(name) as f64, "{name}");
        }
        let total = metric(&metrics, "informerd_upstream_requests_total")?;
        wait_for!(total == events.len() as f64);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn only_answers_that_the_apiserver_would_have_given_are_a_saving() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let large = json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(200_000)}});
    fixture.admin.create(&path, &large).await?;
    let flags = ["--namespace", &fixture.namespace];
    let served = fixture.serve("configmaps", &flags).await?;
    let client = &served.proxy;

    client.get(&fixture.core("secrets")).await?.code(403)?;
    for page in ["", "readyz", "metrics", "status", "search?q=large"] {
        client.get(&format!("/informerd/{page}")).await?.success()?;
    }
    let unused = savings(client).await?;
    assert_eq!(unused["verdict"], "unused");
    for measure in ["requests", "watches", "bytes"] {
        assert_eq!(unused[measure]["clients"], 0, "{unused}");
    }

    // The apiserver would have compressed the second of these.
    let length = client.get(&path).await?.hit()?.body.len();
    let takes_gzip = client.with_header("accept-encoding", "gzip");
    assert_eq!(takes_gzip.get(&path).await?.hit()?.body.len(), length);
    let bytes = |status: &Value| status["traffic"]["savings"]["bytes"]["clients"].clone();
    status_when(client, |it| bytes(it) == length + length / 10).await?;
    printed_status(&fixture, &served.informerd)
        .await?
        .said(0, "clients asked for 2 requests, 0 open watches")?
        .said(0, "The costliest purpose is ")?
        .said(0, "lists and watches that fill the caches")?;

    let mut watches = Vec::new();
    for _ in 0..100 {
        watches.push(client.watch(&format!("{path}?watch=true")).await?.hit()?);
    }
    for _ in 0..20 {
        client.get(&path).await?.hit()?;
    }
    let saving = savings(client).await?;
    assert_eq!(saving["verdict"], "saves", "{saving}");
    assert_eq!(saving["requests"]["clients"], 122);
    let page = client.get("/informerd/").await?;
    assert!(page.text().contains("informerd saves the apiserver "));
    Ok(())
}

#[tokio::test]
async fn open_watches_are_those_that_the_audit_log_has_open() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let client = &served.proxy;
    let open = async |clients: usize| {
        eventually("the watches to agree", || async {
            let user = format!(r#""username":"{}""#, served.informerd.user());
            let events = fixture.control_plane.audit().mentioning(&user)?;
            let watches = events.iter().filter(|it| it.verb == "watch");
            let at = |stage| watches.clone().filter(|it| it.stage == stage).count();
            let upstream = at("RequestReceived") - at("ResponseComplete");
            let counted = savings(client).await?["watches"].take();
            let logged = json!({"clients": clients, "upstream": upstream});
            wait_for!(counted == logged, "{counted} against {logged}");
            let metrics = scrape(client).await?;
            wait_for!(metric(&metrics, "informerd_watches")? == clients as f64);
            wait_for!(metric(&metrics, "informerd_upstream_watches")? == upstream as f64);
            Ok(())
        })
        .await
    };
    let mut watches = Vec::new();
    for resource in ["configmaps", "configmaps", "configmaps", "pods"] {
        let path = format!("{}?watch=true", fixture.core(resource));
        watches.push(client.watch(&path).await?);
    }
    open(4).await?;
    watches.truncate(1);
    open(1).await
}

#[tokio::test]
async fn made_up_agents_leave_room_in_the_metrics() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.for_callers(fixture.informerd(), "cm").await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, &["list"]).await?;
    for number in 0..70 {
        let agent = |name| {
            served
                .proxy
                .with_header("user-agent", &format!("{name}-{number}"))
        };
        agent("stranger").get("/version").await?.success()?;
        agent("stranger").get(&path).await?.code(403)?;
        let wrong = agent("stranger").with_token("wrong");
        wrong.get(&path).await?.code(401)?;
        let known = agent("made-up").with_token(&account.token);
        known.get(&path).await?.hit()?;
    }

    let token = fixture.control_plane.token(User::Admin);
    let admin = served.proxy.with_token(&token);
    let mut bytes = 0;
    for agent in ["helm/3.1", "helm/3.2 (linux)"] {
        let helm = admin.with_header("user-agent", agent);
        bytes += helm.get(&path).await?.hit()?.body.len();
    }
    let metrics = scrape(&admin).await?;
    let of = |family, client| {
        let series = format!(r#"informerd_client_{family}{{client="{client}",outcome="hit"}}"#);
        metric(&metrics, &series).context(client)
    };
    assert_eq!(of("requests_total", "helm")?, 2.0);
    assert_eq!(of("served_bytes_total", "helm")?, bytes as f64);
    assert_eq!(of("requests_total", "made-up-7")?, 1.0);
    assert!(of("requests_total", "other")? >= 62.0);
    for absent in ["stranger", "made-up-8", &account.user] {
        assert!(!metrics.contains(absent), "{absent} is in {metrics}");
    }
    Ok(())
}
