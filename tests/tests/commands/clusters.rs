//! Several contexts at once, in two real control planes.

use crate::{
    support::{Shell, as_admin, pod, write_contexts},
    watch::shows,
};
use anyhow::Result;
use informerd_tests::{
    ControlPlane, Informerd, Kubeconfig, Scratch, TcpFaultProxy, array, eventually,
    fixture::Fixture,
    kubectl,
    samples::{self, CRDS, Widgets},
};
use serde_json::{Value, json};
use std::path::PathBuf;
use tokio::sync::OnceCell;

/// A name as EKS gives it.
const ARN: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/eu";

/// The contexts `prod` and [`ARN`], each with a namespace of its own.
struct Clusters {
    prod: Fixture<'static>,
    eu: Fixture<'static>,
    /// The way to `eu`.
    link: TcpFaultProxy,
    dir: Scratch,
}

impl Clusters {
    /// Node `c` has the most pods of all, and in neither cluster alone.
    async fn new() -> Result<Self> {
        static SECOND: OnceCell<ControlPlane> = OnceCell::const_new();
        let second = SECOND.get_or_try_init(|| ControlPlane::builder().start());
        let (prod, eu) = (Fixture::new().await?, Fixture::on(second.await?).await?);
        for (fixture, prefix, pods) in [
            (
                &prod,
                "web",
                [("a", 100), ("a", 9), ("a", 7), ("c", 0), ("c", 1)],
            ),
            (
                &eu,
                "db",
                [("b", 20), ("b", 9), ("b", 3), ("c", 2), ("c", 4)],
            ),
        ] {
            let pods = pods.into_iter().enumerate();
            let pods = pods
                .map(|(index, (node, restarts))| pod(&format!("{prefix}-{index}"), node, restarts));
            fixture.fill(&fixture.core("pods"), pods).await?;
        }
        Ok(Self {
            link: TcpFaultProxy::start(eu.control_plane.port()).await?,
            dir: Scratch::new()?,
            prod,
            eu,
        })
    }

    /// The user's own kubeconfig.
    fn kubeconfig(&self) -> Result<PathBuf> {
        let eu = Kubeconfig {
            server: self.link.url(),
            ..as_admin(self.eu.control_plane)
        };
        let prod = (
            "prod",
            &*self.prod.namespace,
            as_admin(self.prod.control_plane),
        );
        write_contexts(&self.dir, &[prod, (ARN, &self.eu.namespace, eu)])
    }

    async fn serve(&self, flags: &[&str]) -> Result<Informerd> {
        let builder = self.prod.informerd().without_kubeconfig();
        let builder = builder.env("KUBECONFIG", self.kubeconfig()?).args(flags);
        builder
            .arg("--write-kubeconfig")
            .arg(self.dir.join("written"))
            .start()
            .await
    }
}

/// The lines, with `eu` for its long name.
fn short(lines: Vec<String>) -> Vec<String> {
    lines.iter().map(|line| line.replace(ARN, "eu")).collect()
}

/// The cluster and one more field of each item.
fn fields(answer: &Value, pointer: &str) -> Result<Value> {
    let items = array(&answer["items"])?.iter();
    Ok(items
        .map(|it| json!([it["cluster"], it.pointer(pointer)]))
        .collect())
}

