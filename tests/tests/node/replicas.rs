//! The chart's replicas come and go under clients of its Service.

mod traffic;

use self::traffic::{Record, Traffic};
use crate::chart::release::{INSTANCES, Release};
use anyhow::Result;
use informerd_tests::{Client, OrWait, User, eventually, node::Pod, source::Json};
use serde_json::json;

#[tokio::test]
async fn no_client_notices_a_rolling_restart() -> Result<()> {
    let release = Release::new().await?;
    let (old, traffic) = install(&release).await?;
    let admin = release.node.admin();
    let restart = async {
        for verb in ["restart", "status"] {
            release
                .run(&format!("kubectl rollout {verb} deployment/informerd"))
                .await?;
        }
        for pod in &old {
            let is_gone = || async { admin.get(&pod.path()).await?.code(404) };
            eventually("an old pod to be gone", is_gone).await?;
        }
        Ok(())
    };
    traffic.during(restart).await?;

    let record = &traffic.record;
    assert_eq!(record.failures.take(), [""; 0]);
    // A watch that resumes at a new replica may be forwarded, if it has missed a change from before
    // that one's start. This watcher has not.
    let watches = record.watches.take();
    assert!(
        watches.len() > 1 && !watches.contains(&false),
        "{watches:?}"
    );
    release.remove().await
}

#[tokio::test]
async fn the_other_replica_takes_over_from_one_that_is_lost() -> Result<()> {
    let release = Release::new().await?;
    let (node, admin) = (release.node, release.node.admin());
    let (pods, traffic) = install(&release).await?;
    // No third pod may take the clients.
    let quota = json!({"metadata": {"name": "no-more"}, "spec": {"hard": {"pods": "0"}}});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", release.namespace);
    admin.create(&quotas, &quota).await?;

    let loss = async {
        let lost = watched(&pods).await?;
        let id = lost.container_id("informerd").await?;
        node.run(&format!("ctr tasks kill --signal KILL {id}"))
            .await?;
        admin
            .delete(&format!("{}?gracePeriodSeconds=0", lost.path()))
            .await?;
        let left = node.pods(&release.namespace, INSTANCES, 1).await?;
        watched(&left).await.map(drop)
    };
    traffic.during(loss).await?;
    admin.delete(&format!("{quotas}/no-more")).await?;

    let record = &traffic.record;
    assert!(!record.failures.take().is_empty(), "no watch was cut off");
    let watches = record.watches.take();
    assert!(
        watches.len() > 1 && !watches.contains(&false),
        "{watches:?}"
    );
    release.remove().await
}

/// Waits for one of these to serve a watch.
async fn watched<'a>(pods: &'a [Pod<'static>]) -> Result<&'a Pod<'static>> {
    eventually("a watcher", || async {
        for pod in pods {
            if pod.metric("informerd_cache_watchers").await? > 0.0 {
                return Ok(pod);
            }
        }
        None.or_wait()
    })
    .await
}

/// Installs two replicas that cache the ConfigMaps of their namespace, and returns them and their
/// clients once the Service gives a hit.
async fn install(release: &Release) -> Result<(Vec<Pod<'static>>, Traffic)> {
    let (node, namespace) = (release.node, &release.namespace);
    // On a busy machine, a proof of freshness may take longer than the default allows.
    let config =
        json!({"resources": ["configmaps"], "namespaces": [namespace], "maxStaleness": "1m"});
    release
        .helm("install", json!({"config": config, "replicas": 2}))
        .await?;
    release
        .run("kubectl create rolebinding alice --user alice --clusterrole view")
        .await?;
    release
        .run("kubectl rollout status deployment/informerd")
        .await?;

    let service = release.read("/api/v1", "services/informerd").await?;
    let published = release
        .read("/api/v1", "configmaps/informerd-client")
        .await?;
    let url = format!("https://{}", service["spec"]["clusterIP"].text());
    let traffic = Traffic {
        connection: Client::builder(&url)
            .server_name(release.host())
            .trust(published["data"]["ca.crt"].text().to_owned()),
        token: node.control_plane.token(User::Admin),
        watchers_token: node.control_plane.token(User::Alice),
        collection: format!("/api/v1/namespaces/{namespace}/configmaps"),
        record: Record::default(),
    };
    // kube-proxy learns of a ready pod a moment late.
    let client = traffic.connect()?;
    let hit = || async {
        client
            .get(&traffic.collection)
            .await
            .or_wait()?
            .success()?
            .hit()
    };
    eventually("a hit", hit).await?;
    Ok((node.pods(namespace, INSTANCES, 2).await?, traffic))
}
