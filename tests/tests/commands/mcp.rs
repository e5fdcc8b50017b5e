//! `informerd mcp`.

mod session;

use self::session::{Session, inspector, text};
use crate::{
    support::{Shell, UNPRINTABLE, as_admin, pod, words, write_contexts},
    triage::{failing_checkout, unpullable},
};
use anyhow::Result;
use http::Response;
use informerd_tests::{
    ControlPlane, Scratch, array, eventually,
    fixture::Fixture,
    samples,
    server::{Server, body},
    unique, wait_for,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::{fs, path::Path};

/// A user with this kubeconfig, where `serve` would listen and nothing does.
fn without_instance(kubeconfig: &Path) -> Result<Shell> {
    let socket = format!("unix:{}", kubeconfig.with_extension("sock").display());
    Ok(Shell::with("KUBECONFIG", kubeconfig)?.and("INFORMERD_LISTEN", socket))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[tokio::test]
async fn the_inspector_lists_the_tools_and_asks_a_running_instance() -> Result<()> {
    let fixture = failing_checkout().await?;
    let informerd = fixture.informerd().start().await?;
    let shell = Shell::of(&informerd)?;

    let listed = inspector(&shell, "--method tools/list").await?;
    let tools = array(&listed["tools"])?;
    assert_eq!(
        Vec::from_iter(tools.iter().map(|it| &it["name"])),
        [
            "problems", "inspect", "changes", "get", "search", "logs", "contexts"
        ]
    );
    assert!(
        tools
            .iter()
            .all(|it| it["annotations"]["readOnlyHint"] == true)
    );

    let namespace = &fixture.namespace;
    let call = format!(
        "--method tools/call --tool-name problems --tool-arg namespace={namespace} limit=5"
    );
    let answer = text(&inspector(&shell, &call).await?)?;
    let printed = shell.run(&format!("problems -n {namespace}")).await?;
    assert_has(&printed.stdout, &["Deployment/checkout"]);
    assert_eq!(
        answer,
        format!("context: test\n{}{}", printed.stdout, printed.stderr)
    );
    Ok(())
}

#[tokio::test]
async fn the_inspector_reaches_each_context_without_an_instance() -> Result<()> {
    let (prod, dir) = (failing_checkout().await?, Scratch::new()?);
    let other = ControlPlane::builder().start().await?;
    let dev = Fixture::on(&other).await?;
    dev.fill(&dev.core("pods"), [unpullable("draft", "a", "")])
        .await?;
    let contexts = [("prod", &prod), ("dev", &dev)];
    let contexts = contexts.map(|(name, it)| (name, &*it.namespace, as_admin(it.control_plane)));
    let shell = without_instance(&write_contexts(&dir, &contexts)?)?;
    let call = async |args: &str| {
        text(&inspector(&shell, &format!("--method tools/call --tool-name {args}")).await?)
    };

    assert_eq!(
        words(&call("contexts").await?, 3),
        [
            "NAME NAMESPACE DEFAULT".into(),
            format!("prod {} yes", prod.namespace),
            format!("dev {}", dev.namespace)
        ]
    );
    let one = call("problems --tool-arg context=dev").await?;
    assert_has(&one, &["context: dev\n", "Pod/draft"]);
    assert!(!one.contains("checkout"), "{one}");
    let all = words(&call("problems --tool-arg context=* limit=1000").await?, 3);
    let row = |row: String| all.iter().position(|it| *it == row);
    let worst = row(format!("prod {} Deployment/checkout", prod.namespace));
    assert!(
        worst.is_some() && worst < row(format!("dev {} Pod/draft", dev.namespace)),
        "{all:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn its_own_instance_lasts_and_serves_what_a_running_one_does_not() -> Result<()> {
    let (fixture, dir) = (failing_checkout().await?, Scratch::new()?);
    let namespace = &*fixture.namespace;
    let context = |name| (name, namespace, as_admin(fixture.control_plane));
    let kubeconfig = write_contexts(&dir, &[context("test"), context("other")])?;
    let running = fixture.informerd().arg("--resource=cm").start().await?;
    let address = running.url().trim_start_matches("http://");
    let shell = Shell::with("KUBECONFIG", &kubeconfig)?.and("INFORMERD_LISTEN", address);
    let mut session = Session::start(&shell).await?;
    let within = |context: &str, mut arguments: Value| {
        arguments["namespace"] = namespace.into();
        arguments["context"] = context.into();
        arguments
    };

    let found = session.ask("search", within("", json!({"q": "e"}))).await?;
    assert_has(
        &found,
        &["context: test\n", "settings", "This covers configmaps\n"],
    );
    let found = session
        .ask("search", within("other", json!({"q": "checkout"})))
        .await?;
    assert_has(&found, &["context: other\n", "Deployment", "checkout-0"]);

    let checkout = within("other", json!({"type": "deploy", "name": "checkout"}));
    assert_has(
        &session.ask("inspect", checkout.clone()).await?,
        &["MISSING"],
    );
    let path = fixture.path("/apis/apps/v1", "deployments/checkout?fieldManager=helm");
    fixture
        .admin
        .patch(&path, &json!({"spec": {"replicas": 7}}))
        .await?;
    let session = tokio::sync::Mutex::new(session);
    eventually("the change", async || {
        let changes = session
            .lock()
            .await
            .ask("changes", checkout.clone())
            .await?;
        wait_for!(
            changes.contains("helm\n    spec.replicas: 1 -> 7\n"),
            "{changes}"
        );
        Ok(())
    })
    .await?;
    let mut session = session.into_inner();

    let pods = |context| within(context, json!({"type": "pods"}));
    session
        .refused("get", pods("later"), "has no context")
        .await?;
    fs::rename(write_contexts(&dir, &[context("later")])?, &kubeconfig)?;
    assert_has(&session.ask("get", pods("later")).await?, &["checkout-0"]);
    session.end().await
}

#[tokio::test]
async fn run_gives_it_an_instance_with_other_settings() -> Result<()> {
    let (fixture, dir) = (failing_checkout().await?, Scratch::new()?);
    let contexts = [("test", "default", as_admin(fixture.control_plane))];
    let shell = without_instance(&write_contexts(&dir, &contexts)?)?.with_tools()?;
    let run = ["run", "--resource=cm", "--", "informerd"];
    let mut session = Session::after(&shell, &run).await?;

    let question = json!({"q": "settings", "namespace": fixture.namespace});
    let found = session.ask("search", question).await?;
    assert_has(
        &found,
        &["ConfigMap   settings", "This covers configmaps\n"],
    );
    session.end().await
}

#[tokio::test]
async fn no_tool_gives_a_secrets_value() -> Result<()> {
    let fixture = Fixture::new().await?;
    let namespace = &fixture.namespace;
    let secret = |value: &str| {
        let applied =
            json!({"kubectl.kubernetes.io/last-applied-configuration": value, "copy": value});
        json!({"metadata": {"name": "db", "annotations": applied}, "stringData": {"password": value}})
    };
    let builder =
        fixture
            .informerd()
            .args(["--allow-secrets", "--resource=secrets", "--on-demand"]);
    let informerd = builder.start().await?;
    fixture
        .admin
        .create(&fixture.core("secrets"), &secret("hunter1"))
        .await?;
    fixture
        .admin
        .patch(&fixture.core("secrets/db"), &secret("hunter2"))
        .await?;
    let shell = Shell::of(&informerd)?;
    let allowed = shell
        .run(&format!("get secret/db -n {namespace} -o yaml"))
        .await?;
    assert_has(&allowed.success()?.stdout, &["hunter2", "aHVudGVy"]);
    let mut session = Session::start(&shell).await?;

    for arguments in [
        json!({"type": "secrets", "name": "db", "output": "yaml"}),
        json!({"type": "Secret/db", "output": "jsonpath={.data}"}),
        json!({"type": "cm,secrets.v1.", "output": "yaml"}),
        json!({"type": "secret", "where": ["data.password~aHV"]}),
        json!({"type": "secret", "sortBy": "data.password"}),
        json!({"type": "secret", "countBy": "data.password"}),
    ] {
        session
            .refused("get", arguments, "Secrets are never read")
            .await?;
    }
    let db = json!({"type": "secret", "name": "db", "namespace": namespace});
    for (tool, arguments, expected) in [
        ("inspect", db.clone(), "data.password: <hidden>"),
        ("changes", db, "data.password: <hidden>"),
        (
            "changes",
            json!({"namespace": namespace, "all": true, "output": "wide"}),
            "<hidden>",
        ),
        (
            "search",
            json!({"q": "db", "namespace": namespace}),
            "Secret",
        ),
        (
            "search",
            json!({"q": "hunter", "types": "secrets"}),
            "No resources found",
        ),
    ] {
        let answer = session.ask(tool, arguments).await?;
        assert_has(&answer, &[expected]);
        assert!(
            !answer.contains("hunter") && !answer.contains("aHVudGVy"),
            "{answer}"
        );
    }
    let pod = json!({"name": "../secrets/db?", "namespace": namespace});
    session.refused("logs", pod, "can't name a pod").await?;
    for (arguments, cause) in [
        (json!({"type": "cm", "name": "../secrets/db"}), "not found"),
        (
            json!({"type": "pods/proxy", "namespace": namespace}),
            "not found",
        ),
        (
            json!({"type": "cm", "namespace": format!("{namespace}/secrets?")}),
            "can't name a namespace",
        ),
        (
            json!({"type": "cm", "at": "1m/../../api/v1/secrets?"}),
            "expected a duration",
        ),
        (
            json!({"type": "cm", "context": "../api/v1/secrets?"}),
            "has no context",
        ),
        (json!({"type": "--watch"}), "is no resource type"),
        (json!({"type": "cm", "server": "x"}), "has no parameter"),
        (json!({"type": "cm", "limit": true}), "must have the type"),
        (json!({}), "type is required"),
    ] {
        session.refused("get", arguments, cause).await?;
    }
    session.end().await
}

#[tokio::test]
async fn a_login_waits_for_a_call_and_its_output_is_not_passed_on() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let mut kubeconfig = as_admin(fixture.control_plane).to_json();
    let mark = dir.join("has-run");
    kubeconfig["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": "/bin/sh",
        "args": ["-c", ": >\"$0\"; echo hunter1; echo hunter2 >&2; exit 1", mark],
    }});
    let shell = without_instance(&dir.write("kubeconfig", kubeconfig.to_string())?)?;
    let mut session = Session::start(&shell).await?;

    assert_has(&session.ask("contexts", json!({})).await?, &["test"]);
    assert!(!mark.exists());
    for (tool, arguments) in [
        ("get", json!({"type": "pods"})),
        ("problems", json!({"context": "*"})),
    ] {
        let error = session
            .refused(tool, arguments, "the login has failed")
            .await?;
        assert!(mark.exists() && !error.contains("hunter"), "{error}");
    }
    session.end().await
}

