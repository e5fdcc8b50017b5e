//! A small OpenYurt cluster, as one of its nodes is to see it.

use crate::{Client, families, samples, unique};
use anyhow::Result;
use serde_json::{Value, json};

pub const BY_NODE: &str = "kubernetes.io/hostname";
pub const BY_POOL: &str = "openyurt.io/nodepool";

/// Where each Service has an endpoint. `nowhere` has no node, and `peer` is not ready.
pub const EVERYWHERE: [&str; 4] = ["far", "nowhere", "own", "peer"];

const POOLS: &str = "/apis/apps.openyurt.io/v1alpha1/nodepools";

/// A namespace, and the names of a node and a pool that don't exist yet.
#[derive(Clone)]
pub struct Edge {
    /// The client that makes the writes.
    pub client: Client,
    pub namespace: String,
    pub node: String,
    pub pool: String,
}

impl Edge {
    pub async fn new(admin: &Client) -> Result<Self> {
        families::kind("NodePool")?.install(admin).await?;
        let namespace = samples::namespace(admin).await?;
        Ok(Self {
            client: admin.clone(),
            node: format!("own.{namespace}"),
            pool: unique("pool"),
            namespace,
        })
    }

    /// The flags of an instance that serves this node's view.
    pub fn flags(&self) -> [&str; 3] {
        ["--service-topology", "--node-name", &self.node]
    }

    pub fn endpoints(&self) -> String {
        format!("/api/v1/namespaces/{}/endpoints", self.namespace)
    }

    pub fn slices(&self, version: &str) -> String {
        format!(
            "/apis/discovery.k8s.io/{version}/namespaces/{}/endpointslices",
            self.namespace
        )
    }

    pub fn services(&self) -> String {
        format!("/api/v1/namespaces/{}/services", self.namespace)
    }

    /// A Service with these topology keys, and its endpoints.
    pub async fn add_service(&self, name: &str, keys: Option<&str>) -> Result<()> {
        let service = json!({
            "metadata": {"name": name, "annotations": keys.map(|it| json!({"openyurt.io/topologyKeys": it}))},
            "spec": {"ports": [{"port": 80}]},
        });
        self.client.create(&self.services(), &service).await?;
        self.add_endpoints(name, Some(name)).await
    }

    /// Endpoints and a slice of the same name. Each endpoint has its place as its `hostname`.
    pub async fn add_endpoints(&self, name: &str, service: Option<&str>) -> Result<()> {
        let [far, nowhere, own, peer] = EVERYWHERE.map(|place| {
            let index = EVERYWHERE.iter().take_while(|it| **it != place).count();
            let (ip, node) = (format!("192.0.2.{}", index + 1), self.node_at(place));
            // Each type drops the fields of the other.
            json!({"ip": ip, "addresses": [ip], "hostname": place, "nodeName": (place != "nowhere").then_some(node)})
        });
        let subsets = json!([
            {"addresses": [own, nowhere], "notReadyAddresses": [peer], "ports": [{"port": 80}]},
            {"addresses": [far], "ports": [{"port": 81}]},
        ]);
        let endpoints = json!({"metadata": {"name": name}, "subsets": subsets});
        self.client.create(&self.endpoints(), &endpoints).await?;
        let slice = json!({
            "metadata": {"name": name, "labels": service.map(|it| json!({"kubernetes.io/service-name": it}))},
            "addressType": "IPv4",
            "endpoints": [far, nowhere, own, peer],
        });
        self.client
            .create(&self.slices("v1"), &slice)
            .await
            .map(drop)
    }

    pub async fn set_keys(&self, service: &str, keys: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {"openyurt.io/topologyKeys": keys}}});
        let path = format!("{}/{service}", self.services());
        self.client.patch(&path, &patch).await.map(drop)
    }

    pub async fn add_node(&self) -> Result<()> {
        let node = json!({"metadata": {"name": self.node}});
        self.client.create("/api/v1/nodes", &node).await.map(drop)
    }

    pub async fn label_node(&self, pool: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"labels": {"apps.openyurt.io/nodepool": pool}}});
        let path = format!("/api/v1/nodes/{}", self.node);
        self.client.patch(&path, &patch).await.map(drop)
    }

    pub async fn add_pool(&self) -> Result<()> {
        let pool = json!({"apiVersion": "apps.openyurt.io/v1alpha1", "kind": "NodePool", "metadata": {"name": self.pool}});
        self.client.create(POOLS, &pool).await.map(drop)
    }

    pub async fn set_members(&self, places: &[&str]) -> Result<()> {
        let nodes = Vec::from_iter(places.iter().map(|it| self.node_at(it)));
        let path = format!("{POOLS}/{}/status", self.pool);
        self.client
            .patch(&path, &json!({"status": {"nodes": nodes}}))
            .await
            .map(drop)
    }

    pub async fn delete_pool(&self) -> Result<()> {
        self.client
            .delete(&format!("{POOLS}/{}", self.pool))
            .await
            .map(drop)
    }

    /// Creates the node, in a pool of these members.
    pub async fn join_pool(&self, places: &[&str]) -> Result<()> {
        self.add_node().await?;
        self.label_node(Some(&self.pool)).await?;
        self.add_pool().await?;
        self.set_members(places).await
    }

    pub fn node_at(&self, place: &str) -> String {
        format!("{place}.{}", self.namespace)
    }
}

/// The places of the endpoints in an Endpoints object or a slice, sorted.
pub fn places(object: &Value) -> Vec<&str> {
    fn each<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        value[key].as_array().into_iter().flatten()
    }
    let addresses = each(object, "subsets")
        .flat_map(|it| each(it, "addresses").chain(each(it, "notReadyAddresses")));
    let all = addresses.chain(each(object, "endpoints"));
    let mut places = Vec::from_iter(all.filter_map(|it| it["hostname"].as_str()));
    places.sort_unstable();
    places
}
