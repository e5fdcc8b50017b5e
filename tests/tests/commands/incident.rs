//! An incident of eleven writes, and what can be learnt of it the morning after.

use crate::support::{Printed, Shell, as_admin, write_contexts};
use anyhow::{Context, Result};
use informerd_tests::{
    Client, ControlPlane, Informerd, Process, Scratch, User, array, eventually, kubectl, samples,
    text, tool, wait_for,
};
use jiff::Timestamp;
use serde_json::json;
use std::process::Command;

const SHOP: &str = "/api/v1/namespaces/shop";
const SCREEN: (usize, usize) = (160, 50);

/// Each write, and what the screen must have of it.
const WRITES: [(&str, &str); 11] = [
    (
        "set image deploy/checkout main=example.test/main:2",
        r#""example.test/main:1" -> "example.test/main:2""#,
    ),
    (
        "set resources deploy/checkout --limits memory=64Mi",
        r#"limits.memory: <none> -> "64Mi""#,
    ),
    (
        r#"patch deploy/checkout -p {"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":5}}}}"#,
        r#"maxUnavailable: "25%" -> 5"#,
    ),
    (
        r#"patch cm/checkout-config -p {"data":{"file":"FILE"}}"#,
        "- setting_30: 30\n      + setting_30: 0\n",
    ),
    (
        r#"patch cm/flags -p {"data":{"name":"off"}}"#,
        r#"data.name: "flags" -> "off""#,
    ),
    (
        r#"patch secret/db -p {"stringData":{"password":"swordfish"}}"#,
        "data.password: <hidden> -> <hidden>",
    ),
    (
        r#"patch svc/checkout --type merge -p {"spec":{"ports":[{"port":81,"targetPort":80}]}}"#,
        "port: 80 -> 81",
    ),
    ("delete cm/legacy", "DELETED    ConfigMap    legacy"),
    ("scale deploy/till --replicas 1", "spec.replicas: 2 -> 1"),
    (
        r#"patch node/n1 --subresource status -p {"status":{"conditions":[{"type":"Ready","status":"False"}]}}"#,
        r#"status: "True" -> "False""#,
    ),
    ("cordon n1", "spec.unschedulable: <none> -> true"),
];
const SECRET: usize = 5;

fn settings() -> String {
    String::from_iter((0..60).map(|it| format!("setting_{it}: {it}\n")))
}

#[tokio::test]
async fn the_morning_after_one_screen_has_its_writes() -> Result<()> {
    let (mut control_plane, dir) = (ControlPlane::builder().start().await?, Scratch::new()?);
    let admin = control_plane.admin();
    populate(&admin).await?;
    let controllers = start_controllers(&control_plane)?;
    eventually("the pods", || pods_with(&admin, "main:1")).await?;
    eventually("the other pods", || async {
        let till = admin
            .read("/apis/apps/v1/namespaces/shop/deployments/till")
            .await?;
        wait_for!(till["status"]["replicas"] == 2, "{till}");
        Ok(())
    })
    .await?;

    let (own, written) = (
        write_contexts(&dir, &[("prod", "shop", as_admin(&control_plane))])?,
        dir.join("written"),
    );
    let start = async |control_plane: &ControlPlane| {
        let builder = Informerd::builder(control_plane)
            .without_kubeconfig()
            .env("KUBECONFIG", &own);
        let builder = builder.args([
            "--preset=core",
            "--resource=configmaps,events,secrets",
            "--allow-writes",
        ]);
        let builder = builder.arg("--write-kubeconfig").arg(&written);
        builder
            .arg("--record")
            .arg(dir.join("record"))
            .start()
            .await
    };
    let informerd = start(&control_plane).await?;
    let evening = Timestamp::now();
    let file = settings().replace("_30: 30", "_30: 0").replace('\n', r"\n");
    for (write, _) in WRITES {
        let args = Vec::from_iter(write.split(' ').map(|it| it.replace("FILE", &file)));
        kubectl(&written, &Vec::from_iter(args.iter().map(String::as_str))).await?;
    }
    crash_loop(&admin).await?;
    let night = Shell::of(&informerd)?.run("changes -A").await?.success()?;
    assert!(night.stdout.contains(WRITES[SECRET].1), "{night:#?}");

    drop(controllers);
    assert!(informerd.terminate().await?.success());
    let informerd = start(&control_plane).await?;
    control_plane.restart_apiserver().await?;

    let shell = Shell::of(&informerd)?.with_tools()?;
    let morning = shell.run("changes -A").await?.said(0, "a gap from")?;
    let screen = [&*morning.stdout, &morning.stderr].concat();
    println!("{screen}");
    for (index, (write, shown)) in WRITES.iter().enumerate() {
        assert_eq!(screen.contains(shown), index != SECRET, "{write}");
    }
    let width = screen.lines().map(str::len).max().unwrap_or_default();
    assert!(width <= SCREEN.0 && screen.lines().count() <= SCREEN.1);
    assert!(!screen.contains("Progressing"));
    let all = shell
        .run("changes -A --all --limit 10000")
        .await?
        .success()?;
    assert!(all.stdout.lines().count() > 10 * SCREEN.1);

    // The note below the table says to ask for the time of the deletion's row.
    let row = screen
        .lines()
        .find(|it| it.contains("DELETED"))
        .context("no deletion")?;
    let time = row.split_whitespace().nth(1).context("no time")?;
    let time = time.parse::<Timestamp>()?.max(evening);
    let get = format!("get ConfigMap/legacy -o yaml --at {time}");
    let legacy = shell.run(&get).await?.success()?;
    assert!(
        legacy.stdout.contains("data:\n  name: legacy\n"),
        "{legacy:#?}"
    );
    let mut describe = shell.command("informerd");
    describe.args(format!("at {evening} -- kubectl describe deploy/checkout").split(' '));
    let described = Printed::by(describe).await?.success()?;
    assert!(
        described.stdout.contains("main:1") && !described.stdout.contains("main:2"),
        "{described:#?}"
    );
    let diff = shell
        .run(&format!("diff --since {evening} deploy/checkout"))
        .await?;
    assert!(diff.success()?.stdout.contains(WRITES[0].1));
    Ok(())
}

