//! What `--record` costs, and that its length costs nothing more.

mod run;

use self::run::{EVENTS_PER_SECOND, Instance, Run, at};
use super::queries::pod_count;
use crate::{
    fixture::{ALL_PODS, PODS},
    load::{self, Meter},
    report::{Figure, MB, Report, number},
};
use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use informerd_tests::{array, mask, text};
use jiff::Timestamp;
use serde_json::Value;

/// The long record is this many times the short one.
const GROWTH: usize = 10;
/// A cost that doesn't grow with the record still varies by this much.
const NOISE: f64 = 1.3;
const REPEATS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct RecordOptions {
    /// The pods in the part `record`
    #[arg(long, default_value_t = PODS, value_parser = pod_count())]
    record_pods: usize,
    /// The changes in the part `record`
    #[arg(long, default_value_t = 1_000_000, value_parser = RangedU64ValueParser::<usize>::from(1000..=2_000_000))]
    record_changes: usize,
}

/// The costs at one length of the record.
struct Sample {
    history: f64,
    memory: f64,
    start: f64,
}

pub(super) async fn measure(report: &mut Report, options: &RecordOptions) -> Result<()> {
    let (pods, changes) = (options.record_pods, options.record_changes);
    let mut run = Run::new(pods).await?;
    cpu_of_an_event(&mut run, changes / 50, report).await?;
    let short = sample(&mut run, changes / GROWTH, changes / GROWTH).await?;
    let long = sample(&mut run, changes, changes / GROWTH).await?;

    let (bytes, pod) = (run.bytes()? as f64, run.mock.listed_row(0).len() as f64);
    let note = format!(
        "All files, after {} restarts of a container in {} pods of about {} bytes",
        number(changes as f64),
        number(pods as f64),
        number(pod)
    );
    let each = Figure::new(bytes / changes as f64, " bytes").at_most(400.0);
    report.add("A pod's update on disk", each, note);
    for (work, [long, short], unit) in [
        (
            "one pod's latest changes",
            [long.history, short.history],
            "ms",
        ),
        ("resident memory", [long.memory, short.memory], "MB"),
        ("the time to start", [long.start, short.start], "s"),
    ] {
        report.add(
            format!("A record ten times as long: {work}"),
            Figure::ratio(long, short).at_most(NOISE),
            format!("{} {unit} against {} {unit}", number(long), number(short)),
        );
    }
    lists(&run, report).await?;
    kills(&run, report).await
}

/// Two instances get the same events at the same time.
async fn cpu_of_an_event(run: &mut Run, events: usize, report: &mut Report) -> Result<()> {
    let plain = run.spawn(run.plain()?).await?;
    let recording = run.spawn(run.recording()?).await?;
    run.until_cached(&plain).await?;
    run.note_moment(&recording).await?;
    // A cache trains a dictionary on its first changes, so the first round doesn't count.
    let mut costs = [0.0; 2];
    for count in [events / 4, events] {
        let meters = [
            Meter::start(&recording.server)?,
            Meter::start(&plain.server)?,
        ];
        run.write_steadily(count).await;
        run.until_cached(&plain).await?;
        run.note_moment(&recording).await?;
        for (cost, meter) in costs.iter_mut().zip(meters) {
            *cost = meter.used(0.0)? * 1e6 / count as f64;
        }
    }
    let [with, without] = costs;
    report.add(
        "An event's CPU with --record, against without",
        Figure::ratio(with, without).at_most(1.5),
        format!(
            "{} µs against {} µs, at {} events a second",
            number(with),
            number(without),
            number(EVENTS_PER_SECOND as f64)
        ),
    );
    recording.informerd.terminate().await.map(drop)
}

