//! The kustomize components, and docs/sidecar.md.

mod app;

use self::app::{App, HIT, READ};
use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_tests::{OrWait, eventually, node::Node, source::Json, wait_for};
use serde_json::{Value, json};
use std::iter;

/// A script that runs until the pod is deleted.
const IDLE: &str = "trap exit TERM; sleep 9999 & wait";

#[tokio::test]
async fn the_guide_gives_both_kinds_of_app_hits() -> Result<()> {
    let node = Node::shared().await?;
    let (shell, audit) = (node.shell()?, node.control_plane.audit().since_now());

    for heading in ["With a kubeconfig", "With in-cluster configuration"] {
        shell.follow("docs/sidecar.md", heading).await?;
        shell
            .run("kubectl rollout status deployment/watcher -n shop")
            .await?;
        let pod = node.only_pod("shop", "app=watcher").await?;
        pod.logs("app", &pod.name).await?;
        pod.exec("app", "kubectl get pods -v=8")
            .await?
            .said(0, HIT)?;
        for command in ["informerd check", "informerd status"] {
            pod.exec("informerd", command).await?.said(0, "pods")?;
        }
    }

    let mut upstream = audit.by_user("system:serviceaccount:shop:watcher")?;
    upstream.retain(|it| {
        it.object_ref
            .as_ref()
            .is_some_and(|it| it.resource == "pods")
    });
    ensure!(!upstream.is_empty());
    upstream.retain(|it| !it.user_agent.starts_with("informerd/"));
    ensure!(
        upstream.is_empty(),
        "the app's reads went upstream: {upstream:?}"
    );

    node.refuses_lax_pods("shop").await?;
    node.remove("shop").await
}

#[tokio::test]
async fn a_job_is_held_back_until_the_cache_is_warm_and_then_completes() -> Result<()> {
    let app = App::new("restricted").await?;
    app.apply("sidecar", &[app::job(app::spec(READ))]).await?;

    // Without a role it can't get warm.
    let pod = app.pod_of_job("report").await?;
    eventually("a failed startup probe", || async {
        let events = app.node.events(&app.namespace).await?;
        wait_for!(
            events.contains("Startup probe failed: HTTP probe failed with statuscode: 503"),
            "{events}"
        );
        Ok(())
    })
    .await?;
    pod.client(8002)
        .await?
        .get("/informerd/livez")
        .await?
        .success()?;
    pod.exec("informerd", "informerd check")
        .await?
        .said(1, "list configmaps")?;
    let waiting = &pod.status("app").await?["state"]["waiting"];
    assert_eq!(waiting["reason"], "PodInitializing");

    app.grant().await?;
    let log = pod.succeeded("app").await?;
    assert!(log.contains(HIT), "{log}");
    let sidecar = pod.status("informerd").await?;
    assert_eq!(sidecar["state"]["terminated"]["exitCode"], 0, "{sidecar}");
    assert_eq!(sidecar["restartCount"], 0);
    let complete = format!(
        "kubectl wait job/report -n {} --for condition=Complete --timeout 90s",
        app.namespace
    );
    app.shell.run(&complete).await?;
    app.remove().await
}

#[tokio::test]
async fn the_sidecar_stops_after_the_app() -> Result<()> {
    let app = App::new("restricted").await?;
    let last_reads = format!("for _ in 1 2 3; do sleep 1; {READ} 2>&1 | grep '{HIT}'; done");
    let script = format!("trap \"{last_reads}; exit 42\" TERM; echo started; sleep 9999 & wait");
    let mut spec = app::spec(&script);
    spec["terminationGracePeriodSeconds"] = 90.into();
    let pod = app.start(spec).await?;
    pod.logs("app", "started").await?;

    // The finalizer keeps the pod's last status.
    let admin = app.node.admin();
    let finalizers = |all| json!({"metadata": {"finalizers": all}});
    admin
        .patch(&pod.path(), &finalizers(json!(["example.com/test"])))
        .await?;
    admin.delete(&pod.path()).await?;
    pod.until("the end", |it| it["status"]["phase"] != "Running")
        .await?;

    let first = &pod.status("app").await?["state"]["terminated"];
    let last = &pod.status("informerd").await?["state"]["terminated"];
    assert_eq!([&first["exitCode"], &last["exitCode"]], [42, 0]);
    assert!(first["finishedAt"].text() <= last["finishedAt"].text());
    admin.patch(&pod.path(), &finalizers(Value::Null)).await?;
    app.remove().await
}

