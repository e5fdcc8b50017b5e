//! The fault run. It is the longest test, and a program of its own so that it can be started first.

use anyhow::{Result, ensure};
use informerd_tests::{fault_run, faults::MIB};

/// A run in which informerd only forwarded would prove nothing. The share of hits depends on the
/// machine, so its target is in the benchmark.
const MIN_HITS: u64 = 100;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_answer_holds_under_random_faults() -> Result<()> {
    let outcome = fault_run::run().await?;
    let (faults, percent, tally) = (outcome.faults, outcome.hit_percent(), &outcome.tally);
    println!("no violation in {faults} faults; {percent:.0}% of reads were hits; {tally:?}");
    let tenths = outcome.resident.chunks(outcome.resident.len().div_ceil(10));
    let peaks =
        Vec::from_iter(tenths.filter_map(|tenth| Some(*tenth.iter().max()? as f64 / MIB as f64)));
    println!("informerd's resident MiB, peak of each tenth of the run: {peaks:.1?}");
    ensure!(
        tally.hits >= MIN_HITS && tally.writes > 0 && tally.cached_events * 3 > tally.events,
        "too little was checked"
    );
    Ok(())
}
