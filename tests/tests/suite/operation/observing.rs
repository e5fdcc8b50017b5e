//! The status, its page and its command, the metrics, and `--admin-listen`.

mod clusters;
mod savings;
mod users;
mod wording;

use crate::support::{Fixture, Served, array};
use anyhow::{Context, Result};
use informerd_tests::{
    Client, Credentials, Informerd, Ran, Scratch, Watch, chromium, eventually,
    rbac::{Account, Grant},
    wait_for, with_timeout,
};
use serde_json::{Value, json};
use tokio::process::Command;

const AGENT: &str = "<script>document.title='run'</script><img src=x>\"{a=b}\t\u{9b}31m\u{202e}é";

/// Three hits and two forwarded reads by [`AGENT`], and a watch and a refusal by another.
async fn busy(fixture: &Fixture, flags: &[&str]) -> Result<(Served, Watch)> {
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture
        .serve(
            "configmaps",
            &[&["--namespace", &fixture.namespace], flags].concat(),
        )
        .await?;
    let client = served.proxy.with_header("user-agent", AGENT);
    for _ in 0..3 {
        client.get(&path).await?.hit()?;
    }
    client
        .get(&fixture.core("pods"))
        .await?
        .forwarded("not-cached")?;
    client
        .get("/apis/made.up/v1/%3Cb%3Ethings")
        .await?
        .code(404)?;
    served
        .proxy
        .get(&fixture.core("secrets"))
        .await?
        .code(403)?;
    let watch = served
        .proxy
        .watch(&format!("{path}?watch=true"))
        .await?
        .hit()?;
    Ok((served, watch))
}

async fn status_when(client: &Client, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually("the status to change", || async {
        let status = client.read("/informerd/status").await?;
        wait_for!(holds(&status), "{status}");
        Ok(status)
    })
    .await
}

async fn printed_status(fixture: &Fixture, informerd: &Informerd) -> Result<Ran> {
    let command = fixture.informerd().without_kubeconfig();
    command
        .args(["--server", informerd.url()])
        .run(&["status"])
        .await
}

/// The document that Chromium makes of a page.
async fn page(url: &str) -> Result<String> {
    let profile = Scratch::new()?;
    let chromium = Command::from(chromium(&profile)?)
        .arg("--dump-dom")
        .arg(url)
        .kill_on_drop(true)
        .output();
    Ok(String::from_utf8(
        with_timeout("Chromium", chromium).await??.stdout,
    )?)
}

fn metric(metrics: &str, series: &str) -> Result<f64> {
    let mut lines = metrics.lines();
    let value = lines.find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    Ok(value
        .with_context(|| format!("no {series} in {metrics}"))?
        .parse()?)
}

#[tokio::test]
async fn the_status_counts_caches_clients_and_reasons() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, _watch) = busy(&fixture, &[]).await?;
    let status = served.proxy.read("/informerd/status").await?;

    let cache = &status["caches"][0];
    assert_eq!(
        cache["name"],
        format!("configmaps in {}", fixture.namespace)
    );
    assert_eq!(
        [
            &cache["state"],
            &cache["objects"],
            &cache["watchers"],
            &cache["relists"]
        ],
        [&json!("live"), &json!(2), &json!(1), &json!(0)]
    );
    let total = |key| {
        anyhow::Ok(
            array(&status["intervals"])?
                .iter()
                .filter_map(|it| it[key].as_u64())
                .sum::<u64>(),
        )
    };
    assert_eq!(
        [
            total("hits")?,
            total("forwarded")?,
            total("refused")?,
            total("uncacheable")?
        ],
        [4, 2, 1, 1]
    );
    let costliest = &status["clients"][0];
    assert_eq!(
        [
            &costliest["userAgent"],
            &costliest["requests"],
            &costliest["forwarded"]
        ],
        [&json!(AGENT), &json!(5), &json!(2)]
    );
    let list = served
        .proxy
        .get(&fixture.core("configmaps"))
        .await?
        .body
        .len() as u64;
    assert!(
        costliest["bytes"]
            .as_u64()
            .is_some_and(|it| (3 * list..3 * list + 1000).contains(&it)),
        "{costliest}"
    );
    let forwards = array(&status["forwards"])?;
    assert!(forwards.contains(&json!({"resource": "pods", "reason": "not-cached", "requests": 1, "explanation": "the type was not cached", "remedy": "--resource pods"})), "{forwards:?}");
    assert!(
        forwards
            .iter()
            .any(|it| it["resource"] == "unknown" && it["remedy"].is_null()),
        "{forwards:?}"
    );
    let [refusal] = array(&status["refusals"])? else {
        anyhow::bail!("{status}");
    };
    assert_eq!(
        json!(["resource", "verb", "code", "requests"].map(|key| &refusal[key])),
        json!(["secrets", "list", 403, 1])
    );

    let ran = printed_status(&fixture, &served.informerd).await?;
    let text = ran
        .said(0, "reading Secrets needs --allow-secrets")?
        .said(0, "Its caches and buffers take")?
        .said(0, "--resource pods")?
        .said(0, r"\t\u{9b}31m\u{202e}é")?
        .said(0, "83% of 6 cacheable reads")?
        .output;
    assert!(!text.contains(['\u{9b}', '\u{202e}', '\t']), "{text}");
    Ok(())
}

