//! The Events that tell of trouble.

use crate::{
    answer::Event,
    health::{shorten, time},
};
use informerd_server::answer::ObjectRef;
use informerd_wire::json::Node;

/// The volume controller calls this one normal.
const UNMARKED_WARNING: &str = "FailedBinding";

/// Reads an Event of the core group, if it is a warning about `object`, which has this `uid`.
pub(crate) fn warning(event: &Node<'_>, object: &ObjectRef, uid: &str) -> Option<Event> {
    let (about, reason) = (
        event.get("involvedObject")?,
        event.text("reason").unwrap_or_default(),
    );
    // The kubelet gives its node's name as the uid.
    let is_about = about.text("kind")? == object.kind
        && about
            .text("uid")
            .is_none_or(|it| it == uid || it == object.name);
    let is_warning =
        event.text("type").is_some_and(|it| it == "Warning") || reason == UNMARKED_WARNING;
    let times = [
        "series.lastObservedTime",
        "lastTimestamp",
        "eventTime",
        "metadata.creationTimestamp",
    ];
    (is_about && is_warning).then(|| Event {
        object: object.clone(),
        reason: shorten(&reason),
        message: shorten(&event.text("message").unwrap_or_default()),
        count: event
            .integer("series.count")
            .or(event.integer("count"))
            .unwrap_or(1),
        time: times.into_iter().find_map(|path| time(event, path)),
    })
}
