//! `informerd changes` and `informerd diff` with a record.

use crate::support::{Shell, UNPRINTABLE, as_admin, owned_by, pod, without_times, write_contexts};
use anyhow::Result;
use informerd_tests::{
    InformerdBuilder, Process, Scratch, TcpFaultProxy, array, fixture::Fixture, free_port, samples,
    text, wait_for,
};
use jiff::Timestamp;
use serde_json::{Value, json};

fn recording(fixture: &Fixture<'_>, dir: &Scratch) -> Result<InformerdBuilder> {
    let admin = || as_admin(fixture.control_plane);
    let contexts = ["a", "b"].map(|name| (name, &*fixture.namespace, admin()));
    let builder = fixture.informerd().without_kubeconfig();
    let builder = builder.env("KUBECONFIG", write_contexts(dir, &contexts)?);
    let builder = builder.args(["--resource=cm,deploy,pods", "--allow-writes", "--record"]);
    Ok(builder.arg(dir.join("record")))
}

#[tokio::test]
async fn the_table_has_what_people_did() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let deployments = fixture.path("/apis/apps/v1", "deployments");
    let web = fixture
        .admin
        .create(&deployments, &samples::deployment("web"))
        .await?;
    let mut owned = owned_by(pod("web-0", "a", 0), &web);
    owned["metadata"]["ownerReferences"][0]["controller"] = true.into();
    fixture.fill(&fixture.core("pods"), [owned]).await?;
    let file = |middle: &str| json!({"data": {"file": format!("a\nb\n{middle}\nd\ne\n")}});
    let (map, web) = (
        fixture.config_maps(&["conf"]).await? + "/conf",
        deployments + "/web",
    );
    fixture.admin.patch(&map, &file("c")).await?;
    let informerd = recording(&fixture, &dir)?.start().await?;
    let (shell, proxy, start) = (Shell::of(&informerd)?, informerd.client(), Timestamp::now());
    let run = async |args: &str| {
        shell
            .run(&format!("{args} --since {start}"))
            .await?
            .plain()?
            .success()
    };

    let replicas = |count: u8| json!({"spec": {"replicas": count}});
    proxy
        .patch(&format!("{map}?fieldManager=editor"), &file(UNPRINTABLE))
        .await?;
    // Each query waits for the writes so far, which puts them in order.
    run("changes").await?;
    let middle = Timestamp::now();
    let (pod, status) = (
        fixture.core("pods/web-0"),
        json!({"status": {"phase": "Failed"}}),
    );
    for (path, patch) in [
        (format!("{web}?fieldManager=helm"), replicas(5)),
        (format!("{pod}/status"), status),
        (
            format!("{pod}?fieldManager=robot"),
            json!({"metadata": {"labels": {"a": "b"}}}),
        ),
        (format!("{web}?fieldManager=helm"), replicas(1)),
    ] {
        proxy.patch(&path, &patch).await?;
        run("changes").await?;
    }

    let table = run("changes").await?.said(
        0,
        "note: 2 changes of status or by controllers are folded; --all",
    )?;
    let expected = r"TIME                   EVENT      KIND         NAME   MANAGER   USER
TIME   MODIFIED   ConfigMap    conf   editor    admin
    data.file:
      @@ line 2
        b
      - c
      + \u{1b}[2J\u{1b}]0;x\u{7}\u{9b}31m\u{7f}\u{202e}\t
      + end
        d
TIME   MODIFIED   Deployment   web    helm      admin
    spec.replicas: 1 -> 5
TIME   MODIFIED   Deployment   web    helm      admin
    spec.replicas: 5 -> 1