/// Lets the record grow to that many `changes`. A pod's history is asked for within the `latest`.
async fn sample(run: &mut Run, changes: usize, latest: usize) -> Result<Sample> {
    let (instance, _) = run.restart().await?;
    run.fill(&instance, changes).await?;
    let memory = instance.server.memory()?.now / MB;
    let history = history(run, &instance, latest).await?;
    instance.informerd.terminate().await?;
    let mut starts = Vec::new();
    for _ in 0..REPEATS {
        let (instance, seconds) = run.restart().await?;
        starts.push(seconds);
        instance.informerd.terminate().await?;
    }
    Ok(Sample {
        history,
        memory,
        start: load::quantile(starts, 0.5),
    })
}

async fn history(run: &Run, instance: &Instance, latest: usize) -> Result<f64> {
    let (pods, revision) = (run.fixture.pods.len(), run.mock.revision());
    let since = run.moments.iter().find(|(_, it)| it + latest >= revision);
    let (since, first) = since.context("no moment")?;
    let (fewest, mut times) = ((revision - first) / pods, Vec::new());
    for _ in 0..10 * REPEATS {
        let row: Value = serde_json::from_str(&run.mock.listed_row(fastrand::usize(..pods)))?;
        let [namespace, name] = ["namespace", "name"].map(|it| &row["object"]["metadata"][it]);
        let (namespace, name) = (text(namespace)?, text(name)?);
        let path = format!(
            "/informerd/changes?types=pods&namespace={namespace}&name={name}&since={since}"
        );
        times.push(load::timed(instance.server.drain(&path)).await?);
        let answer: Value = serde_json::from_slice(&instance.server.fetch(&path).await?)?;
        let count = array(&answer["items"])?.len();
        ensure!(
            (fewest..=fewest + 1).contains(&count),
            "{path} has {count} changes"
        );
    }
    Ok(load::quantile(times, 0.5))
}

/// No moment is read twice while it is timed, since the instance keeps the latest in memory.
async fn lists(run: &Run, report: &mut Report) -> Result<()> {
    let ((instance, _), apiserver) = (run.restart().await?, run.fixture.apiserver());
    let (mut past, mut present) = (Vec::new(), Vec::new());
    apiserver.drain(ALL_PODS).await?;
    for (time, revision) in fastrand::choose_multiple(&run.moments, 3 * REPEATS) {
        let path = at(*time, ALL_PODS);
        past.push(load::timed(instance.server.drain(&path)).await?);
        present.push(load::timed(apiserver.drain(ALL_PODS)).await?);
        let page = instance.server.fetch(&format!("{path}?limit=1")).await?;
        let rest = serde_json::from_slice::<Value>(&page)?["metadata"]["remainingItemCount"].take();
        ensure!(
            mask::list_version(&page) == Some(&revision.to_string())
                && rest == run.fixture.pods.len() - 1,
            "{path} is not the list at {revision}"
        );
    }
    let worst = load::quantile(past.clone(), 1.0);
    let [past, present] = [past, present].map(|it| load::quantile(it, 0.5));
    report.add(
        "All pods at a random moment, against the apiserver's list of the present",
        Figure::ratio(past, present).at_most(1.0),
        format!(
            "Medians of {} ms and {} ms. The slowest moment took {} ms",
            number(past),
            number(present),
            number(worst)
        ),
    );
    instance.informerd.terminate().await.map(drop)
}

async fn kills(run: &Run, report: &mut Report) -> Result<()> {
    let (mut instance, mut losses) = (run.restart().await?.0, Vec::new());
    for _ in 0..REPEATS {
        run.write_steadily(fastrand::usize(2000..3000)).await;
        let killed = Timestamp::now();
        instance.informerd.process().kill();
        instance = run.restart().await?.0;
        let path = format!("/informerd/changes?types=pods&limit=1&since={killed}");
        let answer: Value = serde_json::from_slice(&instance.server.fetch(&path).await?)?;
        let since = text(&answer["covered"][0]["gaps"][0]["since"])?.parse()?;
        losses.push(killed.duration_since(since).as_secs_f64());
    }
    report.add(
        "What SIGKILL loses",
        Figure::new(load::quantile(losses, 1.0), " s").at_most(2.0),
        format!("The worst of {REPEATS}, amid 1,000 events a second"),
    );
    Ok(())
}
