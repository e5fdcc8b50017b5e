//! Streaming lists, many watchers, and the delay of an event.

use crate::{
    fixture::{ALL_PODS, Fixture, PODS},
    load::{self, Meter, ROUNDS, Rested},
    pod::{self, Pod},
    report::{Figure, Report, number},
    server::{Kind, Server, next_chunk},
    writer,
};
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::body::Incoming;
use informerd_tests::{eventually, version, wait_for};
use std::{
    cell::Cell,
    time::{Duration, Instant},
};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};

const WINDOW: Duration = Duration::from_secs(10);

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let instance = fixture.informerd(&["--resource=pods"]).await?;
    let servers = [fixture.apiserver(), instance.server.clone()];
    let rested = writer::cost(&fixture, &servers).await?;
    fan_out(&fixture, &rested, report).await?;
    streaming_lists(&fixture, &rested, report).await?;
    delay(&fixture, &servers, report).await?;
    bystanders(&fixture, &instance.server, report).await
}

/// Open watches, each read by a task that notes when its events arrive.
pub(super) struct Watchers {
    tasks: JoinSet<Result<()>>,
    arrivals: mpsc::UnboundedReceiver<(usize, Instant)>,
}

impl Watchers {
    /// One for each query, each on a connection of its own.
    pub(super) async fn open(server: &Server, from: u64, queries: &[String]) -> Result<Self> {
        let server = &server.reconnected(false);
        let open = async |query| {
            server
                .open(&format!(
                    "{ALL_PODS}?watch=true&resourceVersion={from}&{query}"
                ))
                .await
        };
        let bodies: Vec<Incoming> = stream::iter(queries)
            .map(&open)
            .buffered(16)
            .try_collect()
            .await?;
        let (mut tasks, (sender, arrivals)) = (JoinSet::new(), mpsc::unbounded_channel());
        for mut body in bodies {
            let (sender, mut events) = (sender.clone(), 0..);
            tasks.spawn(async move {
                loop {
                    let chunk = next_chunk(&mut body).await?;
                    for (_, event) in memchr::memchr_iter(b'\n', &chunk).zip(&mut events) {
                        sender.send((event, Instant::now()))?;
                    }
                }
            });
        }
        Ok(Self { tasks, arrivals })
    }

    /// When each event arrived since the last call, and how many its watcher had before it.
    pub(super) fn take(&mut self) -> Result<Vec<(usize, Instant)>> {
        if let Some(ended) = self.tasks.try_join_next() {
            ended??;
        }
        Ok(std::iter::from_fn(|| self.arrivals.try_recv().ok()).collect())
    }
}

pub(super) async fn now(fixture: &Fixture) -> Result<u64> {
    Ok(version(
        &fixture
            .control_plane()
            .admin()
            .read("/api/v1/pods?limit=1")
            .await?,
    ))
}

pub(super) async fn write_for_a_while(fixture: &Fixture, pods: &[Pod]) -> Result<()> {
    writer::beside(fixture, pods, async {
        sleep(WINDOW).await;
        Ok(())
    })
    .await
}

async fn fan_out(fixture: &Fixture, servers: &[Rested], report: &mut Report) -> Result<()> {
    const WATCHERS: usize = 1000;
    let (mut costs, mut sizes) = (Vec::new(), Vec::new());
    for Rested { server, idle } in servers {
        let before = server.memory()?.now;
        let mut watchers =
            Watchers::open(server, now(fixture).await?, &vec![String::new(); WATCHERS]).await?;
        let meter = Meter::start(server)?;
        write_for_a_while(fixture, &fixture.pods).await?;
        let (used, delivered) = (meter.used(*idle)?, watchers.take()?.len());
        // The last few are still on their way, and a busy apiserver takes the writes late.
        let written = WINDOW.as_secs() as usize * writer::WRITES_PER_SECOND as usize;
        ensure!(
            delivered > WATCHERS * written / 2,
            "only {delivered} events arrived"
        );
        costs.push(used * 1e6 / delivered as f64);
        sizes.push((server.memory()?.now - before) / 1024.0 / WATCHERS as f64);
    }
    let note = format!(
        "{} µs, and the apiserver {} µs",
        number(costs[1]),
        number(costs[0])
    );
    report.add(
        "1,000 watchers of all pods: less CPU for each delivered event",
        Figure::ratio(costs[0], costs[1]).at_least(2.5),
        note,
    );
    report.add(
        "Memory for each of them",
        Figure::new(sizes[1], " KiB").at_most(40.0),
        "With its own TLS connection",
    );
    Ok(())
}

