//! The Tables that only kubectl gets.

use crate::support::{Fixture, accept, array};
use anyhow::Result;
use informerd_tests::{Client, Credentials, User, samples, tool, unique};
use serde_json::json;
use std::path::Path;
use tokio::process::Command;

const KUBECTL: &str = "kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1";
const COUNT: usize = 502;

/// The number of rows, and whether the first has all its metadata.
async fn shape(client: &Client, path: &str) -> Result<(usize, bool)> {
    let table = client.get(path).await?.hit()?.json()?;
    let rows = array(&table["rows"])?;
    Ok((rows.len(), rows[0]["object"]["metadata"]["uid"].is_string()))
}

/// What kubectl prints, with `<age>` for each age and the padding after it.
async fn printed(kubectl: &str, kubeconfig: &Path, line: &str) -> Result<String> {
    let mut command = Command::new(tool(kubectl)?);
    let command = command.env("KUBECONFIG", kubeconfig).args(line.split(' '));
    let output = command
        .env("KUBECACHEDIR", kubeconfig.with_extension("cache"))
        .output()
        .await?;
    assert!(output.status.success(), "{output:?}");
    let ages = regex::Regex::new(r"  (AGE|\d+s|\d+m(\d+s)?)\b *")?;
    Ok(ages
        .replace_all(str::from_utf8(&output.stdout)?, "  <age>")
        .into())
}

#[tokio::test]
async fn kubectl_prints_the_same_from_one_page_of_less() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    // The widest cells are on the apiserver's second page.
    let names = (1..COUNT)
        .map(|it| format!("a{it}"))
        .chain(["z".repeat(20)]);
    let labelled = |name: String| {
        let labels = json!({"a.test/b": name, "c": "", "in": fixture.namespace});
        samples::config_map(&name, labels)
    };
    fixture.fill(&path, names.map(labelled)).await?;
    let plane = fixture.control_plane;
    let [direct, cached] = [(); 2].map(|()| plane.scratch().join(unique("kubeconfig")));
    plane
        .kubeconfig(Credentials::Token(plane.token(User::Admin)))
        .write(&direct)?;
    let builder = fixture
        .informerd()
        .args(["--resource=configmaps", "--write-kubeconfig"]);
    let served = fixture.start(builder.arg(&cached)).await?;

    let tables = served.proxy.with_header("accept", accept::TABLE);
    for (agent, command, query, expected) in [
        (KUBECTL, "kubectl get", "limit=500", (COUNT, false)),
        (KUBECTL, "kubectl get", "", (COUNT, false)),
        (KUBECTL, "kubectl get", "limit=20", (20, false)),
        (
            KUBECTL,
            "kubectl get",
            "limit=500&includeObject=Metadata",
            (500, true),
        ),
        (
            KUBECTL,
            "kubectl get",
            "limit=500&includeObject=Object",
            (500, true),
        ),
        (KUBECTL, "kubectl tree", "limit=500", (500, true)),
        ("kubectl/v1.20.0", "", "limit=500", (COUNT, false)),
        (
            "kubectl.1.31/v1.31.4",
            "kubectl get",
            "limit=500",
            (COUNT, false),
        ),
        ("kubectl/v1.37.0", "kubectl get", "limit=500", (500, false)),
        ("kubectl/v0.0.0", "", "limit=500", (500, true)),
        ("kubectl-tree/v1.34.3", "", "limit=500", (500, true)),
        ("k9s/v1.0.0", "", "limit=500", (500, true)),
    ] {
        let client = tables
            .with_header("user-agent", agent)
            .with_header("kubectl-command", command);
        let found = shape(&client, &format!("{path}?{query}")).await?;
        assert_eq!(found, expected, "{agent}, {command}, {query}");
    }
    let kubectl = tables.with_header("user-agent", KUBECTL);
    let forwarded = kubectl.get(&format!("{path}?limit=500&unknown=1")).await?;
    assert!(!forwarded.is_hit() && forwarded.text().contains(r#""uid":"#));
    assert_eq!(array(&forwarded.json()?["rows"])?.len(), 500);

    let audit = plane.audit().since_now();
    let everywhere = format!("-A --selector=in={}", fixture.namespace);
    for (kubectl, flags) in [
        ("kubectl", format!("{everywhere} -o wide --show-labels")),
        (
            "kubectl",
            format!("-n {} --chunk-size=300", fixture.namespace),
        ),
        (
            "kubectl@1.31.4",
            format!("{everywhere} -L a.test/b,c,absent"),
        ),
    ] {
        let line = format!("get configmaps {flags}");
        let (direct, cached) = tokio::try_join!(
            printed(kubectl, &direct, &line),
            printed(kubectl, &cached, &line)
        )?;
        assert_eq!(direct.lines().count(), 1 + COUNT);
        assert_eq!(direct, cached, "{kubectl} {line}");
    }
    let mut forwarded = audit.by_user(served.informerd.user())?;
    forwarded.retain(|it| it.user_agent.starts_with("kubectl") && it.verb == "list");
    assert!(forwarded.is_empty(), "{forwarded:?}");
    Ok(())
}
