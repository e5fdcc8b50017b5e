//! The share of reads that are hits beside writes through informerd, and under faults.
//!
//! A read waits only 100 ms for a write's event, so these figures need a quiet machine.

use crate::report::{Figure, MB, Report, number};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http::Method;
use informerd_tests::{Client, ControlPlane, Informerd, fault_run, faults::MIB, query, samples};
use serde_json::json;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    time::{Duration, Instant},
};
use tokio::time::{interval, sleep};

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    under_writes(report).await?;
    under_faults(report).await
}

/// Faults fill most of the run, so far fewer reads can be hits.
async fn under_faults(report: &mut Report) -> Result<()> {
    let outcome = fault_run::run().await?;
    report.add(
        "Reads that are hits under random faults",
        Figure::new(outcome.hit_percent(), "%").at_least(40.0),
        format!(
            "Of {} reads, with {} faults",
            outcome.tally.reads, outcome.faults
        ),
    );
    let (early, late) = outcome
        .resident
        .split_at(outcome.resident.len().div_ceil(2));
    let [early, late] =
        [early, late].map(|half| half.iter().max().map_or(f64::NAN, |&peak| peak as f64));
    let bound = 1.1 * early + (4 * MIB) as f64;
    report.add(
        "Peak resident memory in the second half of those faults",
        Figure::new(late / MB, " MB").at_most(bound / MB),
        format!("{} MB in the first half", number(early / MB)),
    );
    Ok(())
}

async fn under_writes(report: &mut Report) -> Result<()> {
    const WRITERS: u32 = 5;
    const ROUNDS: u32 = 12;
    let control_plane = ControlPlane::builder().start().await?;
    let admin = control_plane.admin();
    let namespace = samples::namespace(&admin).await?;
    let mut informerd = Informerd::builder(&control_plane)
        .args([
            "--namespace",
            &namespace,
            "--resource=pods",
            "--allow-writes",
            // The default would also forward each GET of a pod that is deleted just then.
            "--consistency=live",
        ])
        .start()
        .await?;
    informerd.prints_log = false;
    let namespace = format!("/api/v1/namespaces/{namespace}");
    let pods = format!("{namespace}/pods");
    let client = informerd.client();

    let outcomes = RefCell::new(BTreeMap::<String, u32>::new());
    let read = async |seed: u64| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        loop {
            let name = format!("pod-{}", rng.u32(..WRITERS));
            let path = match rng.u8(..3) {
                0 => format!("{pods}/{name}"),
                1 => query::labels(&pods, &format!("app={name}")),
                _ => pods.clone(),
            };
            let response = client.get(&path).await?;
            ensure!(
                response.is_hit() || response.forward_reason().is_some(),
                "{response}"
            );
            let outcome = response.forward_reason().unwrap_or("hit").to_owned();
            *outcomes.borrow_mut().entry(outcome).or_default() += 1;
            sleep(Duration::from_millis(rng.u64(..40))).await;
        }
    };
    let change_other_types = async {
        while admin.patch(&namespace, &samples::change()).await.is_ok() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let started = Instant::now();
    let write = |writer| write_ten_a_second(&client, &pods, format!("pod-{writer}"), ROUNDS);
    let writes: u32 = tokio::select! {
        counts = try_join_all((0..WRITERS).map(write)) => counts?.iter().sum(),
        outcome = try_join_all((0..3).map(&read)) => return outcome.map(drop),
        () = change_other_types => anyhow::bail!("the other type could not be changed"),
    };

    let outcomes = outcomes.take();
    let share = 100.0 * f64::from(*outcomes.get("hit").unwrap_or(&0))
        / f64::from(outcomes.values().sum::<u32>());
    let rate = f64::from(writes) / started.elapsed().as_secs_f64();
    report.add(
        "Reads that are hits under 50 writes a second through informerd",
        Figure::new(share, "%").at_least(95.0),
        format!("At {rate:.0} writes a second: {outcomes:?}"),
    );
    Ok(())
}

/// Takes a pod through its life again and again, and returns the number of writes.
async fn write_ten_a_second(client: &Client, pods: &str, name: String, rounds: u32) -> Result<u32> {
    let (pod, path) = (
        samples::pod(&name, json!({"app": name})),
        format!("{pods}/{name}"),
    );
    let outdated = json!({"metadata": {"resourceVersion": "1"}});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let (mut pace, mut count) = (interval(Duration::from_millis(100)), 0);
    for _ in 0..rounds {
        for (method, path, body, code) in [
            (Method::POST, pods, &pod, 201),
            (Method::PATCH, &path, &samples::change(), 200),
            (Method::PATCH, &path, &outdated, 409),
            (Method::DELETE, &path, &json!({}), 200),
            (Method::POST, pods, &pod, 201),
            (Method::PATCH, &path, &samples::change(), 200),
            (Method::POST, &format!("{path}/eviction"), &eviction, 201),
        ] {
            pace.tick().await;
            client.send(method, path, Some(body)).await?.code(code)?;
            count += 1;
        }
    }
    Ok(count)
}
