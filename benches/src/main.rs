//! Measures informerd, kube-apiserver and nginx side by side, and prints the tables in Markdown.
//! Run it with `scripts/bench`. It exits with 1 on a regression or a broken bound, and with 2 on a
//! wrong answer or if it can't measure.

mod chart;
mod cluster;
mod etcd;
mod figure;
mod fixture;
mod load;
mod mock;
mod nginx;
mod parts;
mod pod;
mod report;
mod server;
mod usage;
mod writer;

use crate::{
    parts::{ControlPlaneOptions, Part, QueryOptions, RecordOptions, RequestOptions},
    report::Report,
};
use anyhow::Result;
use clap::{Parser, ValueEnum};
use std::{fs, path::PathBuf, process::ExitCode};

#[derive(Parser)]
struct Flags {
    /// The parts to measure [default: all, or only the requests with --baseline-only]
    parts: Vec<Part>,
    #[command(flatten)]
    requests: RequestOptions,
    #[command(flatten)]
    queries: QueryOptions,
    #[command(flatten)]
    control_plane: ControlPlaneOptions,
    #[command(flatten)]
    record: RecordOptions,
    /// Draw the requests' figures into this SVG file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline_only")]
    chart: Option<PathBuf>,
    /// Also write every figure, with its target, to this JSON file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

// One thread, so that the load never takes more than one core from the servers.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut report = Report::default();
    let outcome = run(Flags::parse(), &mut report).await;
    print!("{report}");
    eprint!("{}", report.verdict());
    match outcome {
        Ok(()) => ExitCode::from(u8::from(!report.passes())),
        Err(error) => {
            eprintln!("The benchmark failed: {error:?}");
            ExitCode::from(2)
        }
    }
}

async fn run(flags: Flags, report: &mut Report) -> Result<()> {
    report.machine = usage::machine()?;
    // Each of 5,000 watchers is a file.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let wanted = |part: &&Part| match flags.parts[..] {
        [] => !flags.requests.baseline_only || **part == Part::Requests,
        _ => flags.parts.contains(part),
    };
    for part in Part::value_variants().iter().filter(wanted) {
        eprintln!("{part:?}");
        part.measure(
            report,
            &flags.requests,
            &flags.queries,
            &flags.control_plane,
            &flags.record,
        )
        .await?;
        if let (Part::Requests, Some(file)) = (part, &flags.chart) {
            fs::write(file, chart::draw(&report.requests))?;
        }
        // After each part, so that a later failure loses nothing.
        if let Some(file) = &flags.json {
            fs::write(file, serde_json::to_vec_pretty(report)?)?;
        }
    }
    Ok(())
}
