//! `informerd get` in one cluster.

use crate::support::{Shell, UNPRINTABLE, pod, without_ages};
use anyhow::{Result, ensure};
use informerd_tests::{
    OrWait, TcpFaultProxy, User, eventually, fixture::Fixture, kubectl, samples, wait_for,
};
use serde_json::{Value, json};

async fn with_pods() -> Result<Fixture<'static>> {
    let fixture = Fixture::new().await?;
    let pods = [
        ("db-0", "b", 9),
        ("web-0", "a", 0),
        ("web-1", "b", 10),
        ("web-2", "b", 2),
    ];
    let mut pods = pods
        .map(|(name, node, restarts)| pod(name, node, restarts))
        .to_vec();
    pods.push(samples::pod("pending", json!({})));
    fixture.fill(&fixture.core("pods"), pods).await?;
    Ok(fixture)
}

#[tokio::test]
async fn prints_what_kubectl_prints() -> Result<()> {
    let fixture = with_pods().await?;
    let deployments = fixture.path("/apis/apps/v1", "deployments");
    fixture
        .fill(&deployments, [samples::deployment("web")])
        .await?;
    let columns = |spec: &mut Value| {
        spec["versions"][0]["additionalPrinterColumns"] = json!([
            {"name": "Color", "type": "string", "jsonPath": ".spec.color"},
            {"name": "Shiny", "type": "boolean", "jsonPath": ".spec.shiny"},
            {"name": "Size", "type": "integer", "jsonPath": ".spec.size", "priority": 1},
        ]);
    };
    let widgets = fixture.custom_widgets(columns).await?;
    let specs = [
        ("a", json!({"color": "grün", "size": 3})),
        ("b", json!({"shiny": true})),
    ];
    let objects = specs.map(|(name, spec)| widgets.object(name, json!({}), spec));
    fixture
        .fill(&widgets.within(&fixture.namespace), objects)
        .await?;
    let (namespace, widgets) = (&fixture.namespace, widgets.resource());
    // Deployments and namespaces are forwarded.
    let served = fixture.serve(&format!("pods,{widgets}"), &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let direct = fixture.control_plane.kubeconfig_file(User::Admin)?;

    let both = async |args: &str| {
        let args = format!("get -n {namespace} {args}");
        let ours = shell.run(&args).await?.success()?.stdout;
        anyhow::Ok((
            ours,
            kubectl(&direct, &Vec::from_iter(args.split(' '))).await?,
        ))
    };
    for args in [
        "pods",
        "po -o wide --show-labels",
        "Pod -l app=web --field-selector spec.nodeName=b --no-headers",
        &format!("pods -A --field-selector metadata.namespace={namespace}"),
        "pods -l app --sort-by {.status.containerStatuses[0].restartCount}",
        "pods -o custom-columns=Name:.metadata.name,NODE:.spec.nodeName",
        "pod/web-1",
        "deployments.v1.apps -o wide",
        "deploy -o name",
        &format!("ns {namespace}"),
        &widgets,
        &format!("{widgets} -o wide"),
    ] {
        // An age may gain a digit between the two commands, which widens its column.
        let compare = async || {
            let (ours, theirs) = both(args).await?;
            let is_same = !theirs.is_empty() && without_ages(&ours) == without_ages(&theirs);
            wait_for!(is_same, "ours:\n{ours}\nkubectl's:\n{theirs}");
            Ok(())
        };
        eventually(args, compare).await?;
    }
    for args in [
        "pods web-1 -o json",
        "pod/db-0 -o json --show-managed-fields",
    ] {
        let (ours, theirs) = both(args).await?;
        assert_eq!(ours, theirs);
    }
    let (ours, theirs) = both("pods -o json").await?;
    let items = |list: &str| anyhow::Ok(serde_json::from_str::<Value>(list)?["items"].take());
    assert_eq!(items(&ours)?, items(&theirs)?);
    Ok(())
}

#[tokio::test]
async fn filters_sorts_and_counts() -> Result<()> {
    let fixture = with_pods().await?;
    let served = fixture.serve("pods", &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let get = async |args: &str| {
        shell
            .run(&format!("get -n {} {args}", fixture.namespace))
            .await
    };

    let top = get("pods --sort-by -column:Restarts --limit 2")
        .await?
        .success()?;
    assert_eq!(top.words(1), ["NAME", "web-1", "db-0"]);
    let matches = get("pods --where column:Restarts>=2 --where metadata.name~WEB -o name");
    assert_eq!(
        matches.await?.success()?.words(1),
        ["pod/web-1", "pod/web-2"]
    );
    let counts = get("pods --count-by spec.nodeName").await?.success()?;
    assert_eq!(
        counts.stdout,
        "VALUE    COUNT\nb        3\na        1\n<none>   1\n"
    );
    let counts = get("pods --count-by column:Status --limit 1 -o json")
        .await?
        .success()?;
    assert_eq!(
        counts.json()?,
        json!({"counts": [{"value": "Running", "count": 4}]})
    );

    let none = get("pods --where spec.nodeName=c").await?;
    let empty = format!("No resources found in {} namespace.", fixture.namespace);
    assert_eq!(none.said(0, &empty)?.stdout, "");
    for flags in ["--where spec.node=a", "-o custom-columns=NODE:spec.node"] {
        get(&format!("pods {flags}"))
            .await?
            .said(0, "no object has a value at spec.node\n")?;
    }
    for (args, message) in [
        ("pdos", r#"did you mean "pods"?"#),
        ("all", "name its types"),
        ("pods absent", r#"pods "absent" not found"#),
        ("pods absent --where spec.nodeName=z", "or it doesn't match"),
        ("pods absent --count-by spec.nodeName", "not found"),
        ("pods --where column:Restart>0", "Restarts"),
        ("services --where spec.type=NodePort", "--resource"),
        ("secrets", "--allow-secrets"),
        ("pods --context absent", "has no context"),
    ] {
        get(args).await?.refused(message)?;
    }
    get("pods --where spec.nodeName==a")
        .await?
        .said(2, "is no operator")?;
    get("pods --watch --limit 1")
        .await?
        .said(2, "cannot be used with")?;
    for flags in ["", "-o json", "--count-by spec.nodeName", "--watch"] {
        let args = format!("get pods -n {} {flags}", fixture.namespace);
        assert_eq!(
            shell.run_into_closed_pipe(&args).await?.success()?.stderr,
            ""
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_objects_text_stays_text() -> Result<()> {
    let fixture = Fixture::new().await?;
    let event = json!({
        "metadata": {"name": "e"},
        "involvedObject": {"kind": "Pod", "name": "p", "namespace": fixture.namespace},
        "message": UNPRINTABLE,
    });
    fixture.fill(&fixture.core("events"), [event]).await?;
    let served = fixture.serve("events", &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let get = async |flags: &str| {
        let printed = shell
            .run(&format!("get events -n {} {flags}", fixture.namespace))
            .await?;
        printed.success()?.plain()
    };
    for flags in ["", "--count-by message", "-o custom-columns=TEXT:message"] {
        assert!(get(flags).await?.stdout.contains(r"\u{1b}[2J"), "{flags}");
    }
    let whole = get("-o custom-columns=ABOUT:involvedObject").await?.stdout;
    assert!(whole.contains(r#""namespace":"#), "{whole}");
    assert_eq!(
        get("-o json").await?.json()?["items"][0]["message"],
        UNPRINTABLE
    );
    let counts = get("--count-by message -o json").await?.json()?;
    assert_eq!(counts["counts"][0]["value"], UNPRINTABLE);
    Ok(())
}

#[tokio::test]
async fn waits_for_a_cache_and_says_so() -> Result<()> {
    let fixture = with_pods().await?;
    let link = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let builder = fixture.informerd().via(link.url()).arg("--on-demand");
    let informerd = builder.start().await?;
    let shell = Shell::of(&informerd)?;
    link.hold_reflector();
    let args = format!(
        "get pods -n {} --where column:Restarts>9 -o name",
        fixture.namespace
    );
    let get = shell.spawn(&format!("{args} --request-timeout 90s"))?;
    let waits = async || get.log().contains("waiting: ").then_some(()).or_wait();
    get.until("a word on progress", waits).await?;
    let impatient = shell.run(&format!("{args} --request-timeout 1s")).await?;
    impatient.refused("gave up after 1s")?;

    link.release_reflector();
    ensure!(get.exited().await?.success(), "{}", get.log());
    assert!(get.log().ends_with("\npod/web-1\n"), "{}", get.log());
    Ok(())
}

#[tokio::test]
async fn a_stale_answer_says_so() -> Result<()> {
    let fixture = with_pods().await?;
    let link = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let flags = ["--resource=pods", "--serve-stale=1h", "--max-staleness=1s"];
    let informerd = fixture
        .informerd()
        .via(link.url())
        .args(flags)
        .start()
        .await?;
    let shell = Shell::of(&informerd)?;
    let get = format!(
        "get pods -n {} -o name --where column:Restarts>9",
        fixture.namespace
    );
    shell.run(&get).await?.success()?;

    link.unplug();
    let stale = async || {
        shell
            .run(&get)
            .await?
            .said(0, "may be out of date")
            .or_wait()
    };
    assert_eq!(eventually("a warning", stale).await?.stdout, "pod/web-1\n");
    shell
        .run("search web -A")
        .await?
        .said(0, "pods: out of touch")?;
    Ok(())
}
