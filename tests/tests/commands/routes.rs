//! `informerd search`, `tree` and `changes` in one cluster.

use crate::support::{Shell, UNPRINTABLE, owned_by, pod, without_times, words};
use anyhow::Result;
use informerd_tests::{fixture::Fixture, samples};
use serde_json::json;

/// The Deployment `web`, with two ReplicaSets and their pods.
async fn with_deployment() -> Result<Fixture<'static>> {
    let fixture = Fixture::new().await?;
    let apps = |resource| fixture.path("/apis/apps/v1", resource);
    let web = fixture
        .admin
        .create(&apps("deployments"), &samples::deployment("web"))
        .await?;
    for (name, pods) in [
        ("web-a", &["web-a-0", "web-a-1"][..]),
        ("web-b", &["web-b-0"]),
    ] {
        let set = owned_by(samples::deployment(name), &web);
        let set = fixture.admin.create(&apps("replicasets"), &set).await?;
        let pods = pods.iter().map(|name| owned_by(pod(name, "a", 0), &set));
        fixture.fill(&fixture.core("pods"), pods).await?;
    }
    Ok(fixture)
}

#[tokio::test]
async fn search_says_what_matched_and_what_it_left_out() -> Result<()> {
    let fixture = with_deployment().await?;
    let served = fixture.serve("pods,replicasets", &[]).await?;
    let (shell, namespace) = (Shell::of(&served.informerd)?, &fixture.namespace);
    let search = async |args: &str| shell.run(&format!("search -n {namespace} {args}")).await;

    let found = search("web-b")
        .await?
        .said(0, "This covers pods, replicasets.apps")?;
    let expected = "\
KIND         NAME      MATCHES
Pod          web-b-0   name
ReplicaSet   web-b     name, label app=web-b
";
    assert_eq!(found.stdout, expected);
    assert_eq!(search("web-b --types po").await?.success()?.stderr, "");
    let partial = search("web --types po,deploy")
        .await?
        .said(1, "warning: deployments.apps: not covered")?;
    assert!(partial.stdout.contains("web-a-0"), "{partial:#?}");
    let cut = search("web --limit 2").await?.said(0, "raise --limit")?;
    assert_eq!(cut.stdout.lines().count(), 3);
    assert_eq!(
        search("absent")
            .await?
            .said(0, "No resources found")?
            .stdout,
        ""
    );
    search("web --types pdos").await?.refused("did you mean")?;

    let url = format!("/informerd/search?q=web&namespace={namespace}");
    assert_eq!(
        search("web -o json").await?.json()?,
        served.proxy.read(&url).await?
    );
    Ok(())
}

#[tokio::test]
async fn a_cache_of_one_namespace_is_not_taken_for_the_cluster() -> Result<()> {
    let fixture = with_deployment().await?;
    let served = fixture
        .serve("pods", &["--namespace", &fixture.namespace])
        .await?;
    let found = Shell::of(&served.informerd)?.run("search web-b -A").await?;
    let found = found.said(
        1,
        &format!("pods: covered only in the namespace {}", fixture.namespace),
    )?;
    assert_eq!(found.words(1), ["NAMESPACE", &fixture.namespace]);
    Ok(())
}