#[tokio::test]
async fn a_changed_config_map_is_reloaded_without_a_restart() -> Result<()> {
    let app = App::new("restricted").await?;
    app.configure("configmaps,services")?;
    app.grant().await?;
    app.configure("configmaps")?;
    let workload = [app::pod(app::spec(IDLE))];
    app.apply("sidecar", &workload).await?;
    let pod = app.node.pod(&app.namespace, "report");
    pod.ready().await?;
    let read = || pod.exec("app", "kubectl get services -v=8");
    let before = read().await?.said(0, "not-cached")?.output;
    assert!(!before.contains(HIT), "{before}");

    app.configure("configmaps,services")?;
    app.apply("sidecar", &workload).await?;
    eventually("a hit", || async { read().await?.said(0, HIT).or_wait() }).await?;
    assert_eq!(pod.status("informerd").await?["restartCount"], 0);
    app.remove().await
}

#[tokio::test]
async fn other_users_are_answered_in_a_pods_network_and_not_in_the_nodes() -> Result<()> {
    for (is_on_host, answer) in [(false, "200 OK"), (true, "403 Forbidden")] {
        let app = App::new("privileged").await?;
        let url = format!(
            "127.0.0.1:8001/api/v1/namespaces/{}/configmaps",
            app.namespace
        );
        let mut other = app::container("other", &format!("wget -S -O - http://{url} || true"));
        other["securityContext"]["runAsUser"] = 54321.into();
        let mut spec = app::spec(READ);
        spec["containers"] = json!([spec["containers"][0], other]);
        spec["hostNetwork"] = is_on_host.into();
        app.grant().await?;
        app.apply("sidecar", &[app::job(spec)]).await?;

        let pod = app.pod_of_job("report").await?;
        for (container, expected) in [("app", HIT), ("other", answer)] {
            let log = pod.succeeded(container).await?;
            assert!(log.contains(expected), "{log}");
        }
        app.remove().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_cron_job_and_a_pod_get_hits_with_either_component() -> Result<()> {
    for component in ["sidecar", "sidecar-in-cluster"] {
        let app = App::new("restricted").await?;
        let (namespace, authority) = (&app.namespace, app.node.control_plane.authority());
        let serving = authority.server()?;
        let data =
            json!({"tls.crt": serving.cert, "tls.key": serving.key, "ca.crt": authority.pem()});
        let secret = json!({"metadata": {"name": "informerd-tls"}, "stringData": data});
        let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
        app.node.admin().create(&secrets, &secret).await?;
        app.grant().await?;
        let workloads = [app::pod, app::cron_job].map(|shape| shape(app::spec(READ)));
        app.apply(component, &workloads).await?;
        let start = format!("kubectl create job now --from cronjob/report -n {namespace}");
        app.shell.run(&start).await?;

        for pod in [
            app.node.pod(namespace, "report"),
            app.pod_of_job("now").await?,
        ] {
            let log = pod.succeeded("app").await?;
            assert!(log.contains(HIT), "{log}");
        }
        app.remove().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_check_beside_a_large_cache_gets_nothing_killed() -> Result<()> {
    /// The component's.
    const LIMIT: u32 = 256 << 20;
    let app = App::new("restricted").await?;
    let admin = app.node.admin();
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", app.namespace);
    let noise = Vec::from_iter(iter::repeat_with(|| fastrand::u8(..)).take(75_000));
    let data = json!({"noise": BASE64_STANDARD.encode(noise)});
    let object = json!({"metadata": {"generateName": "large-"}, "data": data});
    for _ in 0..1300 {
        admin.create(&config_maps, &object).await?;
    }

    let pod = app.start(app::spec(IDLE)).await?;
    let is_large = async || {
        let held = pod.metric("informerd_memory_bytes").await?;
        ensure!(
            held > f64::from(LIMIT / 2),
            "{held} bytes: {}",
            pod.log("informerd").await?
        );
        Ok(())
    };
    is_large().await?;

    pod.exec("informerd", "informerd check")
        .await?
        .said(0, "configmaps")?;
    is_large().await?;
    let read = "kubectl get configmap kube-root-ca.crt -v=8";
    pod.exec("app", read).await?.said(0, HIT)?;
    assert_eq!(pod.status("informerd").await?["restartCount"], 0);
    app.remove().await
}
