//! The Deployment controller's part, played on cue so that a program sees the same states each time.

use crate::target::Target;
use anyhow::Result;
use serde_json::json;

/// Reports the current generation of the Deployment `web` as rolled out.
pub(crate) async fn complete(target: &Target) -> Result<()> {
    let path = target.apps("deployments/web");
    let deployment = target.client.read(&path).await?;
    let replicas = &deployment["spec"]["replicas"];
    let status = json!({"status": {
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": replicas,
        "availableReplicas": replicas,
        "conditions": [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    }});
    target
        .client
        .patch(&format!("{path}/status"), &status)
        .await?;
    Ok(())
}
