//! Which requests to measure, and against what.

use crate::load::ROUNDS;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct RequestOptions {
    /// Measure only the requests whose names hold this, such as "JSON, GET". Can be repeated
    #[arg(long, value_name = "TEXT")]
    pub(super) only: Vec<String>,
    /// How many turns each server gets at each request. Fewer are quicker, and less exact
    #[arg(long, value_name = "COUNT", default_value_t = ROUNDS)]
    pub(super) rounds: usize,
    /// Also send the requests to this other informerd binary, and compare the CPU of the two
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::fs::canonicalize(path))]
    pub(crate) baseline: Option<PathBuf>,
    /// Compare with the baseline alone, leaving out the apiserver and nginx
    #[arg(long, requires = "baseline")]
    pub(crate) baseline_only: bool,
}

impl RequestOptions {
    pub(super) fn wants(&self, form: &str, query: &str) -> bool {
        let name = format!("{form}, {query}");
        self.only.is_empty() || self.only.iter().any(|text| name.contains(text))
    }
}
