//! One answer from those of several clusters.

use super::{Answer, Covered, Skipped};
use informerd_wire::list_query::{Count, QueryPath};
use serde::Serialize;
use std::collections::BTreeMap;

/// An answer or a part of one. In JSON it has the further field `cluster`.
#[derive(Serialize)]
pub struct InCluster<T> {
    /// The name of the context, under `--contexts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(flatten)]
    pub value: T,
}

/// A cluster that was asked in vain.
#[derive(Serialize)]
pub struct Unanswered {
    pub cluster: String,
    pub error: String,
}

impl<T> InCluster<T> {
    /// Another value from the same cluster.
    pub fn with<U>(&self, value: U) -> InCluster<U> {
        let cluster = self.cluster.clone();
        InCluster { cluster, value }
    }

    /// What comes before a remark about this cluster.
    pub fn prefix(&self) -> String {
        self.cluster.iter().map(|it| format!("{it}: ")).collect()
    }
}

/// How many objects of all clusters have one value.
#[derive(Serialize)]
pub struct Sum {
    #[serde(flatten)]
    pub total: Count,
    /// Each cluster's share, under `--contexts`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, usize>,
}

impl Sum {
    /// The sums are in the order in which one cluster gives its counts by `path`.
    pub fn of(counts: impl Iterator<Item = InCluster<Count>>, path: &QueryPath) -> Vec<Self> {
        let mut sums = BTreeMap::new();
        for InCluster {
            cluster,
            value: Count { value, count },
        } in counts
        {
            let sum = sums.entry(value.clone()).or_insert(Self {
                total: Count { value, count: 0 },
                clusters: BTreeMap::new(),
            });
            sum.total.count = sum.total.count.saturating_add(count);
            sum.clusters.extend(cluster.map(|it| (it, count)));
        }
        let mut sums = Vec::from_iter(sums.into_values());
        sums.sort_by_cached_key(|it| it.total.clone().ranked(path));
        sums
    }
}

/// For one cluster, this has the JSON of its [`Answer`].
#[derive(Serialize)]
pub struct Merged<T> {
    pub items: Vec<InCluster<T>>,
    complete: bool,
    pub truncated: bool,
    pub covered: Vec<InCluster<Covered>>,
    pub skipped: Vec<InCluster<Skipped>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<Unanswered>,
    #[serde(skip)]
    has_answer: bool,
}

impl<T> Merged<T> {
    /// Takes any number of answers from each cluster.
    pub fn new(
        answered: Vec<InCluster<impl IntoIterator<Item = Answer<T>>>>,
        unanswered: Vec<Unanswered>,
    ) -> Self {
        let mut merged = Self {
            items: Vec::new(),
            complete: unanswered.is_empty(),
            truncated: false,
            covered: Vec::new(),
            skipped: Vec::new(),
            has_answer: !answered.is_empty(),
            unanswered,
        };
        for from in answered {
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

    pub fn truncate(&mut self, limit: usize) {
        if self.items.len() > limit {
            self.items.truncate(limit);
            (self.complete, self.truncated) = (false, true);
        }
    }

    /// Whether some cluster has answered, and none has found anything.
    pub fn found_nothing(&self) -> bool {
        self.has_answer && self.items.is_empty()
    }

    /// Whether more was cut off than `limit` asks for.
    pub fn is_cut_short(&self, limit: Option<u16>) -> bool {
        self.truncated && limit.is_none_or(|limit| self.items.len() < limit.into())
    }

    /// Whether the caches lack some of what was asked about. A question that names no types is
    /// about those that are cached, as they are cached.
    pub fn lacks_objects(&self, names_types: bool) -> bool {
        let is_wanted = |it: &Skipped| it.named || it.reason.is_transient();
        let is_partial = |it: &Covered| {
            let is_narrowed = it.label_selector.is_some() || it.field_selector.is_some();
            !it.optional && (it.namespace.is_some() || (is_narrowed && names_types))
        };
        self.skipped.iter().any(|skipped| {
            is_wanted(&skipped.value) || self.covered.iter().all(|it| it.cluster != skipped.cluster)
        }) || self.covered.iter().any(|it| is_partial(&it.value))
    }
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
        Merged::new(answered, Vec::new())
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
