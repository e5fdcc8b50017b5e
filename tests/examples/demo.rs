//! A local control plane with sample objects, and informerd in front of it. Run `scripts/demo`.

use anyhow::Result;
use futures_util::future::try_join_all;
use informerd_tests::{Client, ControlPlane, Informerd, Scratch, User, families, samples, tool};
use jiff::Timestamp;
use serde_json::json;
use std::{env, time::Duration};
use tokio::signal::ctrl_c;

const NAMESPACE: &str = "/api/v1/namespaces/default";
const QUERY: &str = "get pods --sort-by -column:Restarts --limit 3";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Dropping `run` stops the programs and removes their files.
    tokio::select! {
        biased;
        interrupted = ctrl_c() => Ok(interrupted?),
        outcome = run() => outcome,
    }
}

async fn run() -> Result<()> {
    eprintln!("Starting etcd and kube-apiserver");
    let control_plane = ControlPlane::builder().start().await?;
    let admin = control_plane.admin();
    populate(&admin).await?;

    eprintln!("Starting informerd");
    let dir = Scratch::new()?;
    let kubeconfig = dir.join("kubeconfig");
    let flags: Vec<_> = env::args().skip(1).collect();
    let mut builder = Informerd::builder(&control_plane)
        .args([
            "--preset",
            "all",
            "--resource",
            "configmaps,events,hpa,rc",
            "--record",
        ])
        .arg(dir.join("record"))
        .args(["--on-demand", "--allow-writes", "--write-kubeconfig"])
        .arg(&kubeconfig)
        .args(&flags);
    if flags.iter().any(|flag| flag.starts_with("--listen")) {
        builder = builder.without_listen();
    }
    let mut informerd = builder.start().await?;
    // The log would be printed at the end, below what to try.
    informerd.prints_log = false;

    let url = informerd.url();
    let query = Informerd::builder(&control_plane).without_kubeconfig();
    let query = query
        .env("KUBECONFIG", &kubeconfig)
        .env("INFORMERD_SERVER", url);
    let most_restarted = query.run(&Vec::from_iter(QUERY.split(' '))).await?.output;
    let programs = [Informerd::binary()?, tool("kubectl")?];
    let path = env::join_paths(programs.iter().filter_map(|program| program.parent()))?;
    // Rounded up, since the record may have begun within the last second.
    let start = Timestamp::from_second(Timestamp::now().as_second() + 1)?;
    println!(
        "
informerd is serving at {url}, until Ctrl-C stops and removes everything.
It answers what the apiserver can't, such as which pods restart the most:

$ informerd {QUERY}
{most_restarted}
In another terminal, try:

  export KUBECONFIG={kubeconfig} PATH={path}:$PATH
  kubectl get pods --watch                # web-0 changes every few seconds
  kubectl scale deployment web --replicas 5 && kubectl get deployments
  curl -i {url}{NAMESPACE}/pods/web-0     # Cache-Status: informerd; hit

  # One object of each family, by its indexes and cut down to a field
  kubectl get customnoderesources,federatedconfigmaps,resourceclaims,resourcereservations,nodepools
  kubectl get resourcereservations --field-selector index.node=node-1
  curl '{url}/apis/apps.openyurt.io/v1alpha1/nodepools?keepFields=status.nodes'

  # The apiserver's audit log shows that such reads never reach it
  grep -c 'pods.*\"userAgent\":\"\\(curl\\|kubectl\\)' {audit}
  kubectl --kubeconfig {direct} get pods     # this one does

  informerd get pods --count-by spec.nodeName
  informerd search db
  informerd status

  # Every change is recorded, and any moment can be read
  kubectl set image deployment/web main=web:2 && kubectl delete configmap web
  informerd changes                       # --all adds web-0's status
  informerd diff --since {start}
  informerd at {start} -- kubectl get configmap web -o yaml",
        kubeconfig = kubeconfig.display(),
        path = path.display(),
        audit = control_plane.audit().path().display(),
        direct = control_plane.kubeconfig_file(User::Admin)?.display(),
    );

    let mut ticks = tokio::time::interval(Duration::from_secs(5));
    let mut ready = false;
    loop {
        ticks.tick().await;
        ready = !ready;
        // Whoever is trying things out may have deleted it.
        set_status(&admin, "web-0", ready, 0).await.ok();
    }
}

/// There are no controllers or kubelets, so this writes what they would.
async fn populate(admin: &Client) -> Result<()> {
    let kinds = [
        "CustomNodeResource",
        "FederatedConfigMap",
        "ResourceClaim",
        "ResourceReservation",
        "NodePool",
    ];
    try_join_all(kinds.map(async |name| {
        let kind = families::kind(name)?;
        kind.install(admin).await?;
        kind.create(admin, "default", "sample").await
    }))
    .await?;

    let nodes = ["node-0", "node-1"];
    for name in nodes {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"metadata": {"name": name}, "status": status});
        admin.create("/api/v1/nodes", &node).await?;
    }

    for (app, replicas) in [("web", 3), ("db", 2)] {
        let deployments = "/apis/apps/v1/namespaces/default/deployments";
        let mut deployment = samples::deployment(app);
        deployment["spec"]["replicas"] = replicas.into();
        admin.create(deployments, &deployment).await?;
        let status = json!({"status": {
            "replicas": replicas,
            "updatedReplicas": replicas,
            "readyReplicas": replicas,
            "availableReplicas": replicas,
        }});
        admin
            .patch(&format!("{deployments}/{app}/status"), &status)
            .await?;

        let settings = samples::config_map(app, json!({"app": app}));
        admin
            .create(&format!("{NAMESPACE}/configmaps"), &settings)
            .await?;
        for index in 0..replicas {
            let name = format!("{app}-{index}");
            let mut pod = samples::pod(&name, json!({"app": app}));
            pod["spec"]["nodeName"] = nodes[index % nodes.len()].into();
            admin.create(&format!("{NAMESPACE}/pods"), &pod).await?;
            set_status(admin, &name, true, index * replicas).await?;
        }
    }
    Ok(())
}

async fn set_status(admin: &Client, pod: &str, ready: bool, restarts: usize) -> Result<()> {
    let container = json!({
        "name": "main",
        "ready": ready,
        "restartCount": restarts,
        "state": {"running": {}},
    });
    let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
    admin
        .patch(&format!("{NAMESPACE}/pods/{pod}/status"), &status)
        .await?;
    Ok(())
}
