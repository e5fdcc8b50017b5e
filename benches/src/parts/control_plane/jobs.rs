//! CI jobs that look at their namespace with kubectl, one after the other. Each has a new token,
//! and nothing in kubectl's cache.

use super::{
    route::{Needs, Route},
    trial::{Spent, Trial},
};
use crate::pod::{PER_APP, PER_NAMESPACE};
use anyhow::{Result, ensure};
use informerd_tests::kubectl;

const JOBS: usize = 10;

pub(super) async fn run(trial: Trial<'_>) -> Result<Spent> {
    let namespace = &trial.plane.pods[0].namespace;
    let tokens = trial.plane.tokens(1 + JOBS, Some(namespace)).await?;
    let first = async |route: &Route| job(route, &tokens[0]).await;
    let warm = trial.first_use(Needs::Callers, first).await?;
    let jobs = async |route: &Route| {
        for token in &tokens[1..] {
            job(route, token).await?;
        }
        Ok(())
    };
    Ok(warm.measure(jobs).await?.0)
}

async fn job(route: &Route<'_>, token: &str) -> Result<()> {
    let kubeconfig = route.write(&route.caller(token))?;
    let (pod, apps) = (&route.plane.pods[0], PER_NAMESPACE / PER_APP);
    for (what, expected) in [
        (&["replicasets"][..], apps),
        (&["pods"], PER_NAMESPACE),
        (&["pod", &pod.name, "--output=jsonpath={.status.phase}"], 1),
        (&["services"], apps),
    ] {
        let args = [
            &["get", "--no-headers", "--namespace", &pod.namespace],
            what,
        ]
        .concat();
        let lines = kubectl(&kubeconfig, &args).await?.lines().count();
        ensure!(lines == expected, "kubectl {args:?} printed {lines} lines");
    }
    Ok(())
}
