//! What everyday clients cost the control plane, directly and through informerd.
//!
//! Each workload runs both ways at the same time, each way on a control plane of its own. More
//! control planes idle beside them. Their CPU is subtracted, and their differences are the noise.

mod controllers;
mod informer;
mod informers;
mod jobs;
mod objects;
mod plane;
mod poller;
mod prometheus;
mod requests;
mod route;
mod rows;
mod sidecars;
mod trial;
mod window;
mod workload;

use self::{
    plane::{Plane, Size},
    route::Way,
    rows::Comparison,
    trial::{Spent, Trial},
    window::Window,
    workload::Workload,
};
use crate::report::Report;
use anyhow::{Context, Result};
use clap::ValueEnum;
use futures_util::future::{try_join, try_join_all};
use std::time::Duration;

const IDLE_PLANES: usize = 4;

#[derive(clap::Args)]
pub(crate) struct ControlPlaneOptions {
    /// The clusters in the part `control-plane` [default: both]
    #[arg(long, value_name = "SIZE", value_delimiter = ',')]
    clusters: Vec<Size>,
    /// The workloads in the part `control-plane` [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// How long its steady workloads run. Go collects garbage every two minutes, so more is noisier
    #[arg(long, value_name = "SECONDS", default_value_t = 115, value_parser = 40..3000)]
    steady_for: i64,
}

pub(super) async fn measure(report: &mut Report, options: &ControlPlaneOptions) -> Result<()> {
    let steady_for = Duration::from_secs(options.steady_for.unsigned_abs());
    for &size in or_all(&options.clusters) {
        let batches = batches(or_all(&options.workloads), size);
        let Some(widest) = batches.iter().map(Vec::len).max() else {
            continue;
        };
        let planes = Plane::start_many(size, IDLE_PLANES + 2 * widest).await?;
        for batch in batches {
            // The controllers are first and leave objects behind, so later batches take the last.
            let (idle, busy) = planes.split_at(IDLE_PLANES);
            let busy = &busy[busy.len() - 2 * batch.len()..];
            let comparisons = compare(&batch, idle, busy, steady_for);
            for comparison in plane::while_revisions_move(&planes, comparisons).await? {
                comparison.add_to(report, size, steady_for);
            }
        }
    }
    Ok(())
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    match chosen {
        [] => T::value_variants(),
        _ => chosen,
    }
}

/// The groups of workloads that run at the same time.
fn batches(workloads: &[Workload], size: Size) -> Vec<Vec<Workload>> {
    let fitting = workloads.iter().filter(|it| it.runs_on(size));
    let (together, alone): (Vec<_>, Vec<_>) = fitting.partition(|it| it.shares_a_window());
    let alone = alone.into_iter().map(|it| vec![it]);
    let batches = [together].into_iter().chain(alone);
    batches.filter(|batch| !batch.is_empty()).collect()
}

async fn compare(
    workloads: &[Workload],
    idle: &[Plane],
    busy: &[Plane],
    steady_for: Duration,
) -> Result<Vec<Comparison>> {
    let window = &Window::new(idle.len() + 2 * workloads.len());
    let run = async |workload: Workload, way, plane| {
        let trial = Trial::new(plane, way, window);
        let spent = workload.run(trial, steady_for).await;
        let spent = spent.with_context(|| format!("{workload:?}, {way:?}"))?;
        plane.still_has_its_pods().await?;
        anyhow::Ok(spent)
    };
    let trials = workloads
        .iter()
        .zip(busy.chunks(2))
        .map(|(&workload, pair)| {
            try_join(
                run(workload, Way::Direct, &pair[0]),
                run(workload, Way::Through, &pair[1]),
            )
        });
    let idle = idle.iter().map(|plane| Spent::idling(plane, window));
    let (spent, idle) = try_join(try_join_all(trials), try_join_all(idle)).await?;
    let comparison =
        |(&workload, (direct, through))| Comparison::new(workload, direct, through, &idle);
    Ok(workloads.iter().zip(spent).map(comparison).collect())
}
