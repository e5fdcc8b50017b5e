//! The interface of every release so far. A later release may add to it, and take nothing away.
//!
//! The lists here only ever grow, and a default in them changes only with an upgrade step in
//! CHANGELOG.md. `operation::observing` and `api::forwarding` check what the pages and
//! `Cache-Status` say, and these tests check that their names stay.

mod library;

use crate::support::{Fixture, array};
use anyhow::{Context, Result, ensure};
use http::Method;
use informerd_tests::{User, samples};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Each line has the commands, a flag, and what `-h` says of its variable, default and values.
const FLAGS: &str = include_str!("flags.txt");
/// The keys of the configuration file, as its schema describes them.
const KEYS: &str = include_str!("keys.json");
/// The path of each of the chart's values.
const CHART_VALUES: &str = include_str!("chart-values.txt");

const METRICS: &[(&str, &str, &[&str])] = &[
    ("build_info", "gauge", &["version"]),
    ("cache_bytes", "gauge", &["encoding", "resource"]),
    ("cache_idle", "gauge", &["encoding", "resource"]),
    ("cache_lag_limit_seconds", "gauge", &[]),
    ("cache_lag_seconds", "gauge", &["encoding", "resource"]),
    ("cache_objects", "gauge", &["encoding", "resource"]),
    ("cache_relists_total", "counter", &["encoding", "resource"]),
    ("cache_silence_seconds", "gauge", &["encoding", "resource"]),
    ("cache_up", "gauge", &["encoding", "resource"]),
    (
        "cache_verifications_total",
        "counter",
        &["encoding", "resource", "result"],
    ),
    ("cache_watchers", "gauge", &["encoding", "resource"]),
    ("connections", "gauge", &[]),
    ("forwarded_total", "counter", &["reason", "resource"]),
    ("log_dropped_lines_total", "counter", &[]),
    ("memory_bytes", "gauge", &[]),
    ("memory_limit_bytes", "gauge", &[]),
    ("ready", "gauge", &[]),
    (
        "request_duration_seconds",
        "histogram",
        &["outcome", "verb", "le"],
    ),
    (
        "requests_total",
        "counter",
        &["outcome", "resource", "verb"],
    ),
    ("reviews_total", "counter", &["result"]),
    ("served_bytes_total", "counter", &[]),
    ("task_restarts_total", "counter", &[]),
    ("uncacheable_requests_total", "counter", &[]),
    ("upstream_received_bytes_total", "counter", &[]),
    ("upstream_requests_total", "counter", &[]),
    ("upstream_sent_bytes_total", "counter", &[]),
];

/// A route under `/informerd/`, an object in its answer as a JSON pointer, and that object's keys.
#[rustfmt::skip]
const JSON_KEYS: &[(&str, &str, &str)] = &[
    ("status", "", "version ready notes uptimeSeconds memoryBytes memoryLimitBytes"),
    ("status", "", "intervalSeconds contexts"),
    ("status", "/upstream", "server context user kubeconfigUser"),
    ("status", "/traffic", "servedBytes upstreamRequests upstreamReceivedBytes upstreamSentBytes"),
    ("status", "/caches/0", "name state objects bytes watchers silenceSeconds relists"),
    ("status", "/caches/0", "lagSeconds idle indexes forbidden"),
    ("status", "/intervals/0", "hits forwarded refused uncacheable"),
    ("status", "/clients/0", "user userAgent address requests forwarded bytes"),
    ("status", "/forwards/0", "resource reason requests explanation remedy"),
    ("contexts", "/contexts/0", "name server namespace current started"),
    ("search?q=pinned", "", "complete truncated skipped"),
    ("search?q=pinned", "/covered/0", "type"),
    ("search?q=pinned", "/items/0", "apiVersion kind namespace name"),
    ("search?q=pinned", "/items/0/matches/0", "field value"),
    ("tree?type=cm&name=pinned", "/items/0", "apiVersion kind namespace name children"),
    ("changes?name=pinned", "/covered/0", "type since"),
    ("changes?name=pinned", "/items/0", "apiVersion kind namespace name time type manager diff"),
];