async fn populate(admin: &Client) -> Result<()> {
    samples::named_namespace(admin, "shop").await?;
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    admin
        .create(
            "/api/v1/nodes",
            &json!({"metadata": {"name": "n1", "labels": {"zone": "a"}}, "status": ready}),
        )
        .await?;
    for (name, replicas) in [("checkout", 5), ("till", 2)] {
        let mut deployment = samples::deployment(name);
        deployment["spec"]["replicas"] = replicas.into();
        admin
            .create("/apis/apps/v1/namespaces/shop/deployments", &deployment)
            .await?;
    }
    let service = json!({"selector": {"app": "checkout"}, "ports": [{"port": 80}]});
    for (resource, object) in [
        (
            "configmaps",
            json!({"metadata": {"name": "checkout-config"}, "data": {"file": settings()}}),
        ),
        ("configmaps", samples::config_map("flags", json!({}))),
        ("configmaps", samples::config_map("legacy", json!({}))),
        (
            "secrets",
            json!({"metadata": {"name": "db"}, "stringData": {"password": "old"}}),
        ),
        (
            "services",
            json!({"metadata": {"name": "checkout"}, "spec": service}),
        ),
    ] {
        admin.create(&format!("{SHOP}/{resource}"), &object).await?;
    }
    Ok(())
}

fn start_controllers(control_plane: &ControlPlane) -> Result<Process> {
    let (mut command, dir) = (
        Command::new(tool("kube-controller-manager")?),
        control_plane.scratch(),
    );
    command
        .arg("--kubeconfig")
        .arg(control_plane.kubeconfig_file(User::Admin)?);
    command
        .arg("--flex-volume-plugin-dir")
        .arg(dir.join("plugins"));
    command.args([
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
    ]);
    command.arg("--controllers=deployment,replicaset,endpointslice");
    Process::spawn(&mut command, dir.join("controllers"))
}

/// The names of the five pods of a finished rollout.
async fn pods_with(admin: &Client, spec: &str) -> Result<Vec<String>> {
    let pods = admin
        .read(&format!("{SHOP}/pods?labelSelector=app=checkout"))
        .await?;
    let pods = array(&pods["items"])?;
    let is_done = pods.len() == 5 && pods.iter().all(|it| it["spec"].to_string().contains(spec));
    wait_for!(is_done, "{} pods", pods.len());
    pods.iter()
        .map(|it| Ok(text(&it["metadata"]["name"])?.to_owned()))
        .collect()
}

/// Plays the kubelet.
async fn crash_loop(admin: &Client) -> Result<()> {
    let pods = eventually("the rollout", || pods_with(admin, "64Mi")).await?;
    for (restarts, pod) in (0..150).zip(pods.iter().cycle()) {
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let container =
            json!({"name": "main", "ready": false, "restartCount": restarts, "state": state});
        let status = json!({"status": {"containerStatuses": [container]}});
        admin
            .patch(&format!("{SHOP}/pods/{pod}/status"), &status)
            .await?;
        let about = json!({"kind": "Pod", "namespace": "shop", "name": pod});
        let event = json!({"metadata": {"generateName": pod}, "involvedObject": about, "reason": "BackOff"});
        admin.create(&format!("{SHOP}/events"), &event).await?;
    }
    Ok(())
}
