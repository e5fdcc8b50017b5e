//! What it costs to learn what is broken: in an assistant's bytes, and in time on a large cluster.

#[cfg(target_os = "linux")]
mod bytes;

use super::queries::COPIES;
use crate::{
    etcd,
    fixture::{ALL_PODS, Fixture},
    load,
    report::{Figure, MB, Report, number},
    server::Server,
};
use anyhow::{Result, ensure};
use informerd_tests::source::Json;
use serde_json::{Value, json};
use std::time::Instant;

/// One pod in this many is crashing, each under another owner.
const RARITY: usize = 100;

pub(super) async fn measure(report: &mut Report, originals: usize) -> Result<()> {
    #[cfg(target_os = "linux")]
    bytes::measure(report)?;

    let mut fixture = Fixture::with_pods(originals).await?;
    let admin = fixture.control_plane().admin();
    for pod in fixture.pods.iter().step_by(RARITY) {
        let mut patch = pod.status();
        let container = &mut patch["status"]["containerStatuses"][0];
        container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        container["lastState"] = json!({"terminated": {"exitCode": 1}});
        (container["restartCount"], container["ready"]) = (json!(7), json!(false));
        admin
            .patch(&format!("{}/status", pod.path()), &patch)
            .await?;
    }
    let entries = etcd::pods(fixture.control_plane()).await?;
    etcd::copy_pods(&mut fixture.cluster, &entries, 1..COPIES).await?;
    let [pods, crashing] =
        [originals, originals.div_ceil(RARITY)].map(|it| it * usize::from(COPIES));

    let (apiserver, mut lists, mut length) = (fixture.apiserver(), Vec::new(), 0);
    for _ in 0..3 {
        let started = Instant::now();
        length = apiserver.drain(ALL_PODS).await?;
        lists.push(started.elapsed().as_secs_f64() * 1e3);
    }
    let list = load::quantile(lists, 0.5);

    let instance = fixture.informerd(&["--resource=pods"]).await?;
    let first = problems(&instance.server, crashing).await?;
    let mut repeats = Vec::new();
    for _ in 0..9 {
        repeats.push(problems(&instance.server, crashing).await?);
    }
    for (when, time) in [
        ("for the first time", first),
        ("again", load::quantile(repeats, 0.5)),
    ] {
        report.add(
            format!(
                "A plain LIST of {} pods, against `problems` asked {when}",
                number(pods as f64)
            ),
            Figure::ratio(list, time).at_least(30.0),
            format!(
                "{} ms for {} MB, against {} ms. {} are crashing, and only pods are cached",
                number(list),
                number(length as f64 / MB),
                number(time),
                number(crashing as f64)
            ),
        );
    }
    Ok(())
}

/// The milliseconds of an answer, which must have a row for each crashing pod.
async fn problems(server: &Server, crashing: usize) -> Result<f64> {
    let started = Instant::now();
    let answer = server.fetch("/informerd/problems?limit=10000").await?;
    let time = started.elapsed().as_secs_f64() * 1e3;
    let answer: Value = serde_json::from_slice(&answer)?;
    let rows = answer["items"].items();
    ensure!(
        rows.len() == crashing && rows.iter().all(|it| it["reason"] == "CrashLoopBackOff"),
        "{} problems, where {crashing} pods crash",
        rows.len()
    );
    Ok(time)
}
