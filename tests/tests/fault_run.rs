//! The fault run. It is the longest test, and a program of its own so that it can be started first.

use anyhow::Result;
use informerd_tests::fault_run;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_answer_holds_under_random_faults() -> Result<()> {
    fault_run::run().await
}