#[tokio::test]
async fn lists_and_counts_are_merged() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.serve(&["--contexts=*"]).await?;
    let by_kubeconfig = Shell::with("KUBECONFIG", clusters.dir.join("written"))?;
    for shell in [
        Shell::of(&informerd)?,
        by_kubeconfig.and("INFORMERD_SERVER", informerd.url()),
    ] {
        let get = async |args: &str| {
            shell
                .run(&format!("get pods --contexts * {args}"))
                .await?
                .success()
        };
        for path in [
            "column:Restarts",
            "status.containerStatuses[*].restartCount",
        ] {
            let top = format!("--sort-by -{path} --limit 4");
            let expected = [
                "CLUSTER NAME",
                "prod web-0",
                "eu db-0",
                "prod web-1",
                "eu db-1",
            ];
            assert_eq!(short(get(&top).await?.words(2)), expected);
            let bottom = get(&format!("--sort-by {path} --limit 3 -o json"))
                .await?
                .json()?;
            let expected = json!([["prod", "web-3"], ["prod", "web-4"], [ARN, "db-3"]]);
            assert_eq!(fields(&bottom, "/metadata/name")?, expected);
        }
        let counts = get("--count-by spec.nodeName").await?;
        let expected = [
            "VALUE COUNT CLUSTERS",
            "c 4 eu=2,prod=2",
            "a 3 prod=3",
            "b 3 eu=3",
        ];
        assert_eq!(short(counts.words(3)), expected);
        let top = get("--count-by spec.nodeName --limit 1 -o json --contexts prod").await?;
        let expected = json!({"value": "c", "count": 4, "clusters": {"prod": 2, ARN: 2}});
        assert_eq!(top.json()?, json!({"counts": [expected]}));

        let by_age = get("--sort-by column:Age -o json").await?.json()?;
        let times = array(&by_age["items"])?
            .iter()
            .map(|it| it["metadata"]["creationTimestamp"].as_str());
        assert!(times.len() == 10 && times.rev().is_sorted(), "{by_age}");
        assert_eq!(
            short(get("db-2").await?.words(2)),
            ["CLUSTER NAME", "eu db-2"]
        );
        shell
            .run("get pods --contexts prod,prud")
            .await?
            .refused(r#"did you mean "prod"?"#)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_type_may_differ_between_clusters() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (widgets, only_in_prod) = (Fixture::new_widgets(), clusters.prod.widgets().await?);
    let color = json!({"name": "Color", "type": "string", "jsonPath": ".spec.color"});
    let size = json!({"name": "Size", "type": "integer", "jsonPath": ".spec.size"});
    for (fixture, columns, name, value) in [
        (&clusters.prod, json!([size]), "large", 10),
        (&clusters.eu, json!([color, size]), "small", 9),
    ] {
        let mut definition = widgets.definition("Namespaced");
        definition["spec"]["versions"][0]["additionalPrinterColumns"] = columns;
        fixture.admin.create(CRDS, &definition).await?;
        let object = widgets.object(name, json!({}), json!({"size": value, "color": "red"}));
        let path = widgets.within(&fixture.namespace);
        eventually("the new type", || fixture.admin.create(&path, &object)).await?;
    }
    let informerd = clusters.serve(&["--contexts=*"]).await?;
    let shell = Shell::of(&informerd)?;
    let get = async |widgets: &Widgets| {
        shell
            .run(&format!(
                "get {} --contexts * --sort-by column:Size",
                widgets.resource()
            ))
            .await
    };
    let expected = [
        "CLUSTER NAME SIZE COLOR",
        "eu small 9 red",
        "prod large 10 <unknown>",
    ];
    assert_eq!(short(get(&widgets).await?.success()?.words(4)), expected);
    let unserved = format!("no answer from {ARN}: the cluster doesn't serve");
    get(only_in_prod).await?.said(1, &unserved)?;
    Ok(())
}

#[tokio::test]
async fn each_command_names_a_cluster_that_hangs() -> Result<()> {
    let clusters = Clusters::new().await?;
    clusters.link.pause();
    let informerd = clusters.serve(&["--contexts=*", "--resource=pods"]).await?;
    let shell = Shell::of(&informerd)?;
    shell.run("get pods").await?.success()?;
    let ask = async |args: &str| {
        let args = format!("{args} --contexts * --request-timeout 8s");
        shell
            .run(&args)
            .await?
            .said(1, &format!("error: no answer from {ARN}: "))
    };
    let (table, list, counts, search, tree, changes, problems, inspect) = tokio::try_join!(
        ask("get pods --sort-by -column:Restarts --limit 1"),
        ask("get pods web-0 -o json"),
        ask("get pods --count-by spec.nodeName -o json"),
        ask("search web-0 --types pods -o json"),
        ask("tree pod/web-0"),
        ask("changes -o json"),
        ask("problems"),
        ask("inspect pod/web-0"),
    )?;
    assert!(!problems.stderr.contains("No problems"), "{problems:#?}");
    assert_eq!(inspect.words(2)[0], "prod: Pod/web-0");
    assert_eq!(table.words(2), ["CLUSTER NAME", "prod web-0"]);
    table.said(1, &format!("waiting: {ARN}"))?;
    assert_eq!(tree.words(2), ["CLUSTER NAME", "prod Pod/web-0"]);
    assert_eq!(counts.json()?["counts"][0]["count"], 3);
    assert_eq!(
        fields(&search.json()?, "/name")?,
        json!([["prod", "web-0"]])
    );
    assert_eq!(search.json()?["complete"], false);
    for printed in [list, counts, search, changes] {
        assert_eq!(printed.json()?["unanswered"][0]["cluster"], ARN);
    }
    Ok(())
}

#[tokio::test]
async fn events_changes_and_statuses_name_their_cluster() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters
        .serve(&["--contexts=*", "--resource=configmaps"])
        .await?;
    let shell = Shell::of(&informerd)?;
    let run = async |args: &str| {
        shell
            .run(&format!("{args} --contexts prod,{ARN}"))
            .await?
            .success()
    };
    run("search anything").await?;
    let watch = shell.spawn("get cm --watch --contexts *")?;

    let mut events = vec!["EVENT CLUSTER NAME".to_owned()];
    let (prod, eu) = ((&clusters.prod, "prod"), (&clusters.eu, ARN));
    for ((fixture, cluster), name) in [(eu, "a"), (prod, "b"), (eu, "c")] {
        let object = samples::config_map(name, json!({}));
        fixture
            .admin
            .create(&fixture.core("configmaps"), &object)
            .await?;
        events.push(format!("ADDED {cluster} {name}"));
        shows(&watch, &Vec::from_iter(events.iter().map(String::as_str))).await?;
    }
    let latest = run("changes --limit 2 -o json").await?.json()?;
    assert_eq!(
        fields(&latest, "/name")?,
        json!([[ARN, "c"], ["prod", "b"]])
    );
    assert_eq!(latest["truncated"], true);

    let statuses = run("status -o json").await?.json()?;
    assert_eq!(
        fields(&statuses, "/ready")?,
        json!([["prod", true], [ARN, true]])
    );
    assert!(
        run("status")
            .await?
            .stdout
            .contains(&format!("==> {ARN} <=="))
    );
    assert_eq!(
        short(run("verify").await?.words(3)),
        ["prod configmaps same", "eu configmaps same"]
    );
    Ok(())
}

