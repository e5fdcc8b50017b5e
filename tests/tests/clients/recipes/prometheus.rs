use super::Recipe;
use anyhow::Result;
use informerd_tests::{
    Client, OrWait, Process, Scratch, fixture::Fixture, free_port, samples, source::Json, tool,
    wait_for,
};
use serde_json::json;
use std::process::Command;

const ROLES: [&str; 6] = [
    "node",
    "pod",
    "service",
    "endpoints",
    "endpointslice",
    "ingress",
];

#[tokio::test]
async fn every_role_of_discovery_follows_a_cache() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let recipe = Recipe::start(fixture.control_plane, "{presets: [prometheus]}").await?;
    let jobs = ROLES.map(|role| {
        json!({
            "job_name": role,
            "kubernetes_sd_configs": [{"role": role, "kubeconfig_file": recipe.kubeconfig}],
            // Nothing is scraped.
            "relabel_configs": [{"action": "drop"}],
        })
    });
    dir.write(
        "prometheus.yml",
        json!({"scrape_configs": jobs}).to_string(),
    )?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut command = Command::new(tool("prometheus")?);
    command.current_dir(dir.path()).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={address}"),
    ]);
    let prometheus = Process::spawn(&mut command, dir.join("log"))?;
    let types = [
        "nodes",
        "pods",
        "services",
        "endpoints",
        "endpointslices.discovery.k8s.io",
        "ingresses.networking.k8s.io",
    ];
    recipe.hits("Prometheus", "list", &types).await?;
    recipe.hits("Prometheus", "watch", &types).await?;

    let (admin, pods) = (&fixture.admin, fixture.core("pods"));
    admin.create(&pods, &samples::pod("web", json!({}))).await?;
    let address_of_pod = json!({"status": {"podIP": "192.0.2.7"}});
    admin
        .patch(&format!("{pods}/web/status"), &address_of_pod)
        .await?;
    let api = Client::builder(&format!("http://{address}")).build()?;
    let discovered = || async {
        let targets = api.read("/api/v1/targets").await.or_wait()?;
        let mut found = targets["data"]["droppedTargets"].items().iter();
        wait_for!(found.any(|it| it["discoveredLabels"]["__address__"] == "192.0.2.7"));
        Ok(())
    };
    prometheus.until("the pod to be a target", discovered).await
}