#[tokio::test]
async fn flags_keep_their_variables_defaults_and_values() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut by_command = BTreeMap::<_, Vec<_>>::new();
    for line in FLAGS.lines() {
        let (commands, flag) = line.split_once(" | ").context(line)?;
        for command in commands.split(',') {
            by_command.entry(command).or_default().push(flag);
        }
    }
    for (command, flags) in by_command {
        let words: Vec<_> = command.split(' ').chain(["-h"]).collect();
        let informerd = fixture.informerd().without_kubeconfig();
        let help = informerd.env("COLUMNS", "1000").run(&words).await?.output;
        for flag in flags {
            let mut facts = flag.split(" | ");
            let name = facts.next().context(flag)?;
            let line = help.lines().find(|it| it.trim_start().starts_with(name));
            let line = line.with_context(|| format!("`{command}` has lost {name}"))?;
            ensure!(
                facts.all(|fact| line.contains(fact)),
                "{flag} is now {line}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_configuration_keeps_its_keys() -> Result<()> {
    let schema: Value = serde_json::from_str(include_str!("../../../../config/schema.json"))?;
    let released: Value = serde_json::from_str(KEYS)?;
    for (key, value) in released.as_object().context("no keys")? {
        ensure!(
            includes(&schema["properties"][key], value),
            "{key} has changed"
        );
    }
    Ok(())
}

#[test]
fn the_chart_keeps_its_values() -> Result<()> {
    let schema = include_str!("../../../../deploy/chart/values.schema.json");
    let schema: Value = serde_json::from_str(schema)?;
    for path in CHART_VALUES.lines() {
        let value = path
            .split('.')
            .fold(&schema, |it, key| &it["properties"][key]);
        ensure!(!value.is_null(), "the chart has lost {path}");
    }
    Ok(())
}

/// Whether `current` has all the members and items of `released`, at any depth.
fn includes(current: &Value, released: &Value) -> bool {
    match released {
        Value::Object(members) => members
            .iter()
            .all(|(key, value)| includes(&current[key], value)),
        Value::Array(items) => items.iter().all(|item| {
            array(current).is_ok_and(|others| others.iter().any(|other| includes(other, item)))
        }),
        scalar => current == scalar,
    }
}

#[tokio::test]
async fn routes_metrics_and_status_keep_their_names() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture.informerd().for_callers(fixture.control_plane)?;
    let informerd = informerd.arg("--resource=configmaps").start().await?;
    let client = informerd
        .client()
        .with_token(&fixture.control_plane.token(User::Admin));
    for (resource, expected) in [
        ("configmaps", "informerd; hit"),
        ("pods", "informerd; fwd=bypass; detail=not-cached"),
    ] {
        let response = client.get(&fixture.core(resource)).await?;
        assert_eq!(response.header("cache-status"), Some(expected));
    }

    for (route, content_type) in [
        ("/informerd/", "text/html"),
        ("/informerd/livez", "text/plain"),
        ("/informerd/readyz", "text/plain"),
        ("/informerd/metrics", "text/plain; version=0.0.4"),
        ("/informerd/status", "application/json"),
    ] {
        let page = client.get(route).await?.code(200)?;
        let found = page.header("content-type").unwrap_or_default();
        ensure!(found.starts_with(content_type), "{route} is {found}");
    }
    let redirect = client.get("/informerd").await?.code(308)?;
    assert_eq!(redirect.header("location"), Some("/informerd/"));

    let pinned = samples::config_map("pinned", json!({}));
    client.create(&fixture.core("configmaps"), &pinned).await?;
    for (route, pointer, keys) in JSON_KEYS {
        let mut route = format!("/informerd/{route}");
        if route.contains('?') {
            route += &format!("&namespace={}", fixture.namespace);
        }
        let answer = client.read(&route).await?;
        let object = answer.pointer(pointer);
        for key in keys.split(' ') {
            let value = object.and_then(|object| object.get(key));
            ensure!(value.is_some(), "{route} has lost {pointer}/{key}");
        }
    }
    let verified = client.send(Method::POST, "/informerd/verify", None).await?;
    let cache = &verified.json()?["caches"][0];
    ensure!(cache["name"] == "configmaps" && cache["result"].is_string());

    let metrics = client.get("/informerd/metrics").await?;
    let metrics = metrics.text();
    for &(name, kind, labels) in METRICS {
        let heading = format!("# TYPE informerd_{name} {kind}\n");
        let (_, samples) = metrics.split_once(&heading).context(heading)?;
        let sample = samples.lines().next().context(name)?;
        let pairs = sample.split(['{', ',']).skip(1);
        let found: Vec<_> = pairs.filter_map(|pair| pair.split('=').next()).collect();
        assert_eq!(found, labels, "{name}");
    }
    Ok(())
}
