//! The values that most charts have.

use super::release::{Release, selects};
use anyhow::Result;
use informerd_tests::source::{self, Json};
use serde_json::json;

#[tokio::test]
async fn each_reaches_its_object() -> Result<()> {
    let release = Release::new().await?;
    let values = json!({
        "fullnameOverride": "reader",
        "commonLabels": {"team": "platform", "app.kubernetes.io/instance": "ignored"},
        "image": {"pullSecrets": [{"name": "one"}]},
        "imagePullSecrets": [{"name": "two"}],
        "serviceAccount": {"annotations": {"example.com/role": "reader"}},
        "autoscaling": {"enabled": true, "minReplicas": 1, "maxReplicas": 7},
        "podSecurityContext": {"runAsUser": 7},
        "securityContext": {"readOnlyRootFilesystem": false},
        "topologySpreadConstraints": [
            {"topologyKey": "kubernetes.io/os", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"},
        ],
        "extraEnv": [{"name": "INFORMERD_CACHE_DIR", "value": "/extra"}],
        "extraVolumes": [{"name": "extra", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    });
    let pod = release.install(values).await?.read().await?;
    let volumes = format!(
        "/var/lib/kubelet/pods/{}/volumes",
        pod["metadata"]["uid"].text()
    );
    let has_lock = format!("test -e {volumes}/kubernetes.io~empty-dir/extra/lock");
    release.node.run(&has_lock).await?;

    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    assert_eq!(
        spec["imagePullSecrets"],
        json!([{"name": "one"}, {"name": "two"}])
    );
    assert_eq!(spec["securityContext"]["runAsUser"], 7);
    assert_eq!(
        container["securityContext"]["readOnlyRootFilesystem"],
        false
    );
    let spread = &spec["topologySpreadConstraints"];
    assert_eq!(
        (spread.items().len(), spread[0]["topologyKey"].text()),
        (1, "kubernetes.io/os")
    );
    assert!(selects(&spread[0]["labelSelector"]["matchLabels"], &pod));

    let account = release.read("/api/v1", "serviceaccounts/reader").await?;
    assert_eq!(
        account["metadata"]["annotations"]["example.com/role"],
        "reader"
    );
    let scaler = "horizontalpodautoscalers/reader";
    let scaler = &release.read("/apis/autoscaling/v2", scaler).await?["spec"];
    assert_eq!(scaler["scaleTargetRef"]["name"], "reader");
    assert_eq!(scaler["maxReplicas"], 7);

    let manifest = format!("helm get manifest informerd -n {}", release.namespace);
    let objects = source::documents(&release.shell.run(&manifest).await?)?;
    for object in objects.iter().chain([&pod]) {
        let metadata = &object["metadata"];
        assert!(metadata["name"].text().starts_with("reader"), "{metadata}");
        assert_eq!(metadata["labels"]["team"], "platform", "{metadata}");
        assert_eq!(
            metadata["labels"]["app.kubernetes.io/instance"],
            "informerd"
        );
        // An upgrade would undo the autoscaler's choice.
        assert!(object["spec"]["replicas"].is_null());
    }
    release.remove().await
}
