//! The chart's replicas come and go under clients of its Service.

mod traffic;

use self::traffic::{Record, Traffic};
use anyhow::Result;
use informerd_tests::{
    Client, OrWait, User, eventually,
    node::{Node, Pod},
    source::Json,
};
use serde_json::json;

#[tokio::test]
async fn no_client_notices_a_rolling_restart() -> Result<()> {
    let replicas = Replicas::install(2, "").await?;
    let (old, admin) = (replicas.pods().await?, replicas.node.admin());
    let restart = async {
        let deployment = format!("deployment/informerd -n {}", replicas.namespace);
        let script =
            format!("kubectl rollout restart {deployment}; kubectl rollout status {deployment}");
        replicas.node.shell()?.run(&script).await?;
        for pod in &old {
            let is_gone = || async { admin.get(&pod.path()).await?.code(404) };
            eventually("an old pod to be gone", is_gone).await?;
        }
        Ok(())
    };
    replicas.traffic.during(restart).await?;

    let record = &replicas.traffic.record;
    assert_eq!(record.failures.take(), [""; 0]);
    // A watch that resumes at a new replica may be forwarded, if it has missed a change from before
    // that one's start. This watcher has not.
    let watches = record.watches.take();
    assert!(
        watches.len() > 1 && !watches.contains(&false),
        "{watches:?}"
    );
    replicas.remove().await
}

#[tokio::test]
async fn the_other_replica_takes_over_from_one_that_is_lost() -> Result<()> {
    let replicas = Replicas::install(2, "").await?;
    let (node, admin) = (replicas.node, replicas.node.admin());
    let pods = replicas.pods().await?;
    // No third pod may take the clients.
    let quota = json!({"metadata": {"name": "no-more"}, "spec": {"hard": {"pods": "0"}}});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", replicas.namespace);
    admin.create(&quotas, &quota).await?;

    let loss = async {
        let lost = watched(&pods).await?;
        let id = lost.container_id("informerd").await?;
        node.run(&format!("ctr tasks kill --signal KILL {id}"))
            .await?;
        admin
            .delete(&format!("{}?gracePeriodSeconds=0", lost.path()))
            .await?;
        let left = node.pods(&replicas.namespace, LABEL, 1).await?;
        watched(&left).await.map(drop)
    };
    replicas.traffic.during(loss).await?;

    let record = &replicas.traffic.record;
    assert!(!record.failures.take().is_empty(), "no watch was cut off");
    let watches = record.watches.take();
    assert!(
        watches.len() > 1 && !watches.contains(&false),
        "{watches:?}"
    );
    replicas.remove().await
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

const LABEL: &str = "app.kubernetes.io/name=informerd,pod-template-hash";

/// A release that caches the ConfigMaps of its own namespace.
pub(crate) struct Replicas {
    pub(crate) node: &'static Node,
    namespace: String,
    count: usize,
    traffic: Traffic,
}

impl Replicas {
    /// Runs `helm install` with these further arguments, and waits until the Service gives a hit.
    pub(crate) async fn install(count: usize, arguments: &str) -> Result<Self> {
        let node = Node::shared().await?;
        let namespace = node.namespace("restricted").await?;
        // On a busy machine, a proof of freshness may take longer than the default allows.
        let script = format!(
            "kubectl create rolebinding alice -n {namespace} --user alice --clusterrole view
             helm install informerd deploy/chart -n {namespace} --set replicas={count} {arguments} \
               --set 'config.resources={{configmaps}}' --set 'config.namespaces={{{namespace}}}' \
               --set config.maxStaleness=1m
             kubectl rollout status deployment/informerd -n {namespace}"
        );
        node.shell()?.run(&script).await?;

        let (admin, within) = (node.admin(), format!("/api/v1/namespaces/{namespace}"));
        let service = admin.read(&format!("{within}/services/informerd")).await?;
        let published = admin
            .read(&format!("{within}/configmaps/informerd-client"))
            .await?;
        let url = format!("https://{}", service["spec"]["clusterIP"].text());
        let traffic = Traffic {
            connection: Client::builder(&url)
                .server_name(format!("informerd.{namespace}.svc"))
                .trust(published["data"]["ca.crt"].text().to_owned()),
            token: node.control_plane.token(User::Admin),
            watchers_token: node.control_plane.token(User::Alice),
            collection: format!("{within}/configmaps"),
            record: Record::default(),
        };
        let replicas = Self {
            node,
            namespace,
            count,
            traffic,
        };
        replicas.hits().await?;
        Ok(replicas)
    }

    /// kube-proxy learns of a ready pod a moment late.
    async fn hits(&self) -> Result<()> {
        let (client, path) = (self.traffic.connect()?, &self.traffic.collection);
        let hit = || async { client.get(path).await.or_wait()?.success()?.hit() };
        eventually("a hit", hit).await.map(drop)
    }

    pub(crate) async fn pods(&self) -> Result<Vec<Pod<'static>>> {
        self.node.pods(&self.namespace, LABEL, self.count).await
    }

    pub(crate) async fn remove(self) -> Result<()> {
        self.node.remove(&self.namespace).await
    }
}
