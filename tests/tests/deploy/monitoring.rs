//! The alert rules and the dashboard.

use crate::{
    shell::Shell,
    source::{self, Json},
};
use anyhow::{Context, Result};
use informerd_tests::{ControlPlane, Informerd, User, eventually, unique};
use regex::Regex;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

#[tokio::test]
async fn each_alert_fires_when_it_should() -> Result<()> {
    let tests = "deploy/monitoring/alerts-test.yaml";
    let run = format!("promtool test rules {tests}");
    Shell::new()?.run(&run).await?;

    let tests = &source::documents(&source::read(tests)?)?[0]["tests"];
    for alert in alerts()? {
        tests.named(alert["alert"].text())?;
    }
    Ok(())
}

#[tokio::test]
async fn every_query_names_metrics_and_labels_that_exist() -> Result<()> {
    let (shell, scraped, queries) = (Shell::new()?, scrape().await?, queries()?);
    shell.dir.write("metrics", &scraped)?;
    let rules = queries
        .iter()
        .map(|it| json!({"record": "query", "expr": it}));
    let rules = json!({"groups": [{"name": "all", "rules": Value::from_iter(rules)}]});
    shell.dir.write("rules.json", rules.to_string())?;
    shell.run("promtool check metrics <metrics").await?;
    shell
        .run("promtool check rules --lint=none rules.json")
        .await?;

    let metric = Regex::new(r"(?:informerd|process)_\w+")?;
    let matcher = Regex::new(r#"(\w+)(?:=~?|![=~])""#)?;
    let grouping = Regex::new(r"by \(([^)]*)\)")?;
    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    for line in scraped.lines().filter(|it| !it.starts_with('#')) {
        let name = metric.find(line).context("no name")?.as_str();
        let own = matcher.captures_iter(line).map(|it| it[1].to_owned());
        labels.entry(name).or_default().extend(own);
    }

    for query in &queries {
        // Prometheus adds these.
        let mut known = BTreeSet::from(["job", "instance"].map(str::to_owned));
        for name in metric.find_iter(query).map(|it| it.as_str()) {
            let own = labels.get(name);
            known.extend(
                own.with_context(|| format!("no {name} in:\n{scraped}"))?
                    .clone(),
            );
        }
        for found in matcher
            .captures_iter(query)
            .chain(grouping.captures_iter(query))
        {
            for label in found[1].split(", ") {
                assert!(known.contains(label), "no label {label} for {query}");
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_manuals_queries_add_up_across_replicas() -> Result<()> {
    // Each second, a replica answers 5 requests, refuses 9 and sends 3 upstream.
    let per_second = [
        (r#"client_requests_total{client="helm",outcome="hit","#, 4),
        (
            r#"client_requests_total{client="helm",outcome="forwarded","#,
            1,
        ),
        (
            r#"client_requests_total{client="helm",outcome="refused","#,
            9,
        ),
        ("upstream_requests_total{", 3),
    ];
    let series = ["a", "b"].into_iter().flat_map(|replica| {
        per_second.map(|(series, rate)| {
            json!({
                "series": format!(r#"informerd_{series}instance="{replica}"}}"#),
                "values": format!("0+{}x60", rate * 60),
            })
        })
    });
    let expected = [("{}", 4), (r#"{client="helm"}"#, 8)];
    let checks = manual_queries()?.into_iter().zip(expected);
    let checks = checks.map(|(query, (labels, value))| {
        let samples = json!([{"labels": labels, "value": value}]);
        json!({"expr": query, "eval_time": "1h", "exp_samples": samples})
    });
    let checks = Vec::from_iter(checks);
    assert_eq!(checks.len(), expected.len());
    let test = json!({"input_series": Value::from_iter(series), "promql_expr_test": checks});

    let shell = Shell::new()?;
    let file = json!({"tests": [test]}).to_string();
    shell.dir.write("test.json", file)?;
    shell.run("promtool test rules test.json").await.map(drop)
}

/// After a hit and a forwarded read, since a counter appears with its first use. Only `--contexts`
/// adds the label `cluster`, and only caller mode has reviews.
async fn scrape() -> Result<String> {
    let control_plane = ControlPlane::shared().await?;
    let (pair, scratch) = (control_plane.authority().server()?, control_plane.scratch());
    let informerd = Informerd::builder(control_plane)
        .args([
            "--auth=caller",
            "--contexts=*",
            "--resource=nodes",
            "--tls-cert",
        ])
        .arg(scratch.write(&unique("pem"), pair.cert)?)
        .arg("--tls-key")
        .arg(scratch.write(&unique("pem"), pair.key)?)
        .start()
        .await?;
    let token = control_plane.token(User::Admin);
    let client = informerd.client().with_token(&token);
    eventually("a hit", || async {
        client.get("/api/v1/nodes").await?.hit()
    })
    .await?;
    client
        .get("/api/v1/services")
        .await?
        .forwarded("not-cached")?;
    let metrics = client.get("/informerd/metrics").await?.success()?;
    Ok(metrics.text().into_owned())
}

fn alerts() -> Result<Vec<Value>> {
    let file = source::documents(&source::read("deploy/monitoring/alerts.yaml")?)?;
    let groups = file[0]["groups"].items().iter();
    Ok(groups.flat_map(|it| it["rules"].items()).cloned().collect())
}

fn manual_queries() -> Result<Vec<String>> {
    source::blocks("docs/observability.md", "Savings across replicas", "promql")
}

/// The queries of the alerts, the panels and the manual, as Prometheus gets them.
fn queries() -> Result<Vec<String>> {
    let dashboard = source::read("deploy/monitoring/dashboard.json")?;
    let dashboard: Value = serde_json::from_str(&dashboard)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().flat_map(|it| it["targets"].items());
    let query = |it: &Value| it["expr"].text().replace("$__rate_interval", "1m");
    let alerts = alerts()?;
    Ok(targets
        .chain(&alerts)
        .map(query)
        .chain(manual_queries()?)
        .collect())
}
