//! The answers of search, tree and changes from all clusters, and what they leave out.

use crate::{
    instance::{Answers, InCluster, Unanswered},
    terminal::remark,
};
use informerd_server::answer::{Answer, Covered, Skipped};
use itertools::Itertools;
use serde::Serialize;
use std::process::ExitCode;

/// How many items search and changes print without `--limit`.
pub(super) const DEFAULT_LIMIT: u16 = 500;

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

    /// Whether more was cut off than a `--limit` asks for.
    pub(super) fn is_cut_short(&self, limit: Option<u16>) -> bool {
        self.truncated && limit.is_none_or(|limit| self.items.len() < limit.into())
    }

    /// Whether the caches lack some of what was asked about. A question that names no types is
    /// about those that are cached, as they are cached.
    pub(super) fn lacks_objects(&self, names_types: bool) -> bool {
        let is_wanted = |it: &Skipped| it.named || it.reason.is_transient();
        let is_partial = |it: &Covered| {
            let is_narrowed = it.label_selector.is_some() || it.field_selector.is_some();
            it.namespace.is_some() || (is_narrowed && names_types)
        };
        self.skipped.iter().any(|skipped| {
            is_wanted(&skipped.value) || self.covered.iter().all(|it| it.cluster != skipped.cluster)
        }) || self.covered.iter().any(|it| is_partial(&it.value))
    }

    /// Says on stderr what the items don't cover, and gives the exit code. `if_truncated` is the
    /// warning for items that were cut off.
    pub(super) fn report(&self, if_truncated: &str, falls_short: bool) -> ExitCode {
        let (others, skipped): (Vec<_>, Vec<_>) = self
            .skipped
            .iter()
            .partition(|it| it.value.resource == Skipped::OTHER_TYPES);
        for other in others.into_iter().unique_by(|it| &it.cluster) {
            let covered = self.covered.iter().filter(|it| it.cluster == other.cluster);
            let types = covered.map(|it| &it.value.resource).unique().join(", ");
            let types = if types.is_empty() {
                "no type; search and changes can name some with --types"
            } else {
                &types
            };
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
        let code = Unanswered::report(&self.unanswered);
        if falls_short {
            remark("error: this answer doesn't cover all that was asked about");
            return ExitCode::FAILURE;
        }
        code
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

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn merged(covered: Value, skipped: Value) -> Merged<u8> {
        let answer = json!({"items": [1, 2], "complete": false, "truncated": true, "covered": covered, "skipped": skipped});
        let value = [serde_json::from_value(answer).unwrap()];
        let answered = vec![InCluster {
            cluster: None,
            value,
        }];
        Merged::new(Answers {
            answered,
            ..Answers::default()
        })
    }

    #[test]
    fn only_a_limit_that_was_asked_for_may_cut_an_answer() {
        let cut = merged(json!([]), json!([]));
        assert_eq!(
            [None, Some(3), Some(2)].map(|it| cut.is_cut_short(it)),
            [true, true, false]
        );
    }

    #[test]
    fn a_gap_counts_if_the_question_is_about_it() {
        let pods = json!([{"type": "pods"}]);
        let skipped = |reason, named| json!([{"type": "jobs", "reason": reason, "named": named, "message": ""}]);
        for (covered, skipped, expected) in [
            (&pods, skipped("outside-scope", false), [false, false]),
            (&pods, skipped("outside-scope", true), [true, true]),
            (&pods, skipped("syncing", false), [true, true]),
            (&json!([]), skipped("not-cached", false), [true, true]),
            (
                &json!([{"type": "pods", "labelSelector": "a"}]),
                json!([]),
                [false, true],
            ),
        ] {
            let answer = merged(covered.clone(), skipped.clone());
            let found = [false, true].map(|names_types| answer.lacks_objects(names_types));
            assert_eq!(found, expected, "{covered} {skipped}");
        }
    }
}
