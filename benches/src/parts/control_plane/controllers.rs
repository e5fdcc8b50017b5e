//! kube-controller-manager and kube-scheduler with nothing to do but to renew their leases.

use super::{
    requests::{self, Requests},
    route::{Needs, Route},
    trial::{Spent, Trial},
};
use anyhow::{Context, Result, ensure};
use informerd_tests::{AuditEvent, Process, array, samples, tool, unique, wait_for};
use serde_json::Value;
use std::{process::Command, time::Duration};
use tokio::time::sleep;

const QUIET: Duration = Duration::from_secs(4);

pub(super) async fn run(trial: Trial<'_>, steady_for: Duration) -> Result<Spent> {
    let first = async |route: &Route| Controllers::start(route).await.map(drop);
    let warm = trial.first_use(Needs::Writes, first).await?;
    // Some watches of the first pair were forwarded, and would come back during the measurement.
    let controllers = Controllers::start(&warm.route).await?;
    let idle = async |_: &Route| {
        sleep(steady_for).await;
        Ok(())
    };
    let (spent, route) = warm.measure(idle).await?;
    let work = spent.workload.requests.of_clients().find(|it| is_work(it));
    ensure!(work.is_none(), "the controllers were not idle: {work:?}");
    controllers.schedule_and_collect(&route).await?;
    Ok(spent)
}

fn is_work(request: &AuditEvent) -> bool {
    let is_read = matches!(&*request.verb, "get" | "list" | "watch");
    !is_read && requests::resource(request) != Some("leases")
}

struct Controllers {
    scheduler: Process,
    manager: Process,
}

impl Controllers {
    /// Returns when both have shown that they work, and have come to rest.
    async fn start(route: &Route<'_>) -> Result<Self> {
        let kubeconfig = route.write(&route.shared()?)?;
        let start = |program: &str, flags: &[&str]| {
            let mut command = Command::new(tool(program)?);
            command.env_clear().arg("--kubeconfig").arg(&kubeconfig);
            command.args(flags).args([
                "--secure-port=0",
                // A lease of its own, which a busy machine can't make it lose.
                &format!("--leader-elect-resource-name={}", unique(program)),
                "--leader-elect-lease-duration=10m",
                "--leader-elect-renew-deadline=5m",
            ]);
            Process::spawn(&mut command, route.scratch(program))
        };
        let manager_flags = [
            &format!(
                "--flex-volume-plugin-dir={}",
                route.scratch("plugins").display()
            ),
            // No kubelet reports on the nodes.
            "--node-monitor-grace-period=1h",
            "--kube-api-qps=500",
        ];
        let controllers = Self {
            scheduler: start("kube-scheduler", &[])?,
            manager: start("kube-controller-manager", &manager_flags)?,
        };
        controllers.schedule_and_collect(route).await?;
        controllers.come_to_rest(route).await?;
        Ok(controllers)
    }

    /// This takes the scheduler, three controllers, and all informers of the garbage collector.
    async fn schedule_and_collect(&self, route: &Route<'_>) -> Result<()> {
        let (admin, name) = (&route.plane.admin, unique("probe"));
        let deployments = "/apis/apps/v1/namespaces/default/deployments";
        let mut deployment = samples::deployment(&name);
        // No kubelet is there to finish a graceful deletion.
        deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0.into();
        admin.create(deployments, &deployment).await?;
        let is_bound = |pods: &[Value]| pods.iter().any(|pod| pod["spec"]["nodeName"].is_string());
        self.until(route, "a scheduled pod", is_bound).await?;
        admin.delete(&format!("{deployments}/{name}")).await?;
        self.until(route, "garbage collection", <[Value]>::is_empty)
            .await
    }

    async fn until(&self, route: &Route<'_>, what: &str, done: fn(&[Value]) -> bool) -> Result<()> {
        let attempt = || async {
            let pods = route
                .plane
                .admin
                .read("/api/v1/namespaces/default/pods")
                .await?;
            wait_for!(done(array(&pods["items"])?), "{pods}");
            Ok(())
        };
        let outcome = self.manager.until(what, attempt).await;
        outcome.with_context(|| self.scheduler.log())
    }

    async fn come_to_rest(&self, route: &Route<'_>) -> Result<()> {
        let attempt = || async {
            let audit = route.plane.control_plane().audit().since_now();
            sleep(QUIET).await;
            let requests = Requests::of(&audit)?;
            let work = requests.of_clients().find(|it| is_work(it));
            wait_for!(work.is_none(), "{work:?}");
            Ok(())
        };
        self.manager.until("the controllers to rest", attempt).await
    }
}