#[tokio::test]
async fn an_answer_says_when_it_was_cut_and_may_be_of_the_past() -> Result<()> {
    let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
    let map =
        |name: &str| json!({"metadata": {"name": name}, "data": {"text": "line\n".repeat(5000)}});
    fixture
        .fill(&fixture.core("configmaps"), ["a", "b", "c"].map(map))
        .await?;
    let builder = fixture.informerd().args(["--resource=cm", "--record"]);
    let informerd = builder.arg(record.join("record")).start().await?;
    let then = Timestamp::now();
    fixture.admin.delete(&fixture.core("configmaps/c")).await?;
    let mut session = Session::start(&Shell::of(&informerd)?).await?;
    let mut get = async |mut arguments: Value| {
        arguments["type"] = "cm".into();
        arguments["namespace"] = fixture.namespace.clone().into();
        arguments["at"] = then.to_string().into();
        session.ask("get", arguments).await
    };

    let whole = get(json!({"limit": 3})).await?;
    assert_eq!(words(&whole, 1), ["context:", "NAME", "a", "b", "c"]);
    for arguments in [
        json!({"limit": 2}),
        json!({"limit": 2, "sortBy": "-metadata.name"}),
        json!({"limit": 2, "countBy": "metadata.name"}),
    ] {
        let cut = get(arguments).await?;
        assert_eq!(cut.lines().count(), 5, "{cut}");
        assert_has(&cut, &["there are more than these 2"]);
    }
    let large = get(json!({"name": "a", "output": "yaml"})).await?;
    assert!(large.len() <= 16_000);
    assert_has(
        &large,
        &["apiVersion: v1\n", "cut to its first", "jsonpath"],
    );
    Ok(())
}

