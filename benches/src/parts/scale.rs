//! Large clusters.

use super::{requests::query::Query, stalls};
use crate::{
    cluster::until_answered,
    etcd::{self, Entry},
    fixture::{ALL_PODS, Fixture, Instance, PODS},
    load::{self, Meter, ROUNDS},
    report::{Figure, MB, Report, number},
    server::Server,
    writer,
};
use anyhow::{Result, ensure};
use informerd_tests::{mask, query, same_bytes};
use serde_json::json;

/// An instance on a cluster of some size.
struct Sample {
    sync_time: f64,
    sync_cpu: f64,
    /// The CPU that the apiserver spent on the sync.
    upstream_cpu: f64,
    memory: f64,
    /// The CPU of each selective query.
    costs: Vec<f64>,
}

pub(super) async fn pods(report: &mut Report) -> Result<()> {
    let mut fixture = Fixture::start().await?;
    let originals = etcd::pods(fixture.control_plane()).await?;
    let small = sample(&fixture, 1).await?.1;
    for copies in [1..10, 10..15] {
        let factor = copies.end;
        etcd::copy_pods(&mut fixture.cluster, &originals, copies).await?;
        let (instance, large) = sample(&fixture, factor.into()).await?;

        let (pods, factor) = (number(PODS as f64 * f64::from(factor)), f64::from(factor));
        let ratios = large
            .costs
            .iter()
            .zip(&small.costs)
            .map(|(large, small)| large / small);
        let dearest = Figure::new(ratios.fold(0.0, f64::max), "x").at_most(1.5);
        report.add(
            format!("{pods} pods, against 10,000: a selective query"),
            dearest,
            "The worst of GET, label, node and namespace",
        );
        let against = |of: fn(&Sample) -> f64| {
            format!("{} s against {} s", number(of(&large)), number(of(&small)))
        };
        let note = format!(
            "{}. informerd's CPU: {}. The apiserver's: {}",
            against(|it| it.sync_time),
            against(|it| it.sync_cpu),
            against(|it| it.upstream_cpu)
        );
        report.add(
            "The time to sync",
            Figure::ratio(large.sync_time, small.sync_time).at_most(factor),
            note,
        );
        let note = format!(
            "{} MB. The apiserver: {} MB",
            number(large.memory / MB),
            number(fixture.apiserver().memory()?.now / MB)
        );
        report.add(
            "Resident memory",
            Figure::ratio(large.memory, small.memory).at_most(factor),
            note,
        );
        stalls::beside_lists(
            &fixture,
            &instance.server,
            &format!(", on {pods} pods"),
            report,
        )
        .await?;
    }
    Ok(())
}

async fn sample(fixture: &Fixture, copies: usize) -> Result<(Instance, Sample)> {
    let apiserver = fixture.apiserver();
    let upstream = Meter::start(&apiserver)?;
    let instance = fixture
        .informerd(&["--resource=pods", "--gzip=always"])
        .await?;
    let upstream_cpu = upstream.used(0.0)?;
    let server = &instance.server;
    let (sync_cpu, memory) = (server.cpu()?.as_secs_f64(), server.memory()?.now);
    let page: serde_json::Value =
        serde_json::from_slice(&server.fetch(&format!("{ALL_PODS}?limit=1")).await?)?;
    ensure!(
        page["metadata"]["remainingItemCount"] == copies * PODS - 1,
        "it holds too few: {}",
        page["metadata"]
    );

    let mut queries = Vec::from_iter(
        Query::all(&fixture.pods)
            .into_iter()
            .filter(|it| it.pods < PODS),
    );
    for query in &mut queries {
        // The same number of variants, from all over the cluster.
        for (index, path) in query.paths.iter_mut().enumerate() {
            *path = String::from_utf8(crate::pod::renamed(
                path.clone().into(),
                (index % copies) as u8,
            ))?;
        }
        for path in query.paths.iter().take(15) {
            same_bytes(
                &mask::list(&apiserver.fetch(path).await?),
                &mask::list(&server.fetch(path).await?),
            )?;
        }
    }
    let rested = writer::cost(fixture, std::slice::from_ref(server)).await?;
    let costs = async {
        let mut costs = Vec::new();
        for query in &queries {
            let read = async |server: &Server, turn: usize| {
                server
                    .drain(&query.paths[turn % query.paths.len()])
                    .await
                    .map(drop)
            };
            costs.extend(load::measure(&rested, query.connections(), 2 * ROUNDS, read).await?);
        }
        Ok(costs)
    };
    let sample = Sample {
        sync_time: instance.sync_time.as_secs_f64(),
        sync_cpu,
        upstream_cpu,
        memory,
        costs: writer::beside(fixture, &fixture.pods, costs).await?,
    };
    Ok((instance, sample))
}

pub(super) async fn config_maps(report: &mut Report) -> Result<()> {
    const ALL: &str = "/api/v1/configmaps";
    let mut fixture = Fixture::start().await?;
    let entry = |index: usize| {
        let labels = json!({"app": format!("app-{}", index / 20), "tier": "web"});
        let namespace = format!("team-{:03}", index % 50);
        Ok(Entry::config_map(
            &namespace,
            index,
            labels,
            &index.to_string(),
        ))
    };
    fixture.control_plane().stop_apiserver();
    etcd::put(fixture.control_plane(), (0..300_000).map(entry)).await?;
    fixture.cluster.restart().await?;
    until_answered(
        &fixture.control_plane().admin(),
        &format!("{ALL}?resourceVersion=0&labelSelector=absent"),
    )
    .await?;
    let instance = fixture.informerd(&["--resource=configmaps"]).await?;

    let memory = number(instance.server.memory()?.now / MB);
    for (work, selectors) in [
        (
            "300,000 ConfigMaps: a selector that matches nothing, wall time",
            &["app=none", "absent", "tier=web,app in (x,y)"][..],
        ),
        (
            "One that only negates",
            &["tier=web,!app", "tier,tier!=web"],
        ),
    ] {
        let mut medians = Vec::new();
        for selector in selectors {
            let path = query::labels(ALL, selector);
            same_bytes(
                &mask::list(&fixture.apiserver().fetch(&path).await?),
                &mask::list(&instance.server.fetch(&path).await?),
            )?;
            let mut times = Vec::new();
            for _ in 0..100 {
                times.push(load::timed(instance.server.drain(&path)).await?);
            }
            medians.push(load::quantile(times, 0.5));
        }
        let note = format!(
            "The worst of `{}`. {memory} MB resident",
            selectors.join("`, `")
        );
        report.add(
            work,
            Figure::new(load::quantile(medians, 1.0), " ms").at_most(1.0),
            note,
        );
    }
    Ok(())
}
