//! `informerd get --watch`.

use crate::support::{Shell, old_instance, pod, without_ages, words};
use anyhow::Result;
use informerd_tests::{OrWait, Process, TcpFaultProxy, User, fixture::Fixture, tool, wait_for};
use serde_json::{Deserializer, Value, json};

/// Waits until the lines of `watch` begin with these words, and there are no others.
pub(crate) async fn shows(watch: &Process, expected: &[&str]) -> Result<()> {
    let compare = async || {
        let found = words(&watch.log(), expected[0].split(' ').count());
        wait_for!(found == expected, "expected {expected:?}");
        Ok(())
    };
    watch.until("the events", compare).await
}

#[tokio::test]
async fn prints_what_kubectl_prints() -> Result<()> {
    let fixture = Fixture::new().await?;
    let pods = fixture.core("pods");
    fixture
        .fill(&pods, [pod("web-with-a-long-name", "a", 0)])
        .await?;
    let served = fixture.serve("pods", &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let args = format!("get pods -n {} --watch", fixture.namespace);
    let mut kubectl = shell.command(tool("kubectl")?);
    kubectl.env(
        "KUBECONFIG",
        fixture.control_plane.kubeconfig_file(User::Admin)?,
    );
    kubectl.args(args.split(' ')).arg("--output-watch-events");
    let both = [
        shell.spawn(&args)?,
        Process::spawn(&mut kubectl, shell.home.join("kubectl"))?,
    ];
    for watch in &both {
        shows(watch, &["EVENT", "ADDED"]).await?;
    }
    fixture.fill(&pods, [pod("db", "a", 1)]).await?;
    for watch in &both {
        shows(watch, &["EVENT", "ADDED", "ADDED", "MODIFIED"]).await?;
    }
    let [ours, theirs] = both.map(|watch| without_ages(&watch.log()));
    assert_eq!(ours, theirs);
    Ok(())
}

#[tokio::test]
async fn follows_a_match_across_a_broken_connection() -> Result<()> {
    let fixture = Fixture::new().await?;
    let maps = fixture.config_maps(&["a", "b"]).await?;
    let set = async |name: &str, state: &str| {
        fixture
            .label(&format!("{maps}/{name}"), "state", state)
            .await
    };
    set("a", "bad").await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let port = served
        .informerd
        .url()
        .rsplit(':')
        .next()
        .unwrap_or_default();
    let link = TcpFaultProxy::start(port.parse()?).await?;
    let shell = Shell::with("INFORMERD_SERVER", format!("127.0.0.1:{}", link.port()))?;
    let args = format!(
        "get cm -n {} -w --where metadata.labels.state=bad",
        fixture.namespace
    );
    let (table, json) = (
        shell.spawn(&args)?,
        shell.spawn(&format!("{args} -o json"))?,
    );
    let has_events = async |expected: Value| {
        let compare = async || {
            let log = json.log();
            let events = Deserializer::from_str(&log).into_iter::<Value>();
            let events =
                events.map(|it| it.map(|it| json!([it["type"], it["object"]["metadata"]["name"]])));
            let found = events.collect::<Result<Value, _>>().or_wait()?;
            wait_for!(found == expected, "{found}");
            Ok(())
        };
        json.until("the events in JSON", compare).await
    };
    shows(&table, &["EVENT NAME", "ADDED a"]).await?;
    has_events(json!([["ADDED", "a"]])).await?;
    set("b", "bad").await?;
    shows(&table, &["EVENT NAME", "ADDED a", "ADDED b"]).await?;
    has_events(json!([["ADDED", "a"], ["ADDED", "b"]])).await?;

    link.cut();
    set("a", "good").await?;
    shows(&table, &["EVENT NAME", "ADDED a", "ADDED b", "DELETED a"]).await?;
    has_events(json!([["ADDED", "a"], ["ADDED", "b"], ["DELETED", "a"]])).await?;

    served.informerd.process().kill();
    assert_eq!(table.exited().await?.code(), Some(1));
    assert!(
        table.log().contains("the watch has ended"),
        "{}",
        table.log()
    );
    Ok(())
}

#[tokio::test]
async fn resumes_at_a_bookmark_and_fails_at_a_gap() -> Result<()> {
    let (_instance, shell) = old_instance(|query| match query.split_once("resourceVersion=") {
        None => json!({"metadata": {"resourceVersion": "1"}, "items": []}),
        Some((_, "1")) => {
            json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}})
        }
        Some((_, version)) => {
            let status = json!({"code": 410, "message": format!("{version} is too old")});
            json!({"type": "ERROR", "object": status})
        }
    })
    .await?;
    shell
        .run("get pods --watch")
        .await?
        .refused("7 is too old (410)")?;
    Ok(())
}
