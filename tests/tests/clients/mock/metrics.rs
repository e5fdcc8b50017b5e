//! A metrics.k8s.io with one node. Like the real one, it can be listed but not watched.

use crate::types::DISCOVERY;
use anyhow::Result;
use informerd_tests::{
    ControlPlane, eventually,
    server::{Server, json_response},
    wait_for,
};
use serde_json::{Value, json};
use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

const ROOT: &str = "/apis/metrics.k8s.io/v1beta1";
pub(crate) const NODES: &str = "/apis/metrics.k8s.io/v1beta1/nodes";

pub(crate) struct Metrics {
    millicores: Arc<AtomicU32>,
    _server: Server,
}

impl Metrics {
    /// Starts it, registers it and its node, and waits until the apiserver passes requests on.
    pub(crate) async fn start(control_plane: &ControlPlane) -> Result<Self> {
        let millicores = Arc::new(AtomicU32::new(0));
        let usage = millicores.clone();
        let server = Server::start(move |request| {
            ready(match request.uri().path() {
                ROOT => json_response(200, &discovery()),
                NODES => json_response(200, &nodes(usage.load(Ordering::SeqCst))),
                _ => json_response(404, &json!({})),
            })
        })
        .await?;

        let admin = control_plane.admin();
        let node = json!({
            "metadata": {"name": "mock"},
            "status": {"capacity": {"cpu": "1", "memory": "1Gi"}},
        });
        admin.create("/api/v1/nodes", &node).await?;
        let service = json!({
            "metadata": {"name": "metrics"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        admin
            .create("/api/v1/namespaces/default/services", &service)
            .await?;
        let registration = json!({
            "metadata": {"name": "v1beta1.metrics.k8s.io"},
            "spec": {
                "group": "metrics.k8s.io",
                "version": "v1beta1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": {"namespace": "default", "name": "metrics", "port": server.port},
                "insecureSkipTLSVerify": true,
            },
        });
        admin
            .create("/apis/apiregistration.k8s.io/v1/apiservices", &registration)
            .await?;
        let discovery = admin.with_header("accept", DISCOVERY);
        eventually("the aggregated API", || async {
            let listed = discovery.get("/apis").await?.text().contains("NodeMetrics");
            wait_for!(listed, "it is not in discovery");
            admin.read(NODES).await
        })
        .await?;
        Ok(Self {
            millicores,
            _server: server,
        })
    }

    pub(crate) fn report(&self, millicores: u32) {
        self.millicores.store(millicores, Ordering::SeqCst);
    }
}

fn discovery() -> Value {
    json!({
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": "metrics.k8s.io/v1beta1",
        "resources": [
            {"name": "nodes", "kind": "NodeMetrics", "namespaced": false, "verbs": ["get", "list"]},
        ],
    })
}

fn nodes(millicores: u32) -> Value {
    json!({
        "kind": "NodeMetricsList",
        "apiVersion": "metrics.k8s.io/v1beta1",
        "metadata": {},
        "items": [{
            "metadata": {"name": "mock"},
            "usage": {"cpu": format!("{millicores}m"), "memory": "256Mi"},
        }],
    })
}