#[tokio::test]
async fn logs_are_the_last_lines_as_text() -> Result<()> {
    let kubelet = Server::start(|request| async move {
        let lines = String::from_iter((1..=20_000).map(|it| format!("line {it}\n")));
        let query = request.uri().query().unwrap_or_default();
        let log = format!("{lines}{UNPRINTABLE} {query}\n");
        Ok(Response::new(body(log)))
    })
    .await?;
    let (fixture, dir, node) = (Fixture::new().await?, Scratch::new()?, unique("mock"));
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
    });
    let object = json!({"metadata": {"name": node}, "status": status});
    fixture.admin.create("/api/v1/nodes", &object).await?;
    let pods = [pod("web", &node, 0), samples::pod("unscheduled", json!({}))];
    fixture.fill(&fixture.core("pods"), pods).await?;
    let contexts = [("test", "default", as_admin(fixture.control_plane))];
    let mut session = Session::start(&without_instance(&write_contexts(&dir, &contexts)?)?).await?;
    let of = |name: &str, lines: u16| json!({"name": name, "namespace": fixture.namespace, "tailLines": lines, "previous": true});

    let short = session.ask("logs", of("web", 3)).await?;
    assert_has(
        &short,
        &[
            "test\nline 20000\n\\u{1b}[2J",
            "previous=true",
            "tailLines=4",
            "earlier lines",
        ],
    );
    let long = session.ask("logs", of("web", 60_000)).await?;
    assert!(long.len() <= 16_000);
    assert_has(&long, &["test\nline ", "line 20000\n", "cut to its last"]);
    assert_has(
        &session.ask("logs", of("unscheduled", 1)).await?,
        &["no such lines"],
    );
    session
        .refused("logs", of("absent", 1), "not found")
        .await?;
    fixture
        .admin
        .delete(&format!("/api/v1/nodes/{node}"))
        .await?;
    session.end().await
}