#[tokio::test]
async fn the_page_shows_a_user_agent_as_text() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, _watch) = busy(&fixture, &[]).await?;
    let dom = page(&format!("{}/informerd", served.informerd.url())).await?;
    for shown in [
        "<title>informerd: test</title>",
        "&lt;script&gt;document.title='run'&lt;/script&gt;&lt;img src=x&gt;",
        "--resource pods",
        "80% of 5 cacheable reads",
        r#"<rect class="hit""#,
    ] {
        assert!(dom.contains(shown), "{shown} is not in {dom}");
    }
    assert!(!dom.contains("<script") && !dom.contains("<img"), "{dom}");
    Ok(())
}

#[tokio::test]
async fn the_admin_listener_has_only_the_probes_and_bounded_metrics() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, _watch) = busy(&fixture, &["--admin-listen=127.0.0.1:0"]).await?;
    let line = served.informerd.logged(&["serving probes"]).await?;
    let (_, address) = line.split_once("address=").context("no address")?;
    let admin = Client::builder(&format!("http://{address}"))
        .build()?
        .with_header("host", "10.0.0.7");

    let metrics = admin
        .get("/informerd/metrics")
        .await?
        .success()?
        .text()
        .into_owned();
    for line in [
        r#"informerd_requests_total{outcome="hit",resource="configmaps",verb="list"} 3"#,
        r#"informerd_requests_total{outcome="forwarded",resource="unknown",verb="list"} 1"#,
        r#"informerd_requests_total{outcome="refused",resource="secrets",verb="list"} 1"#,
        r#"informerd_forwarded_total{reason="not-cached",resource="pods"} 1"#,
        r#"informerd_request_duration_seconds_count{outcome="hit",verb="watch"} 1"#,
        r#"informerd_cache_objects{encoding="json",resource="configmaps"} 2"#,
        r#"informerd_cache_watchers{encoding="json",resource="configmaps"} 1"#,
        r#"informerd_cache_up{encoding="json",resource="configmaps"} 1"#,
        "informerd_ready 1",
    ] {
        assert!(
            metrics.lines().any(|it| it == line),
            "{line} is not in {metrics}"
        );
    }
    for series in [
        "process_resident_memory_bytes",
        "process_open_fds",
        "process_start_time_seconds",
        "informerd_served_bytes_total",
        "informerd_upstream_received_bytes_total",
    ] {
        assert!(metric(&metrics, series)? > 0.0, "{series}");
    }
    metric(&metrics, "process_cpu_seconds_total")?;
    assert!(
        ["<script", "made.up", "things", &fixture.namespace]
            .iter()
            .all(|it| !metrics.contains(it)),
        "{metrics}"
    );

    for (path, code) in [
        ("/informerd/livez", 200),
        ("/informerd/readyz", 200),
        ("/informerd/status", 404),
        ("/informerd/", 404),
        ("/api/v1/configmaps", 404),
    ] {
        admin.get(path).await?.code(code)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_caller_needs_the_right_to_each_page() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture
        .informerd()
        .for_callers(fixture.control_plane)?
        .arg("--resource=configmaps")
        .start()
        .await?;
    let account = Account::new(&fixture.admin, &fixture.namespace).await?;
    let rule =
        json!({"verbs": ["get"], "nonResourceURLs": ["/informerd/status", "/informerd/metrics"]});
    Grant::new(&fixture.admin, &account.user, None, rule).await?;
    let client = informerd.client().with_token(&account.token);
    client.get("/informerd/").await?.code(403)?;
    let metrics = client.get("/informerd/metrics").await?.success()?;
    for result in ["allowed", "denied"] {
        assert!(
            metrics.text().contains(&format!(
                "informerd_reviews_total{{result=\"{result}\"}} 1\n"
            )),
            "{}",
            metrics.text()
        );
    }

    for (credentials, code, text) in [
        (Credentials::Token(account.token), 0, "configmaps   live"),
        (Credentials::None, 1, "403"),
    ] {
        let kubeconfig = fixture.control_plane.kubeconfig(credentials);
        fixture
            .informerd()
            .kubeconfig(kubeconfig)
            .via(informerd.url().into())
            .run(&["status"])
            .await?
            .said(code, text)?;
    }
    Ok(())
}
