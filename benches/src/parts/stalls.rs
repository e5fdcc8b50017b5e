//! How long a GET takes while the server has heavy work.

use super::memory::force_relist;
use crate::{
    fixture::{ALL_PODS, Fixture},
    load,
    report::{Figure, Report, number},
    server::Server,
    writer,
};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{eventually, wait_for};
use std::time::{Duration, Instant};
use tokio::{runtime::Builder, sync::oneshot, task::spawn_blocking, time::sleep};

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let mut fixture = Fixture::start().await?;
    let instances = [fixture
        .informerd(&["--resource=pods,namespaces", "--gzip=always"])
        .await?];
    let server = &instances[0].server;
    beside_lists(&fixture, server, "", report).await?;

    force_relist(&mut fixture, &instances).await?;
    let namespaces = Vec::from_iter(
        fixture
            .pods
            .iter()
            .map(|it| format!("/api/v1/namespaces/{}", it.namespace)),
    );
    let lists = || {
        let log = instances[0].informerd.log();
        log.lines()
            .filter(|it| it.contains("pods") && it.contains("synced"))
            .count()
    };
    server.warm(&namespaces[0]).await?;
    ensure!(lists() == 1, "the relist was over too soon");
    let relisted = eventually("the relist", || async {
        wait_for!(lists() == 2);
        Ok(())
    });
    gets_beside(
        server,
        namespaces,
        relisted,
        "a relist of another type",
        report,
    )
    .await
}

/// `server` must compress for local clients too. `of` ends the name of the work.
pub(super) async fn beside_lists(
    fixture: &Fixture,
    server: &Server,
    of: &str,
    report: &mut Report,
) -> Result<()> {
    let pods = Vec::from_iter(fixture.pods.iter().map(|it| it.path()));
    for (work, lister) in [
        ("4 full lists", server.clone()),
        (
            "4 full lists with gzip",
            server.with_header("accept-encoding", "gzip"),
        ),
    ] {
        let deadline = Instant::now() + Duration::from_secs(10);
        let lists = try_join_all((0..4).map(async |_| {
            while Instant::now() < deadline {
                lister.drain(ALL_PODS).await?;
            }
            anyhow::Ok(())
        }));
        gets_beside(
            server,
            pods.clone(),
            writer::beside(fixture, &fixture.pods, lists),
            &format!("{work}{of}"),
            report,
        )
        .await?;
    }
    Ok(())
}

pub(super) async fn gets_beside<T>(
    server: &Server,
    paths: Vec<String>,
    work: impl Future<Output = Result<T>>,
    name: &str,
    report: &mut Report,
) -> Result<()> {
    let times = time_gets(server, paths, work).await?;
    let note = format!(
        "The median is {} ms",
        number(load::quantile(times.clone(), 0.5))
    );
    report.add(
        format!("A GET beside {name}, p99"),
        Figure::new(load::quantile(times, 0.99), " ms").at_most(10.0),
        note,
    );
    Ok(())
}

/// The milliseconds of each GET that was sent during `work`. The GETs have a thread of their own,
/// or they would wait for this program's part of the work.
pub(super) async fn time_gets<T>(
    server: &Server,
    paths: Vec<String>,
    work: impl Future<Output = Result<T>>,
) -> Result<Vec<f64>> {
    let (server, (done, mut is_done)) = (server.reconnected(false), oneshot::channel::<()>());
    let gets = async move {
        let mut times = Vec::new();
        server.drain(&paths[0]).await?;
        while is_done.try_recv() == Err(oneshot::error::TryRecvError::Empty) {
            times.push(load::timed(server.drain(&paths[fastrand::usize(..paths.len())])).await?);
            sleep(Duration::from_millis(2)).await;
        }
        anyhow::Ok(times)
    };
    let gets = spawn_blocking(|| {
        Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(gets)
    });
    work.await?;
    drop(done);
    gets.await?
}
