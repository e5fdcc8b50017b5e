//! The examples of docs/queries.md, which must print what that page shows.

use crate::support::{Shell, as_admin, owned_by, pod, without_ages, without_times, write_contexts};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    ControlPlane, Informerd, OrWait, Process, Scratch, fixture::Fixture, samples, tool, unique,
    wait_for,
};
use serde_json::{Value, json};
use std::env;

const PAGE: &str = include_str!("../../../docs/queries.md");
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";

#[tokio::test]
async fn each_example_prints_what_the_page_shows() -> Result<()> {
    let (prod, staging) = (
        ControlPlane::builder().start().await?,
        Fixture::new().await?,
    );
    populate(&prod).await?;
    let pods = [
        pod("payments-6c1d-x", "node-9", 31),
        pod("web-0", "node-9", 0),
    ];
    staging.fill(&staging.core("pods"), pods).await?;
    let contexts = [
        ("prod", "shop", as_admin(&prod)),
        (
            "staging",
            &*staging.namespace,
            as_admin(staging.control_plane),
        ),
    ];
    let dir = Scratch::new()?;
    let serve = PAGE
        .lines()
        .find_map(|it| it.strip_prefix("informerd serve "));
    let flags = serve.context("the page starts no instance")?.split(' ');
    let informerd = Informerd::builder(&prod)
        .without_kubeconfig()
        .env("KUBECONFIG", write_contexts(&dir, &contexts)?)
        .args(flags.map(|flag| flag.trim_matches('\'')))
        .start()
        .await?;
    let image = json!({"spec": {"replicas": 3, "template": {"spec": spec("payments:1.5")}}});
    prod.admin()
        .patch(&format!("{DEPLOYMENTS}/payments?fieldManager=helm"), &image)
        .await?;

    let programs = [Informerd::binary()?, tool("jq")?];
    let folders = programs
        .iter()
        .filter_map(|it| Some(it.parent()?.to_owned()));
    let path = env::join_paths(folders.chain(env::split_paths(&env::var("PATH")?)))?;
    let shell = Shell::of(&informerd)?.and("PATH", path);
    // These wait until the patch has arrived, and until the other context has started.
    let ready = async || {
        shell
            .run("get pods --contexts * --where metadata.name=web-0")
            .await?
            .success()
            .or_wait()?;
        let changes = shell.run("changes").await?;
        wait_for!(changes.stdout.contains("helm"), "{changes:#?}");
        Ok(())
    };
    informerd.process().until("the patch", ready).await?;

    let examples = examples();
    assert!(examples.len() >= 20, "{examples:?}");
    for (script, expected) in examples {
        let script = script.replace(
            "namespaces/sandbox",
            &format!("namespaces/{}", staging.namespace),
        );
        let mut bash = shell.command("bash");
        bash.args(["-o", "pipefail", "-ec", &script]);
        let process = Process::spawn(&mut bash, dir.join(unique("output")))?;
        if script.contains("watch") {
            let shown = async || {
                wait_for!(masked(&process.log()) == masked(&expected), "{script}");
                Ok(())
            };
            process.until("a watch's output", shown).await?;
        } else {
            ensure!(
                process.exited().await?.success(),
                "{script}\n{}",
                process.log()
            );
            assert_eq!(masked(&process.log()), masked(&expected), "{script}");
        }
    }
    Ok(())
}

/// Each command after a `$`, and the output below it.
fn examples() -> Vec<(String, String)> {
    let blocks = PAGE.split("```console\n").skip(1);
    let blocks = blocks.filter_map(|block| Some(block.split_once("```")?.0));
    let mut examples = Vec::<(String, String)>::new();
    for line in blocks.flat_map(|block| block.split_inclusive('\n')) {
        match (line.strip_prefix("$ "), examples.last_mut()) {
            (Some(command), _) => examples.push((command.into(), String::new())),
            (None, Some((script, _))) if script.ends_with("\\\n") || script.ends_with("|\n") => {
                *script += line
            }
            (None, Some((_, output))) => *output += line,
            (None, None) => panic!("{line:?} follows no command"),
        }
    }
    examples
}

/// Ages and times differ from run to run.
fn masked(text: &str) -> String {
    without_ages(&without_times(text))
}

fn spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": format!("example.com/{image}")}]})
}

/// The cluster that the page shows.
async fn populate(control_plane: &ControlPlane) -> Result<()> {
    let fixture = Fixture::on(control_plane).await?;
    let admin = &fixture.admin;
    for namespace in ["shop", "blog"] {
        samples::named_namespace(admin, namespace).await?;
    }
    let workload = |name, image| {
        let mut workload = samples::deployment(name);
        workload["spec"]["template"]["spec"] = spec(image);
        workload["spec"]["replicas"] = 2.into();
        workload
    };
    let payments = admin
        .create(DEPLOYMENTS, &workload("payments", "payments:1.4"))
        .await?;
    let status = json!({"status": {"replicas": 2, "readyReplicas": 1}});
    admin
        .patch(&format!("{DEPLOYMENTS}/payments/status"), &status)
        .await?;
    let set = owned_by(workload("payments-5f7b", "payments:1.4"), &payments);
    let set = admin
        .create("/apis/apps/v1/namespaces/shop/replicasets", &set)
        .await?;
    let template = json!({"spec": {"restartPolicy": "Never", "containers": spec("payments:1.3")["containers"]}});
    let job = json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}});
    let job = json!({"metadata": {"name": "refunds"}, "spec": job});
    admin
        .create("/apis/batch/v1/namespaces/shop/cronjobs", &job)
        .await?;

    let pod = |name, node, restarts, image, memory: &str| {
        let mut pod = pod(name, node, restarts);
        pod["spec"]["containers"] = spec(image)["containers"].take();
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": memory}});
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        pod
    };
    let mut crashing = pod("payments-5f7b-b", "node-2", 17, "payments:1.4", "512Mi");
    crashing["status"]["conditions"][0]["status"] = "False".into();
    let container = &mut crashing["status"]["containerStatuses"][0];
    container["ready"] = false.into();
    container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let shop = [
        owned_by(
            pod("payments-5f7b-a", "node-1", 2, "payments:1.4", "512Mi"),
            &set,
        ),
        owned_by(crashing, &set),
        pod("db-0", "node-1", 0, "db:16", "4Gi"),
    ];
    fixture.fill("/api/v1/namespaces/shop/pods", shop).await?;
    let blog = [pod("web-0", "node-1", 5, "web:2", "1536Mi")];
    fixture.fill("/api/v1/namespaces/blog/pods", blog).await
}
