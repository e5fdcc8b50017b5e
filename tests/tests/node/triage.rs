//! What `problems` and `inspect` make of real faults.

use anyhow::{Result, ensure};
use informerd_tests::{
    Client, Informerd, OrWait, eventually,
    node::{Node, broken},
    source::{self, Json},
    wait_for,
};
use serde_json::json;

const GUIDE: &str = "docs/on-call.md";

#[tokio::test]
async fn problems_names_each_fault_once_and_nothing_else() -> Result<()> {
    let node = Node::shared().await?;
    let informerd = Informerd::builder(&node.control_plane).start().await?;
    let (admin, client) = (node.admin(), informerd.client());
    let namespace = node.break_namespace().await?;
    let problems = async || {
        client
            .read(&format!("/informerd/problems?namespace={namespace}"))
            .await
    };
    let healthy = format!("/apis/apps/v1/namespaces/{namespace}/deployments/healthy");
    // Each look at the rollout also takes a sample, which must not name it.
    let rolled_out = || async {
        let sample = problems().await?;
        let mut names = sample["items"].items().iter().map(|it| it["name"].text());
        ensure!(
            names.all(|it| !["healthy", "finished", "resting"].contains(&it)),
            "{sample:#}"
        );
        let now = admin.read(&healthy).await?;
        let status = &now["status"];
        wait_for!(status["observedGeneration"] == now["metadata"]["generation"]);
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        wait_for!(counts.iter().all(|it| status[it] == 2), "{status:#}");
        Ok(())
    };
    eventually("the first rollout", rolled_out).await?;
    let next = json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}});
    admin.patch(&healthy, &next).await?;
    eventually("the second rollout", rolled_out).await?;
    let job = node.only_pod(&namespace, "app=finished").await?;
    job.succeeded("app").await?;

    let answer = eventually("every fault", || async {
        let answer = problems().await?;
        broken::check(&answer).map(|()| answer)
    });
    let answer = answer.await?;
    assert_eq!(answer["items"].named("too-big")?["affectedCount"], 3);
    let affected = &answer["items"].named("no-disk")?["affected"];
    assert_eq!(
        affected.named("data-no-disk-0")?["kind"],
        "PersistentVolumeClaim"
    );

    // A fault that is mended leaves the list, although its Events stay.
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    for name in ["lost-env", "lost-files"] {
        admin
            .create(&maps, &json!({"metadata": {"name": name}}))
            .await?;
    }
    eventually("two faults to pass", || async {
        let rows = &problems().await?["items"];
        wait_for!(
            rows.named("no-env").or(rows.named("no-volume")).is_err(),
            "{rows:#}"
        );
        Ok(())
    })
    .await?;
    node.remove(&namespace).await
}

#[tokio::test]
async fn the_guide_leads_from_a_failing_workload_to_the_write_that_caused_it() -> Result<()> {
    let node = Node::shared().await?;
    let (admin, shell) = (node.admin(), node.shell()?);
    let namespace = node.namespace("baseline").await?;
    let settings = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "checkout"},
        "data": {"DATABASE": "orders"},
    });
    let script = r#"[ $DATABASE = orders ] || { echo "no database $DATABASE" >/dev/termination-log; exit 1; }; sleep 3600"#;
    let mut pod = broken::running(script);
    pod["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "checkout"}}]);
    let checkout = broken::workload("Deployment", "checkout", pod);
    let objects = [settings, checkout, broken::service("checkout", "checkout")];
    broken::create(&admin, &namespace, &objects).await?;
    node.only_pod(&namespace, "app=checkout")
        .await?
        .ready()
        .await?;

    let set_up = source::blocks(GUIDE, "Before the incident", "sh")?.concat();
    let informerd = shell.spawn(&format!("exec {set_up}"))?;
    let client = Client::builder("http://127.0.0.1:8001").build()?;
    let is_ready = || async { client.get("/informerd/readyz").await.or_wait()?.success() };
    informerd.until("informerd", is_ready).await?;
    // The write does no harm until a pod is replaced.
    let incident = format!(
        r#"kubectl -n {namespace} patch configmap checkout -p '{{"data": {{"DATABASE": "odrers"}}}}'
           kubectl -n {namespace} delete pods --all --wait=false"#
    );
    shell.run(&incident).await?;

    // Each block is a command, and lines of what it prints.
    let blocks = source::blocks(GUIDE, "From the symptom to the write", "console")?;
    assert_eq!(blocks.len(), 2);
    for block in blocks {
        let (command, shown) = block.split_once('\n').unwrap_or_default();
        let command = command.trim_start_matches("$ ");
        let command = command.replace("-n shop", &format!("-n {namespace}"));
        eventually(&command, || async {
            let printed = shell.attempt(&command).await?.said(0, "").or_wait()?.output;
            for line in shown.lines() {
                wait_for!(
                    printed.lines().any(|it| resembles(it, line)),
                    "{line}\n{printed}"
                );
            }
            Ok(())
        })
        .await?;
    }
    node.remove(&namespace).await
}

/// Whether `printed` has the words of `shown` in their order, but for times, counts and pods' names.
fn resembles(printed: &str, shown: &str) -> bool {
    let is_fixed = |word: &&str| *word != "..." && !word.contains(|it: char| it.is_ascii_digit());
    let mut words = printed.split_whitespace();
    let mut wanted = shown.split_whitespace().filter(is_fixed);
    wanted.all(|wanted| words.any(|it| it == wanted))
}
