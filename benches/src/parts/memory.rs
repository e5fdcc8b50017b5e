//! Resident memory.

use crate::{
    fixture::{ALL_PODS, Fixture, Instance},
    load::Meter,
    report::{Figure, MB, Report, number},
    writer,
};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use informerd_tests::{eventually, mask, wait_for};
use std::time::Duration;
use tokio::time::sleep;

/// The limit on resident memory in each mode: this share of the JSON, and 20 MB.
const MODES: [(&str, f64); 2] = [("Resident memory", 1.25), ("With `--compact`", 0.25)];

pub(super) async fn under_churn(report: &mut Report) -> Result<()> {
    let mut fixture = Fixture::start().await?;
    let instances = [
        fixture.informerd(&["--resource=pods"]).await?,
        fixture.informerd(&["--resource=pods", "--compact"]).await?,
    ];
    note(&fixture, &instances, "after the sync", report).await?;

    // More than history has room for.
    let admin = fixture.control_plane().admin();
    let writes = stream::iter(&fixture.pods).map(|pod| writer::touch(&admin, pod));
    writes.buffer_unordered(4).try_collect::<()>().await?;
    note(&fixture, &instances, "after each pod was written", report).await?;

    force_relist(&mut fixture, &instances).await?;
    note(&fixture, &instances, "after a relist", report).await?;

    let server = &instances[0].server;
    server.forget_peak()?;
    let before = server.memory()?.now;
    let lists = try_join_all((0..50).map(|_| server.drain(ALL_PODS)));
    writer::beside(&fixture, &fixture.pods, lists).await?;
    let more = Figure::new((server.memory()?.peak - before) / MB, " MB more");
    let kept = format!(
        "At the peak. {} MB stay resident",
        number((server.memory()?.now - before) / MB)
    );
    report.add("50 full lists at once", more.at_most(50.0), kept);
    Ok(())
}

async fn note(
    fixture: &Fixture,
    instances: &[Instance; 2],
    moment: &str,
    report: &mut Report,
) -> Result<()> {
    let apiserver = fixture.apiserver();
    let (resident, truth) = (
        apiserver.memory()?.now,
        mask::list(&apiserver.fetch(ALL_PODS).await?),
    );
    let json = truth.len() as f64 / MB;
    for (Instance { server, .. }, (mode, share)) in instances.iter().zip(MODES) {
        eventually("the same pods", || async {
            wait_for!(
                mask::list(&server.fetch(ALL_PODS).await?) == truth,
                "they differ"
            );
            Ok(())
        })
        .await?;
        let figure = Figure::new(server.memory()?.now / MB, " MB").at_most(json * share + 20.0);
        let note = format!(
            "{} MB of JSON. The apiserver: {} MB",
            number(json),
            number(resident / MB)
        );
        report.add(format!("{mode}, {moment}"), figure, note);
    }
    Ok(())
}

/// A new apiserver can't resume a watch from before the last write. The instances are held still so
/// that they miss one, and then list as soon as they go on.
pub(super) async fn force_relist(fixture: &mut Fixture, instances: &[Instance]) -> Result<()> {
    let signal = |name| {
        instances
            .iter()
            .try_for_each(|it| it.informerd.process().signal(name))
    };
    signal("STOP")?;
    fixture.cluster.restart().await?;
    writer::touch(&fixture.control_plane().admin(), &fixture.pods[0]).await?;
    fixture.cluster.restart().await?;
    signal("CONT")?;
    for instance in instances {
        instance
            .informerd
            .logged(&["listing again", "pods"])
            .await?;
    }
    Ok(())
}

pub(super) async fn of_a_sidecar(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let types = [
        "configmaps",
        "endpoints",
        "namespaces",
        "serviceaccounts",
        "services",
    ];
    let instance = fixture.informerd(&["--resource", &types.join(",")]).await?;
    for name in types {
        instance.server.fetch(&format!("/api/v1/{name}")).await?;
    }
    // Discovery is read again while the start settles.
    sleep(Duration::from_secs(5)).await;
    let meter = Meter::start(&instance.server)?;
    sleep(Duration::from_secs(30)).await;
    let (cpu, memory) = (meter.share()? * 100.0, instance.server.memory()?.now / MB);
    report.add(
        "An idle sidecar with 5 small types: memory",
        Figure::new(memory, " MB").at_most(24.0),
        "",
    );
    report.add(
        "Its CPU",
        Figure::new(cpu, "% of a core").at_most(0.1),
        "Over 30 s",
    );
    report.add(
        "Its time to be ready",
        Figure::new(instance.sync_time.as_secs_f64(), " s").at_most(1.0),
        "",
    );
    Ok(())
}
