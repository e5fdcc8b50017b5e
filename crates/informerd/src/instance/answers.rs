use crate::terminal::{json, remark};
use anyhow::{Error, Result};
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

/// An answer or a part of one. In JSON it has the further field `cluster`.
#[derive(Serialize)]
pub(crate) struct InCluster<T> {
    /// The name of the context, under `--contexts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<String>,
    #[serde(flatten)]
    pub(crate) value: T,
}

#[derive(Serialize)]
pub(crate) struct Unanswered {
    cluster: String,
    error: String,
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

impl<T> InCluster<T> {
    /// Another value from the same cluster.
    pub(crate) fn with<U>(&self, value: U) -> InCluster<U> {
        let cluster = self.cluster.clone();
        InCluster { cluster, value }
    }

    /// What comes before a remark about this cluster.
    pub(crate) fn prefix(&self) -> String {
        self.cluster.iter().map(|it| format!("{it}: ")).collect()
    }
}

impl Unanswered {
    pub(super) fn new(cluster: String, error: &Error) -> Self {
        let error = format!("{error:#}");
        Self { cluster, error }
    }

    /// Names each of the clusters, and gives the command's exit code.
    pub(crate) fn report(all: &[Self]) -> ExitCode {
        for Self { cluster, error } in all {
            remark(format_args!("error: no answer from {cluster}: {error}"));
        }
        match all.is_empty() {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        }
    }
}
