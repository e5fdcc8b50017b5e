//! The answers of search, tree and changes from all clusters, and what they leave out.

use crate::{
    instance::{Answers, InCluster, Unanswered},
    terminal::remark,
};
use informerd_server::answer::{Answer, Covered, Skipped};
use itertools::Itertools;
use serde::Serialize;
use std::process::ExitCode;

/// For one cluster, this has the JSON of its [`Answer`].
#[derive(Serialize)]
pub(super) struct Merged<T> {
    pub(super) items: Vec<InCluster<T>>,
    complete: bool,
    truncated: bool,
    pub(super) covered: Vec<InCluster<Covered>>,
    skipped: Vec<InCluster<Skipped>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<Unanswered>,
    #[serde(skip)]
    has_answer: bool,
}

impl<T> Merged<T> {
    /// Takes any number of answers from each cluster.
    pub(super) fn new(answers: Answers<impl IntoIterator<Item = Answer<T>>>) -> Self {
        let mut merged = Self {
            items: Vec::new(),
            complete: answers.unanswered.is_empty(),
            truncated: false,
            covered: Vec::new(),
            skipped: Vec::new(),
            has_answer: !answers.answered.is_empty(),
            unanswered: answers.unanswered,
        };
        for from in answers.answered {
            let cluster = from.with(());
            for answer in from.value {
                merged.complete &= answer.complete;
                merged.truncated |= answer.truncated;
                merged
                    .items
                    .extend(answer.items.into_iter().map(|it| cluster.with(it)));
                merged
                    .covered
                    .extend(answer.covered.into_iter().map(|it| cluster.with(it)));
                merged
                    .skipped
                    .extend(answer.skipped.into_iter().map(|it| cluster.with(it)));
            }
        }
        merged
    }

    pub(super) fn truncate(&mut self, limit: usize) {
        if self.items.len() > limit {
            self.items.truncate(limit);
            (self.complete, self.truncated) = (false, true);
        }
    }

    /// Whether some cluster has answered, and none has found anything.
    pub(super) fn found_nothing(&self) -> bool {
        self.has_answer && self.items.is_empty()
    }

    /// Says on stderr what the items don't cover, and gives the exit code. `if_truncated` is the
    /// warning for items that were cut off.
    pub(super) fn report(&self, if_truncated: &str) -> ExitCode {
        let (others, skipped): (Vec<_>, Vec<_>) = self
            .skipped
            .iter()
            .partition(|it| it.value.resource == Skipped::OTHER_TYPES);
        for other in others.into_iter().unique_by(|it| &it.cluster) {
            let covered = self.covered.iter().filter(|it| it.cluster == other.cluster);
            let types = covered.map(|it| &it.value.resource).unique().join(", ");
            let types = if types.is_empty() { "no type" } else { &types };
            remark(format_args!(
                "note: {}{}. This covers {types}",
                other.prefix(),
                other.value.message
            ));
        }
        let skipped = skipped.into_iter().map(|it| {
            let Skipped {
                resource,
                namespace,
                message,
                ..
            } = &it.value;
            let place = namespace.iter().map(|it| format!(" in {it}")).join("");
            it.with((
                format!("not covered, since {message}"),
                format!("{resource}{place}"),
            ))
        });
        let partial = self.covered.iter().flat_map(|it| {
            let gaps = gaps(&it.value);
            gaps.map(|gap| it.with((gap, it.value.resource.clone())))
        });
        remark_by_cause("warning", skipped.chain(partial));
        if self.truncated {
            remark(format_args!("warning: {if_truncated}"));
        }
        Unanswered::report(&self.unanswered)
    }
}

/// Takes pairs of a cause and a type, and prints one line for each cause in each cluster.
pub(super) fn remark_by_cause(
    level: &str,
    pairs: impl Iterator<Item = InCluster<(String, String)>>,
) {
    let groups = pairs
        .map(|it| ((it.prefix(), it.value.0), it.value.1))
        .into_group_map();
    for ((prefix, cause), types) in groups.into_iter().sorted() {
        remark(format_args!(
            "{level}: {prefix}{}: {cause}",
            types.iter().unique().join(", ")
        ));
    }
}

/// The ways in which a cache is less than its whole type as it is now.
fn gaps(covered: &Covered) -> impl Iterator<Item = String> {
    let namespace = covered
        .namespace
        .iter()
        .map(|it| format!("covered only in the namespace {it}"));
    let selectors = covered.label_selector.iter().chain(&covered.field_selector);
    let stale = covered
        .stale_seconds
        .map(|it| format!("out of touch with the cluster for {it} s"));
    namespace
        .chain(selectors.map(|it| format!("covered only where {it}")))
        .chain(stale)
}
