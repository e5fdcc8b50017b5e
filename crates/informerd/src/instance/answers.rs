use crate::terminal::{json, remark};
use anyhow::Result;
use informerd_server::answer::{Answer, InCluster, Merged, Unanswered};
use serde::Serialize;
use std::process::ExitCode;

/// What the chosen clusters have said, in the order in which they were named.
#[derive(Serialize)]
pub(crate) struct Answers<T> {
    #[serde(rename = "items")]
    pub(crate) answered: Vec<InCluster<T>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unanswered: Vec<Unanswered>,
}

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Self {
            answered: Vec::new(),
            unanswered: Vec::new(),
        }
    }
}

impl<T: Serialize> Answers<T> {
    /// Without `--contexts` this is the one answer, and else a list of them.
    pub(crate) fn to_json(&self) -> Result<String> {
        match &self.answered[..] {
            [only] if only.cluster.is_none() => json(only),
            _ => json(self),
        }
    }
}

impl<T, I: IntoIterator<Item = Answer<T>>> Answers<I> {
    pub(crate) fn merge(self) -> Merged<T> {
        Merged::new(self.answered, self.unanswered)
    }
}

/// Names each of the clusters, and gives the command's exit code.
pub(crate) fn report_unanswered(all: &[Unanswered]) -> ExitCode {
    for Unanswered { cluster, error } in all {
        remark(format_args!("error: no answer from {cluster}: {error}"));
    }
    match all.is_empty() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