#[tokio::test]
async fn tree_draws_what_an_object_owns() -> Result<()> {
    let fixture = with_deployment().await?;
    let informerd = fixture
        .informerd()
        .arg("--resource=deploy,rs,pods")
        .start()
        .await?;
    let (shell, namespace) = (Shell::of(&informerd)?, &fixture.namespace);
    let tree = async |args: &str| shell.run(&format!("tree -n {namespace} {args}")).await;

    let expected = "\
NAME                  STATUS
Deployment/web        Scaling, 0/1 ready
├─ ReplicaSet/web-a   Scaling, 0/1 ready
│  ├─ Pod/web-a-0     Running
│  └─ Pod/web-a-1     Running
└─ ReplicaSet/web-b   Scaling, 0/1 ready
   └─ Pod/web-b-0     Running
";
    assert_eq!(tree("deploy web").await?.success()?.stdout, expected);
    let url = format!("/informerd/tree?type=rs&name=web-a&namespace={namespace}");
    assert_eq!(
        tree("rs/web-a -o json").await?.json()?,
        informerd.client().read(&url).await?
    );
    let anywhere = tree("rs/web-b -A").await?.success()?.words(3);
    assert!(
        anywhere.contains(&format!("{namespace} └─ Pod/web-b-0")),
        "{anywhere:?}"
    );
    tree("deploy/absent")
        .await?
        .refused(r#"No deploy "absent" found"#)?;
    tree("deploy").await?.refused("name the owner")?;
    Ok(())
}

#[tokio::test]
async fn a_tree_names_other_namespaces_and_fails_without_the_types_that_it_needs() -> Result<()> {
    let (fixture, far) = (with_deployment().await?, Fixture::new().await?);
    let (near, owner) = (
        &fixture.namespace,
        format!("/api/v1/namespaces/{}", fixture.namespace),
    );
    let owner = fixture.admin.read(&owner).await?;
    for (fixture, name) in [(&fixture, "near"), (&far, "far")] {
        let map = owned_by(samples::config_map(name, json!({})), &owner);
        fixture.fill(&fixture.core("configmaps"), [map]).await?;
    }
    let served = fixture
        .serve("configmaps,namespaces,deployments", &[])
        .await?;
    let shell = Shell::of(&served.informerd)?;

    let tree = shell.run(&format!("tree ns/{near}")).await?.success()?;
    for line in [
        format!("/near in {near}\n"),
        format!("/far in {}\n", far.namespace),
    ] {
        assert!(tree.stdout.contains(&line), "{tree:#?}");
    }
    let tree = shell.run(&format!("tree deploy/web -n {near}")).await?;
    let tree = tree.said(1, "pods, replicasets.apps: not covered")?;
    assert_eq!(tree.words(1), ["NAME", "Deployment/web"]);
    Ok(())
}

#[tokio::test]
async fn changes_are_a_log_that_says_how_far_back_it_reaches() -> Result<()> {
    let fixture = Fixture::new().await?;
    let maps = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let shell = Shell::of(&served.informerd)?;
    let changes = async |args: &str| {
        let args = format!("changes -n {} --types cm {args}", fixture.namespace);
        shell.run(&args).await?.plain()
    };
    changes("").await?.said(0, "No changes found")?;

    let long = "x".repeat(100);
    let patch = json!({"data": {"long": long, "name": UNPRINTABLE}});
    served
        .proxy
        .patch(&format!("{maps}/a?fieldManager=editor"), &patch)
        .await?;
    served.proxy.delete(&format!("{maps}/a")).await?;

    let log = changes("--since 1h")
        .await?
        .said(1, "warning: configmaps: changes are known only since")?;
    let expected = [
        "TIME EVENT KIND NAME MANAGER",
        "TIME MODIFIED ConfigMap a editor",
        &format!("data.long: <none> -> \"{}...", &long[..59]),
        "data.name:",
    ];
    let lines = words(&without_times(&log.stdout), 5);
    assert_eq!(lines[..4], expected);
    assert_eq!(lines[lines.len() - 1], "TIME DELETED ConfigMap a <unknown>");
    assert!(!log.stdout.contains(&long) && log.stdout.contains("xxx..."));
    assert!(changes("-o wide").await?.stdout.contains(&long));

    let all = changes("-o json").await?.json()?;
    let modified = &all["items"][1];
    assert_eq!(modified["diff"][1]["new"], UNPRINTABLE);
    let since = format!("--since {}", informerd_tests::text(&modified["time"])?);
    let later = changes(&since).await?.success()?;
    assert_eq!(
        [&later.stdout, &later.stderr].map(|it| it.lines().count()),
        [2, 1]
    );
    assert!(
        later
            .stderr
            .starts_with("note: a deleted object is in -o json")
    );
    let latest = changes("--limit 1")
        .await?
        .said(0, "there are earlier changes")?;
    assert_eq!(latest.stdout, later.stdout);
    assert_eq!(changes("--name other").await?.stdout, "");
    shell
        .run("changes --since yesterday")
        .await?
        .said(2, "expected a duration")?;
    Ok(())
}

#[tokio::test]
async fn an_instance_without_caches_suggests_types_and_not_namespaces() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture.informerd().arg("--on-demand").start().await?;
    for command in ["search web", "changes"] {
        let ran = Shell::of(&informerd)?.run(command).await?;
        let ran = ran.said(1, "--types")?;
        assert!(!ran.stderr.contains("-A"), "{ran:#?}");
    }
    Ok(())
}
