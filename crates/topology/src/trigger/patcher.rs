//! Writes a trigger, together with the versions of the changes that it announces.

use crate::{
    adapter::{Adapter, Key, trigger_value},
    names::{INPUT_VERSIONS, UPDATE_TRIGGER},
    versions::InputVersions,
};
use informerd_cache::informer::Lister;
use informerd_task::Backoff;
use k8s_openapi::api::core::v1::{Node, Service};
use kube::{Api, Client, ResourceExt, api::ListParams, core::PartialObjectMeta};
use parking_lot::Mutex;
use serde_json::json;
use std::time::Duration;
use tokio::time::timeout;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// A change of a Node or a pool must be noted here before its objects are queued.
pub(super) struct Patcher {
    nodes: Api<Node>,
    services: Lister<PartialObjectMeta<Service>>,
    versions: Mutex<InputVersions>,
}

impl Patcher {
    pub(super) async fn start(
        client: Client,
        services: Lister<PartialObjectMeta<Service>>,
    ) -> Self {
        let nodes = Api::all(client);
        Self {
            versions: Mutex::new(InputVersions::new(revision(&nodes).await)),
            nodes,
            services,
        }
    }

    pub(super) async fn note_node(&self, node: &PartialObjectMeta<Node>, exists: bool) {
        let version = self.version_of_change(node, exists).await;
        self.versions.lock().note_node(node.name_any(), version);
    }

    pub(super) async fn note_pool(&self, pool: &impl ResourceExt, exists: bool) {
        let version = self.version_of_change(pool, exists).await;
        self.versions.lock().note_node_pool(version);
    }

    pub(super) async fn trigger(&self, adapter: &dyn Adapter, key: &Key) -> kube::Result<()> {
        let mut versions = self.versions.lock().clone();
        versions.trigger = trigger_value();
        versions.service = adapter.service(key).and_then(|Key { namespace, name }| {
            version(&*self.services.namespace(&namespace).get(&name).ok()?)
        });
        let annotations = json!({
            UPDATE_TRIGGER: versions.trigger,
            INPUT_VERSIONS: json!(versions).to_string(),
        });
        adapter.annotate(key, annotations).await
    }

    /// An informer doesn't tell the version of a deletion, but etcd's revision is at least that.
    async fn version_of_change(&self, object: &impl ResourceExt, exists: bool) -> u64 {
        match version(object).filter(|_| exists) {
            Some(version) => version,
            None => revision(&self.nodes).await,
        }
    }
}

fn version(object: &impl ResourceExt) -> Option<u64> {
    object.resource_version()?.parse().ok()
}

/// etcd's current revision. This waits while the cluster is down, when no patch could be sent either.
async fn revision(nodes: &Api<Node>) -> u64 {
    let (mut backoff, one) = (Backoff::new(), ListParams::default().limit(1));
    loop {
        let problem = match timeout(LIST_TIMEOUT, nodes.list_metadata(&one)).await {
            Ok(Ok(list)) => match list.metadata.resource_version.unwrap_or_default().parse() {
                Ok(revision) => return revision,
                Err(_) => "the list has no resourceVersion".to_owned(),
            },
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(error = ?problem, "can't list Nodes, and will try again");
        backoff.pause(Duration::ZERO).await;
    }
}
