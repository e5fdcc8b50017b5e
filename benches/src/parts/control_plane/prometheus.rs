//! Prometheus with one job for each role of its Kubernetes discovery. It drops every target, so it
//! scrapes nothing.

use super::{
    objects,
    route::{Needs, Route},
    trial::{Spent, Trial},
};
use crate::pod::{PER_NODE, Pod};
use anyhow::Result;
use informerd_tests::{Client, OrWait, Process, free_port, tool, wait_for};
use serde_json::json;
use std::{fs, process::Command, time::Duration};
use tokio::time::{Instant, sleep_until};

pub(super) async fn run(trial: Trial<'_>, steady_for: Duration) -> Result<Spent> {
    let first = async |route: &Route| Prometheus::start(route)?.discovered(route).await;
    let warm = trial.first_use(Needs::Nothing, first).await?;
    let second = async |route: &Route| {
        let end = Instant::now() + steady_for;
        let prometheus = Prometheus::start(route)?;
        prometheus.discovered(route).await?;
        sleep_until(end).await;
        prometheus.discovered(route).await?;
        Ok(prometheus)
    };
    Ok(warm.measure(second).await?.0)
}

/// Each role, and the number of its targets.
fn roles(pods: &[Pod]) -> [(&'static str, usize); 6] {
    [
        // One for each container.
        ("pod", 2 * pods.len()),
        ("node", pods.len() / PER_NODE),
        ("service", objects::services(pods)),
        ("endpoints", pods.len()),
        ("endpointslice", pods.len()),
        ("ingress", 0),
    ]
}

struct Prometheus {
    process: Process,
    client: Client,
}

impl Prometheus {
    fn start(route: &Route) -> Result<Self> {
        let kubeconfig = route.write(&route.shared()?)?;
        let drop_all = json!({"action": "drop", "source_labels": ["__address__"], "regex": ".*"});
        let jobs = roles(&route.plane.pods).map(|(role, _)| {
            json!({
                "job_name": role,
                "kubernetes_sd_configs": [{"role": role, "kubeconfig_file": kubeconfig}],
                "relabel_configs": [drop_all],
            })
        });
        let config = json!({"global": {"keep_dropped_targets": 1}, "scrape_configs": jobs});
        let file = route.scratch("prometheus-config");
        fs::write(&file, config.to_string())?;

        let address = format!("127.0.0.1:{}", free_port()?);
        let mut command = Command::new(tool("prometheus")?);
        command.env_clear().args(["--web.listen-address", &address]);
        command.arg("--config.file").arg(file);
        command
            .arg("--storage.tsdb.path")
            .arg(route.scratch("prometheus-data"));
        Ok(Self {
            process: Process::spawn(&mut command, route.scratch("prometheus-log"))?,
            client: Client::builder(&format!("http://{address}")).build()?,
        })
    }

    async fn discovered(&self, route: &Route<'_>) -> Result<()> {
        let attempt = || async {
            let response = self.client.get("/metrics").await.or_wait()?.success()?;
            let metrics = response.text();
            for (role, targets) in roles(&route.plane.pods) {
                let series = format!(
                    r#"prometheus_sd_discovered_targets{{config="{role}",name="scrape"}} "#
                );
                let found = metrics.lines().find_map(|line| line.strip_prefix(&series));
                wait_for!(
                    found == Some(&targets.to_string()),
                    "{role} has {found:?} of {targets} targets"
                );
            }
            Ok(())
        };
        self.process.until("Prometheus's targets", attempt).await
    }
}
