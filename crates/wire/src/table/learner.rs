//! Learns from upstream's rows what the ages in one column of an unknown kind count from.
//!
//! Whatever looks like an age has to be explained in every row: as the age of one of the object's
//! timestamps, or as text that the object itself has. Anything else puts the column in doubt.

use super::age::{self, Age};
use crate::json::Node;
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::HashSet,
    ops::{Range, RangeInclusive},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// When a row may have been printed, in seconds from its arrival. The two clocks may differ too.
const PRINTED: RangeInclusive<i64> = -10..=3;
/// Objects may have any keys and any depth.
const MAX_PATHS: usize = 256;
const MAX_DEPTH: usize = 10;

const CREATED: &str = "metadata.creationTimestamp";

#[derive(Debug)]
pub(super) struct Learner {
    /// The column is called `Age`, which by convention counts from the object's creation.
    is_conventional: bool,
    evidence: Mutex<Evidence>,
}

/// What the rows so far say of the paths at which objects have timestamps.
#[derive(Debug, Default)]
struct Evidence {
    /// Some row's age is counted from here.
    used: HashSet<String>,
    /// Another time here would have fitted such a row just as well, since old ages are coarse.
    rivals: HashSet<String>,
    /// The time here did not fit some row's age.
    refuted: HashSet<String>,
    /// Some row has an age without an explanation, which no later row can mend.
    is_lost: bool,
}

/// The timestamps of an object, and the words in its other strings that look like ages.
#[derive(Default)]
struct Contents {
    times: Vec<(String, Timestamp)>,
    words: HashSet<String>,
}

impl Learner {
    pub(super) fn new(column: &str) -> Self {
        Self {
            is_conventional: column == "Age",
            evidence: Mutex::default(),
        }
    }

    /// Whether all the rows so far are known to be right at any time.
    pub(super) fn is_sure(&self) -> bool {
        let it = self.evidence();
        !it.is_lost && it.used.is_disjoint(&it.refuted) && it.rivals.is_subset(&it.refuted)
    }

    pub(super) fn tells_ages(&self) -> bool {
        self.is_conventional || !self.evidence().used.is_empty()
    }

    pub(super) fn give_up(&self) {
        self.evidence().is_lost = true;
    }

    /// Where the age lies in the JSON text of `cell`, and what it counts from. An age without an
    /// explanation is cut out too, so that the same object always gives the same row.
    pub(super) fn age_in(
        &self,
        cell: &str,
        object: &Node<'_>,
        now: Timestamp,
    ) -> Option<(Range<usize>, Timestamp)> {
        // A bookmark's object has no name, and its row says nothing.
        let name = object.at("metadata.name")?.raw();
        let mut found = age::lookalikes(cell).filter(|_| cell != name).peekable();
        found.peek()?;
        let mut contents = Contents::default();
        contents.add(object, "", 0);
        let fits = |text: &str, since: Timestamp| {
            let age = |late| now.duration_since(since) + SignedDuration::from_secs(late);
            PRINTED
                .into_iter()
                .any(|it| Age(age(it)).to_string() == text)
        };
        let is_quoted = |text: &str| {
            contents.words.contains(text) && !contents.times.iter().any(|it| fits(text, it.1))
        };
        let mut ages = found.filter(|it| !is_quoted(&cell[it.clone()]));
        let within = ages.next()?;
        let text = &cell[within.clone()];
        let since = self.explain(text, &contents, |since| fits(text, since));
        if since.is_none() || ages.next().is_some() {
            self.give_up();
        }
        Some((within, since.unwrap_or_default()))
    }

    fn explain(
        &self,
        text: &str,
        Contents { times, words }: &Contents,
        fits: impl Fn(Timestamp) -> bool,
    ) -> Option<Timestamp> {
        let mut evidence = self.evidence();
        if evidence.used.len() + evidence.rivals.len() + evidence.refuted.len() > MAX_PATHS {
            return None;
        }
        let times = times
            .iter()
            .filter(|(path, _)| !self.is_conventional || path == CREATED)
            .take(MAX_PATHS);
        let (mut fitting, others): (Vec<_>, Vec<_>) = times.clone().partition(|it| fits(it.1));
        evidence
            .refuted
            .extend(others.into_iter().map(|it| it.0.clone()));
        fitting.retain(|(path, _)| !evidence.refuted.contains(path));
        // The creation has a column of its own, so here it is the least likely.
        let (path, since) = *fitting.iter().min_by_key(|(path, _)| path == CREATED)?;
        // A duration that has just ended, as a job's does, reads like the age of its start.
        let may_have_ended = times.clone().any(|(other, end)| {
            other != path && other != CREATED && Age(end.duration_since(*since)).to_string() == text
        });
        if may_have_ended || (words.contains(text) && !self.is_conventional) {
            return None;
        }
        let rivals = fitting.iter().filter(|it| it.1 != *since);
        evidence.rivals.extend(rivals.map(|it| it.0.clone()));
        evidence.used.insert(path.clone());
        Some(*since)
    }

    fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    /// The items of an array all have one path.
    fn add(&mut self, value: &Node<'_>, path: &str, depth: usize) {
        if let Some(time) = age::timestamp(value) {
            self.times.push((path.to_owned(), time));
        } else if value.raw().starts_with('"') {
            let words = age::lookalikes(value.raw()).map(|it| value.raw()[it].to_owned());
            self.words.extend(words);
        } else if depth < MAX_DEPTH && path != "metadata.managedFields" {
            for (key, member) in value.members() {
                let dot = if path.is_empty() { "" } else { "." };
                self.add(member, &[path, dot, key].concat(), depth + 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const DAY: i64 = 86_400;
    const NOW: i64 = 20_000 * DAY;

    fn ago(seconds: i64) -> String {
        Timestamp::from_second(NOW - seconds).unwrap().to_string()
    }

    /// Shows `learner` the row of an object, and returns the cell's age with its exact value.
    fn show(learner: &Learner, cell: &str, created: i64, spec: Value) -> Option<(String, i64)> {
        let metadata = json!({"name": "web-5d", "creationTimestamp": ago(created)});
        let object = json!({"metadata": metadata, "spec": spec}).to_string();
        let (cell, now) = (format!("\"{cell}\""), Timestamp::from_second(NOW).unwrap());
        let (within, since) = learner.age_in(&cell, &Node::new(&object), now)?;
        Some((cell[within].to_owned(), NOW - since.as_second()))
    }

    #[test]
    fn an_age_is_found_anywhere_in_a_cell_and_in_the_future() {
        let learner = Learner::new("Restarts");
        for (cell, age, seconds) in [
            ("2 (5m2s ago)", "5m2s", 304),
            (r"\u003cinvalid\u003e", r"\u003cinvalid\u003e", -500),
        ] {
            let found = show(&learner, cell, DAY, json!({"at": ago(seconds)}));
            assert_eq!(found, Some((age.into(), seconds)));
        }
        assert!(learner.is_sure() && learner.tells_ages());
    }

    #[test]
    fn the_objects_own_text_is_no_age() {
        let learner = Learner::new("Limit");
        for cell in ["web-5d", "cpu: 100m", "24h0m0s", "Ready", "7"] {
            let spec = json!({"cpu": "100m", "every": "24h0m0s"});
            assert_eq!(show(&learner, cell, 5 * DAY, spec), None);
        }
        assert!(learner.is_sure() && !learner.tells_ages());
    }

    #[test]
    fn two_times_that_fit_are_in_doubt_until_a_row_tells_them_apart() {
        for (cell, is_sure) in [("3d", true), ("20d", false)] {
            let learner = Learner::new("Added");
            show(
                &learner,
                "9d",
                9 * DAY + 500,
                json!({"at": ago(9 * DAY + 60)}),
            );
            assert!(!learner.is_sure());
            show(&learner, cell, 20 * DAY + 60, json!({"at": ago(3 * DAY)}));
            assert_eq!(learner.is_sure(), is_sure, "{cell}");
        }
    }

    #[test]
    fn the_age_column_counts_from_the_creation_and_is_checked_too() {
        let learner = Learner::new("Age");
        let found = show(
            &learner,
            "9d",
            9 * DAY + 500,
            json!({"at": ago(9 * DAY + 60)}),
        );
        assert_eq!(found, Some(("9d".into(), 9 * DAY + 500)));
        assert!(learner.is_sure());
        show(&learner, "3d", 9 * DAY, json!({"at": ago(3 * DAY)}));
        assert!(!learner.is_sure());
    }

    #[test]
    fn what_may_change_in_an_unknown_way_is_in_doubt_for_good() {
        for (cell, spec) in [
            ("5m", json!({"expires": ago(-300)})),
            ("5m0.2s", json!({"at": ago(300)})),
            ("5m", json!({"at": ago(300), "until": ago(0)})),
            ("5m", json!({"at": ago(300), "every": "5m"})),
            ("5m, 60m", json!({"at": ago(300), "other": ago(3600)})),
        ] {
            let learner = Learner::new("Time");
            show(&learner, cell, DAY, spec.clone());
            show(&learner, "30s", DAY, json!({"at": ago(30)}));
            assert!(!learner.is_sure(), "{cell} of {spec}");
        }
    }
}
