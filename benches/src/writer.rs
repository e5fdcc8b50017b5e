//! Writes to the pods, straight to the apiserver.

use crate::{
    fixture::Fixture,
    load::{self, Rested},
    pod::Pod,
    server::Server,
};
use anyhow::Result;
use informerd_tests::Client;
use serde_json::json;
use std::{convert::Infallible, time::Duration};
use tokio::time::{MissedTickBehavior, interval};

pub(crate) const WRITES_PER_SECOND: u32 = 20;

/// Gives `pod` a new version of the same length.
pub(crate) async fn touch(admin: &Client, pod: &Pod) -> Result<()> {
    let checksum = format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
    let patch = json!({"metadata": {"annotations": {"checksum/config": checksum}}});
    let path = format!("{}?fieldManager=kube-controller-manager", pod.path());
    admin.patch(&path, &patch).await.map(drop)
}

/// Measures the CPU that the writes cost each of `servers` with no readers.
pub(crate) async fn cost(fixture: &Fixture, servers: &[Server]) -> Result<Vec<Rested>> {
    // Each cache trains a dictionary once, on its first megabyte of history. That is a cost of
    // writes too, which the first measurement would pay.
    let admin = fixture.control_plane().admin();
    for pod in &fixture.pods[..400] {
        touch(&admin, pod).await?;
    }
    beside(fixture, &fixture.pods, load::rest(servers)).await
}

/// Does `work` while some of `pods` are written [`WRITES_PER_SECOND`] times a second.
pub(crate) async fn beside<T>(
    fixture: &Fixture,
    pods: &[Pod],
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Err(error): Result<Infallible> = tokio::select! {
        outcome = work => return outcome,
        outcome = keep_writing(fixture.control_plane().admin(), pods) => outcome,
    };
    Err(error)
}

async fn keep_writing(admin: Client, pods: &[Pod]) -> Result<Infallible> {
    let mut ticks = interval(Duration::from_secs(1) / WRITES_PER_SECOND);
    // Writes that a busy apiserver delays are made up for, so that the rate holds overall.
    ticks.set_missed_tick_behavior(MissedTickBehavior::Burst);
    loop {
        ticks.tick().await;
        touch(&admin, &pods[fastrand::usize(..pods.len())]).await?;
    }
}