";
    assert_eq!(without_times(&table.stdout), expected);
    let names = async |args: &str| {
        let printed = run(args).await?.stdout;
        let column = if args.starts_with("diff") { 2 } else { 3 };
        let rows = printed.lines().skip(1).filter(|it| !it.starts_with(' '));
        anyhow::Ok(
            Vec::from_iter(rows.filter_map(|it| it.split_whitespace().nth(column))).join(" "),
        )
    };
    for (args, expected) in [
        ("changes --all", "conf web web-0 web-0 web"),
        ("changes deploy/web", "web web-0 web"),
        ("changes deploy web --all", "web web-0 web-0 web"),
        ("changes cm,pods", "conf web-0"),
        ("changes --manager robot", "web-0"),
        (&format!("changes --until {middle}"), "conf"),
        (&format!("changes --watch --until {middle}"), "conf"),
        ("diff", "conf"),
        ("diff --all", "conf web-0"),
        ("diff deploy/web", "web-0"),
        (&format!("diff --all --until {middle}"), "conf"),
        ("diff --types deploy", ""),
    ] {
        assert_eq!(names(args).await?, expected, "{args}");
    }
    for (args, count) in [("changes -o json", 5), ("diff -o json", 2)] {
        assert_eq!(array(&run(args).await?.json()?["items"])?.len(), count);
    }
    assert!(run("diff -o wide").await?.stdout.contains("@@ line 1\n"));
    shell
        .run("diff --since 1h")
        .await?
        .refused("the nearest recorded time is")?;
    shell
        .run("changes deploy/web --types pods")
        .await?
        .said(2, "cannot be used with")?;
    Ok(())
}

/// Waits until a watch in JSON has these names for each cluster, and no others.
async fn has(watch: &Process, clusters: &[&str], expected: &[&str]) -> Result<Vec<Value>> {
    let compare = async || {
        let log = watch.log();
        let lines = Vec::<Value>::from_iter(log.lines().flat_map(serde_json::from_str));
        for cluster in clusters {
            let own = lines.iter().filter(|it| it["cluster"] == *cluster);
            let names = Vec::from_iter(own.flat_map(|it| text(&it["name"])));
            wait_for!(names == expected, "{log}");
        }
        Ok(lines)
    };
    watch.until("the changes", compare).await
}

#[tokio::test]
async fn a_watch_outlasts_a_broken_link_and_a_restart() -> Result<()> {
    let (fixture, dir, port) = (Fixture::new().await?, Scratch::new()?, free_port()?);
    let start = async || {
        let builder = recording(&fixture, &dir)?.arg("--contexts=*");
        builder.listen(format!("127.0.0.1:{port}")).start().await
    };
    let informerd = start().await?;
    let direct = Shell::of(&informerd)?;
    direct.run("search a --contexts *").await?.success()?;
    let link = TcpFaultProxy::start(port).await?;
    let shell = Shell::with("INFORMERD_SERVER", format!("127.0.0.1:{}", link.port()))?;
    let args = format!("changes cm --watch --since {}", Timestamp::now());
    let (watch, table) = (
        shell.spawn(&format!("{args} --contexts * -o json"))?,
        shell.spawn(&args)?,
    );
    let shown = async |text: &str| {
        let find = async || {
            wait_for!(table.log().contains(text), "{}", table.log());
            Ok(())
        };
        table.until(text, find).await
    };

    fixture.config_maps(&["one"]).await?;
    has(&watch, &["a", "b"], &["one"]).await?;
    shown(" one ").await?;
    link.unplug();
    fixture.config_maps(&["two"]).await?;
    shown("waiting: ").await?;
    link.mend();
    has(&watch, &["a", "b"], &["one", "two"]).await?;

    informerd.terminate().await?;
    fixture.config_maps(&["three"]).await?;
    let _informerd = start().await?;
    has(&watch, &["a", "b"], &["one", "two", "three"]).await?;
    fixture.config_maps(&["four"]).await?;
    let lines = has(&watch, &["a", "b"], &["one", "two", "three", "four"]).await?;
    let gaps = lines.iter().filter(|it| it["type"] == "GAP");
    assert_eq!(gaps.count(), 2, "{lines:#?}");
    shown(" four ").await?;
    assert_eq!(table.log().matches("ADDED").count(), 4);
    shown("warning: configmaps: a gap from").await
}
