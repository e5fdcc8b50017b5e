//! What it takes to fill a cache: from a list, and from `--cache-dir`.

use crate::{
    cluster::until_answered,
    etcd,
    fixture::{ALL_PODS, Fixture, PODS},
    load,
    report::{Figure, MB, Report, number},
    server::Kind,
    writer,
};
use anyhow::{Result, ensure};
use informerd_tests::{Credentials, Informerd, Scratch, version};
use std::{fs, path::Path, time::Instant};

const RUNS: usize = 5;

pub(super) async fn from_a_list(report: &mut Report, baseline: Option<&Path>) -> Result<()> {
    let (fixture, binary) = (Fixture::start().await?, Informerd::binary()?);
    let sync = async |kind, binary| {
        let instance = fixture.instance(kind, binary, &["--resource=pods"]).await?;
        let cpu = instance.server.cpu()?.as_secs_f64() * 1e6 / PODS as f64;
        instance.server.fetch(&fixture.pods[0].path()).await?;
        anyhow::Ok((instance.sync_time.as_secs_f64(), cpu))
    };
    let [mut lists, mut times, mut costs, mut baseline_costs] = [const { Vec::new() }; 4];
    for _ in 0..RUNS {
        lists.push(load::timed(fixture.apiserver().drain(ALL_PODS)).await? / 1e3);
        let (time, cpu) = sync(Kind::Informerd, &binary).await?;
        times.push(time);
        costs.push(cpu);
        if let Some(baseline) = baseline {
            baseline_costs.push(sync(Kind::Baseline, baseline).await?.1);
        }
    }
    let [list, time, cpu] = [lists, times, costs].map(|samples| load::quantile(samples, 0.5));
    report.add(
        "The time to sync 10,000 pods, against one plain LIST",
        Figure::ratio(time, list).at_most(1.5),
        format!("{} s against {} s", number(time), number(list)),
    );
    report.add(
        "The CPU for each pod",
        Figure::new(cpu, " µs"),
        "With the start of the process",
    );
    if baseline.is_some() {
        let baseline = load::quantile(baseline_costs, 0.5);
        report.add(
            "The CPU for each pod, of the baseline's",
            Figure::of_baseline(cpu, baseline),
            format!("The baseline: {} µs", number(baseline)),
        );
    }
    Ok(())
}

pub(super) async fn from_a_file(report: &mut Report) -> Result<()> {
    let mut fixture = Fixture::start().await?;
    let originals = etcd::pods(fixture.control_plane()).await?;
    etcd::copy_pods(&mut fixture.cluster, &originals, 1..10).await?;

    let (plane, dir) = (fixture.control_plane(), Scratch::new()?);
    let start = async || {
        let began = Instant::now();
        let kubeconfig = plane.kubeconfig(Credentials::Token(fixture.token.clone()));
        let builder = Informerd::builder(plane)
            .kubeconfig(kubeconfig)
            .args(["--resource=pods", "--cache-dir"]);
        let mut informerd = builder.arg(dir.join("caches")).spawn().await?;
        informerd.prints_log = false;
        until_answered(&informerd.client(), "/informerd/readyz").await?;
        anyhow::Ok((informerd, began.elapsed().as_secs_f64()))
    };
    let (mut informerd, listed) = start().await?;
    let mut times = Vec::new();
    for run in 0..3 {
        ensure!(informerd.terminate().await?.success());
        let changed = &fixture.pods[run * 100..][..100];
        for pod in changed {
            writer::touch(&plane.admin(), pod).await?;
        }
        let seconds;
        (informerd, seconds) = start().await?;
        times.push(seconds);
        let last = changed[99].path();
        let served = informerd.client().get(&last).await?.hit()?.json()?;
        ensure!(
            version(&served) == version(&plane.admin().read(&last).await?),
            "it has not caught up"
        );
        ensure!(!informerd.log().contains("synced"), "it has listed");
    }
    let sizes = fs::read_dir(dir.join("caches"))?.map(|entry| Ok(entry?.metadata()?.len()));
    let (size, resumed) = (
        sizes.sum::<Result<u64>>()? as f64,
        load::quantile(times, 0.5),
    );
    report.add(
        "100,000 pods: how much sooner it is ready from `--cache-dir` than from a list",
        Figure::ratio(listed, resumed).at_least(10.0),
        format!(
            "{} s against {} s, with 100 changes to catch up on. The files take {} MB",
            number(resumed),
            number(listed),
            number(size / MB)
        ),
    );
    Ok(())
}