async fn streaming_lists(fixture: &Fixture, servers: &[Rested], report: &mut Report) -> Result<()> {
    let events = async |server: &Server| {
        let mut whole = Vec::new();
        drop(
            server
                .stream(ALL_PODS, |chunk| whole.extend_from_slice(chunk))
                .await?,
        );
        let mut lines = Vec::from_iter(
            whole
                .split(|byte| *byte == b'\n')
                .take(PODS)
                .map(<[u8]>::to_vec),
        );
        lines.sort();
        anyhow::Ok(lines)
    };
    let length: usize = eventually("the same events", || async {
        let expected = events(&servers[0].server).await?;
        wait_for!(
            expected.len() == PODS && expected == events(&servers[1].server).await?,
            "they differ"
        );
        Ok(expected.iter().map(Vec::len).sum())
    })
    .await?;
    // The apiserver may end a watch that falls behind within its initial state. What it had sent
    // by then counts as its share of a list.
    let shares = [const { Cell::new((0.0, 0.0)) }; 2];
    let list = async |server: &Server, _| {
        let (mut found, share) = (0, &shares[usize::from(server.kind == Kind::Informerd)]);
        let outcome = server.stream(ALL_PODS, |chunk| found += chunk.len()).await;
        ensure!(
            server.kind == Kind::Apiserver || (outcome.is_ok() && found >= length),
            "a streaming list had only {found} bytes"
        );
        share.update(|(sum, count)| (sum + found as f64 / length as f64, count + 1.0));
        Ok(())
    };
    let mut costs = writer::beside(
        fixture,
        &fixture.pods,
        load::measure(servers, 1, ROUNDS, list),
    )
    .await?;
    for (cost, (sum, count)) in costs.iter_mut().zip(shares.map(Cell::into_inner)) {
        *cost *= count / sum;
    }
    let note = format!(
        "{} ms, and the apiserver {} ms",
        number(costs[1] / 1e3),
        number(costs[0] / 1e3)
    );
    report.add(
        "A streaming list of all pods: less CPU",
        Figure::ratio(costs[0], costs[1]).at_least(20.0),
        note,
    );
    Ok(())
}

/// The apiserver's own figure shows how far apart 100 watchers get an event with no proxy at all.
async fn delay(
    fixture: &Fixture,
    [apiserver, informerd]: &[Server; 2],
    report: &mut Report,
) -> Result<()> {
    let [p99, median] = delays(fixture, apiserver, informerd).await?;
    let [direct, _] = delays(fixture, apiserver, apiserver).await?;
    let note = format!(
        "The median is {} ms. With the 100 on the apiserver itself, the p99 is {} ms",
        number(median),
        number(direct)
    );
    report.add(
        "Delay added to an event with 100 watchers, p99",
        Figure::new(p99, " ms").at_most(5.0),
        note,
    );
    Ok(())
}

/// From when one watcher of the apiserver has an event to when each of 100 of `server` has it: the
/// 99th percentile and the median.
async fn delays(fixture: &Fixture, apiserver: &Server, server: &Server) -> Result<[f64; 2]> {
    let from = now(fixture).await?;
    let mut first = Watchers::open(apiserver, from, &[String::new()]).await?;
    let mut others = Watchers::open(server, from, &vec![String::new(); 100]).await?;
    for _ in 0..3 {
        write_for_a_while(fixture, &fixture.pods).await?;
    }
    let first = first.take()?;
    let late = |(event, at): (usize, Instant)| {
        Some(at.duration_since(first.get(event)?.1).as_secs_f64() * 1e3)
    };
    let delays = Vec::from_iter(others.take()?.into_iter().filter_map(late));
    Ok([0.99, 0.5].map(|share| load::quantile(delays.clone(), share)))
}

/// The whole cost of an event, with its two watchers alone and among 4,998 others.
async fn bystanders(fixture: &Fixture, server: &Server, report: &mut Report) -> Result<()> {
    const EACH: usize = 2500;
    let pods = |step| (0..EACH).map(move |index| Pod::new(index * step, EACH * pod::PER_NODE));
    let by_node = pods(1).map(|pod| format!("fieldSelector=spec.nodeName%3D{}", pod.node));
    let by_label = pods(pod::PER_APP).map(|pod| format!("labelSelector=app%3D{}", pod.app.name));
    let all = Vec::from_iter(by_node.zip(by_label).flat_map(<[String; 2]>::from));
    let mut costs = [0.0; 2];
    for (queries, cost) in [&all[..2], &all].into_iter().zip(&mut costs) {
        let mut watchers = Watchers::open(server, now(fixture).await?, queries).await?;
        // Each new connection has a timer for its first ten seconds, which is no cost of an event.
        sleep(Duration::from_secs(11)).await;
        let meter = Meter::start(server)?;
        for _ in 0..2 {
            write_for_a_while(fixture, &fixture.pods[..1]).await?;
        }
        let events = watchers.take()?.len() / 2;
        *cost = meter.used(0.0)? * 1e6 / events as f64;
    }
    let note = format!("{} µs, from its arrival on", number(costs[1]));
    report.add(
        "An event among 5,000 watchers of a node or a label, against its two alone",
        Figure::ratio(costs[1], costs[0]).at_most(1.5),
        note,
    );
    Ok(())
}
