//! The Events that tell of trouble.

use crate::{
    answer::Event,
    health::{shorten, time},
};
use informerd_server::answer::ObjectRef;
use informerd_wire::json::Node;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use std::cmp::Reverse;

/// A controller repeats a failing step at least this often.
const RECENT: SignedDuration = SignedDuration::from_mins(20);
/// The volume controller calls this one normal.
const UNMARKED_WARNING: &str = "FailedBinding";
/// After one of these, what had kept a pod from being made or started has passed.
const PROGRESS: [&str; 3] = ["Pulling", "Pulled", "SuccessfulCreate"];
/// A probe is given its own time, and a pod's conditions say whether it is still unscheduled.
const NO_OBSTACLES: [&str; 2] = ["Unhealthy", "FailedScheduling"];

/// What the Events of the core group say of one object.
#[derive(Default)]
pub(crate) struct Events {
    warnings: Vec<Event>,
    progress: Option<Timestamp>,
}

impl Events {
    /// Ignores an Event that is not about `object`, which has this `uid`.
    pub(crate) fn add(&mut self, event: &Node<'_>, object: &ObjectRef, uid: &str) {
        let about = |key| event.get("involvedObject")?.text(key);
        // The kubelet gives its node's name as the uid.
        let is_about = about("kind").is_some_and(|it| it == object.kind)
            && about("uid").is_none_or(|it| it == uid || it == object.name);
        if !is_about {
            return;
        }
        let times = [
            "series.lastObservedTime",
            "lastTimestamp",
            "eventTime",
            "metadata.creationTimestamp",
        ];
        let time = times.into_iter().find_map(|path| time(event, path));
        let reason = event.text("reason").unwrap_or_default();
        if event.text("type").is_some_and(|it| it == "Warning") || reason == UNMARKED_WARNING {
            let count = event.integer("series.count").or(event.integer("count"));
            self.warnings.push(Event {
                object: object.clone(),
                reason: shorten(&reason),
                message: shorten(&event.text("message").unwrap_or_default()),
                count: count.unwrap_or(1),
                time,
            });
        } else if PROGRESS.contains(&&*reason) {
            self.progress = self.progress.max(time);
        }
    }

    /// The latest first.
    pub(crate) fn warnings(self) -> impl Iterator<Item = Event> {
        self.warnings
            .into_iter()
            .sorted_by_key(|it| Reverse(it.time))
    }

    /// The warnings that are still being repeated.
    pub(crate) fn recent(self, now: Timestamp) -> impl Iterator<Item = Event> {
        self.warnings()
            .filter(move |it| it.time.is_some_and(|it| now.duration_since(it) < RECENT))
    }

    /// The latest warning whose reason has come up `count` times since the object last made progress.
    pub(crate) fn obstacle(self, now: Timestamp, count: i64) -> Option<Event> {
        let progress = self.progress;
        let stands = |it: &Event| it.time >= progress && !NO_OBSTACLES.contains(&&*it.reason);
        let standing = self.recent(now).filter(stands).collect_vec();
        // Each try to make a pod may have its own Event, since the message has the pod's new name.
        let totals = standing
            .iter()
            .map(|it| (&it.reason, it.count))
            .into_grouping_map()
            .reduce(|total, _, count| total.saturating_add(count));
        standing
            .iter()
            .find(|it| totals[&it.reason] >= count)
            .cloned()
    }
}
