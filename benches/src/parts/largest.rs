//! The largest cluster that Kubernetes supports, from a [mock], under a low limit.

use crate::{
    cluster::until_answered,
    fixture::{ALL_PODS, Fixture},
    mock::{self, Mock, Update},
    report::{Figure, Report, number},
    server::{Kind, Server, next_chunk},
};
use anyhow::{Result, ensure};
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{try_join, try_join_all},
    stream,
};
use informerd_tests::Informerd;
use serde_json::Value;
use std::{
    cell::Cell,
    time::{Duration, Instant},
};
use tokio::time::{interval, timeout};

const PODS: usize = 150_000;
const NODES: usize = 5000;
/// The real pods that the mock copies.
const ORIGINALS: usize = 3000;
const EVENTS_PER_SECOND: usize = 1000;
/// Long enough to fill the history.
const SECONDS: usize = 30;
const MIB: f64 = 1_048_576.0;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::with_pods(ORIGINALS).await?;
    let plane = fixture.control_plane();
    let mock = Mock::start(plane, PODS, NODES, Update::OnlyTheVersion).await?;
    let started = Instant::now();
    let mut informerd = Informerd::builder(plane)
        .kubeconfig(mock.kubeconfig(plane))
        .args(["--resource=pods", "--memory-limit=512MiB"])
        .spawn()
        .await?;
    until_answered(&informerd.client(), "/informerd/readyz").await?;
    let sync_time = number(started.elapsed().as_secs_f64());
    let (url, pids) = (informerd.url().into(), vec![informerd.pid()]);
    let server = fixture.server(Kind::Informerd, url, pids);
    let sync_cpu = number(server.cpu()?.as_secs_f64());
    check_copies(&server, &mock).await?;
    let json = number(server.drain(ALL_PODS).await? as f64 / MIB);
    let memory = server.memory()?;
    report.add(
        "150,000 pods from a mock upstream, under a limit of 512 MiB: peak memory",
        Figure::new(memory.peak / MIB, " MiB").promised_at_most(512.0),
        format!(
            "{} MiB stay, for {json} MiB of JSON. The sync took {sync_time} s, and {sync_cpu} s of CPU",
            number(memory.now / MIB)
        ),
    );

    let (cores, rate) = watch_by_node(&server, &mock).await?;
    report.add(
        "With 5,000 watchers by node and 1,000 events a second: CPU",
        Figure::new(cores, " cores").at_most(1.0),
        format!(
            "Each has a connection without TLS, and got all its events. {} arrived a second",
            number(rate)
        ),
    );
    report.add(
        "Their peak memory",
        Figure::new(server.memory()?.peak / MIB, " MiB").promised_at_most(512.0),
        "",
    );
    informerd.prints_log = false;
    Ok(())
}

/// Compressed pods must come out as they went in.
async fn check_copies(server: &Server, mock: &Mock) -> Result<()> {
    for index in (0..PODS).step_by(1499) {
        let row: Value = serde_json::from_str(&mock.listed_row(index))?;
        let text = |name| row["object"]["metadata"][name].as_str().unwrap_or_default();
        let (namespace, name) = (text("namespace"), text("name"));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let held: Value = serde_json::from_slice(&server.warm(&path).await?)?;
        ensure!(held == row["object"], "{path} differs");
    }
    Ok(())
}

/// Returns the cores that informerd needs at the wanted rate of events, and the rate that the machine
/// allowed.
async fn watch_by_node(server: &Server, mock: &Mock) -> Result<(f64, f64)> {
    let from = mock.revision();
    let open = async |index| {
        let selector = format!("fieldSelector=spec.nodeName%3D{}", mock::node(index));
        let path = format!("{ALL_PODS}?watch=true&resourceVersion={from}&{selector}");
        server.reconnected(false).open(&path).await
    };
    let opened = stream::iter(0..NODES).map(&open).buffer_unordered(50);
    let mut watches: Vec<_> = opened.try_collect().await?;

    let (before, began, arrived) = (server.cpu()?, Instant::now(), Cell::new(0));
    let write = async {
        let mut ticks = interval(Duration::from_secs(1) / EVENTS_PER_SECOND as u32);
        for written in 0..SECONDS * EVENTS_PER_SECOND {
            ticks.tick().await;
            // On a busy machine the cache would fall behind, and rightly end its watches.
            while written > arrived.get() + EVENTS_PER_SECOND / 4 {
                ticks.tick().await;
            }
            mock.write(1);
        }
    };
    // The events visit the nodes in turns.
    let read = try_join_all(watches.iter_mut().map(async |watch| {
        let mut events = 0;
        while events < SECONDS * EVENTS_PER_SECOND / NODES {
            let count = memchr::memchr_iter(b'\n', &next_chunk(watch).await?).count();
            arrived.update(|it| it + count);
            events += count;
        }
        anyhow::Ok(())
    }));
    let patience = Duration::from_secs(10 * SECONDS as u64);
    timeout(patience, try_join(write.map(Ok), read)).await??;
    let cores = (server.cpu()? - before).as_secs_f64() / SECONDS as f64;
    Ok((cores, arrived.get() as f64 / began.elapsed().as_secs_f64()))
}