#[tokio::test]
async fn kubectls_context_and_namespace_are_followed() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.serve(&["--contexts=*"]).await?;
    let first = "get pods --limit 1 -o name";
    let (written, own) = (clusters.dir.join("written"), clusters.kubeconfig()?);
    for file in [&written, &own] {
        let shell = Shell::of(&informerd)?.and("KUBECONFIG", file);
        assert_eq!(shell.run(first).await?.success()?.stdout, "pod/web-0\n");
        kubectl(file, &["config", "use-context", ARN]).await?;
        assert_eq!(shell.run(first).await?.success()?.stdout, "pod/db-0\n");
        for flag in ["--context prod", &format!("--server {}", informerd.url())] {
            assert_eq!(
                shell.run(&format!("{first} {flag}")).await?.stdout,
                "pod/web-0\n"
            );
        }
        kubectl(
            file,
            &["config", "set-context", "--current", "--namespace=other"],
        )
        .await?;
        shell
            .run(first)
            .await?
            .said(0, "No resources found in other namespace")?;
    }
    // The written kubeconfig is enough to find the instance.
    let by_kubeconfig = Shell::with("KUBECONFIG", &written)?.run(first).await?;
    by_kubeconfig.said(0, "No resources found in other namespace")?;

    let only_prod = clusters.serve(&[]).await?;
    let printed = Shell::of(&only_prod)?
        .and("KUBECONFIG", &own)
        .run(first)
        .await?;
    let printed = printed.said(0, "doesn't serve kubectl's context")?;
    assert_eq!(printed.stdout, "pod/web-0\n");
    Ok(())
}

#[tokio::test]
async fn an_age_that_is_not_since_creation_is_merged_by_its_own_time() -> Result<()> {
    let (clusters, widgets) = (Clusters::new().await?, Fixture::new_widgets());
    let mut definition = widgets.definition("Namespaced");
    definition["spec"]["versions"][0]["additionalPrinterColumns"] =
        json!([{"name": "Age", "type": "date", "jsonPath": ".spec.started"}]);
    // The widget that is created last has started first.
    for (fixture, name, year) in [(&clusters.prod, "young", 2020), (&clusters.eu, "old", 2010)] {
        fixture.admin.create(CRDS, &definition).await?;
        let started = json!({"started": format!("{year}-01-01T00:00:00Z")});
        let (path, widget) = (
            widgets.within(&fixture.namespace),
            widgets.object(name, json!({}), started),
        );
        eventually("the CRD", || fixture.admin.create(&path, &widget)).await?;
    }
    let informerd = clusters.serve(&["--contexts", "*"]).await?;
    let shell = Shell::of(&informerd)?;
    for (sign, first) in [
        ("", json!([["prod", "young"]])),
        ("-", json!([[ARN, "old"]])),
    ] {
        let get = format!(
            "get {} --contexts * --sort-by {sign}column:Age --limit 1 -o json",
            widgets.resource()
        );
        let answer = shell.run(&get).await?.success()?.json()?;
        assert_eq!(fields(&answer, "/metadata/name")?, first);
    }
    Ok(())
}
