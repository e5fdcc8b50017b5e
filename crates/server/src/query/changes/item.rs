//! Makes an answer's item from an object before and after a change.

use crate::{
    moment::timestamp,
    query::{
        answer::{ChangeItem, ChangeType, ObjectRef},
        diff::Diff,
        manager,
    },
    query_pool::Work,
    scalings::{Scaling, Scalings},
};
use informerd_cacher::past::ChangeClass;
use informerd_store::{Arrival, Object, TypeInfo};
use informerd_wire::{Document, GroupVersionResource, ResourceVersion, json::Node};
use serde_json::value::RawValue;
use std::sync::Arc;

/// About the memory that pairing takes for each member of a JSON object.
const BYTES_PER_MEMBER: usize = 128;
/// Each side is copied, and may be in the diff as a value and as text.
const COPIES: usize = 4;

#[derive(Clone)]
pub(super) struct Builder {
    pub(super) scalings: Arc<Scalings>,
    /// Only this manager's changes become items.
    pub(super) manager: Option<String>,
}

pub(super) struct RawChange<'a> {
    pub(super) resource: &'a GroupVersionResource,
    pub(super) kind: &'a str,
    /// An object that is added may only have come to match the cache's selectors.
    pub(super) is_narrowed: bool,
    pub(super) arrival: Arrival,
    pub(super) version: ResourceVersion,
    /// The object before and after, as a GET has it.
    pub(super) json: [Option<String>; 2],
    /// The user and the manager of the write through informerd that seems to have made it.
    pub(super) author: Option<(String, String)>,
}

pub(super) fn json_of(object: &Object, type_info: &TypeInfo) -> Option<String> {
    let mut json = Vec::new();
    object.write(type_info, &mut json);
    String::from_utf8(json).ok()
}

impl RawChange<'_> {
    /// Whether its class is later than `shown`.
    pub(super) fn is_beyond(&self, shown: ChangeClass) -> bool {
        let is_by_hand = self
            .author
            .as_ref()
            .is_some_and(|(_, it)| ChangeClass::is_by_hand(it));
        let [before, after] = self.json.each_ref().map(|it| it.as_deref().map(Node::new));
        shown < ChangeClass::Status
            && !is_by_hand
            && ChangeClass::of(self.resource, before.as_ref(), after.as_ref()) > shown
    }
}

impl Builder {
    /// Returns `None` if nothing changed but what a diff leaves out, or if `work` must end.
    pub(super) fn item(&self, change: RawChange<'_>, work: &Work<'_>) -> Option<ChangeItem> {
        // Each member has a colon, and the items of arrays take no memory unless they have members.
        let members = |json: &String| memchr::memchr_iter(b':', json.as_bytes()).count();
        let scratch = |json: &String| COPIES * json.len() + BYTES_PER_MEMBER * members(json);
        if !work.may_use(change.json.iter().flatten().map(scratch).sum()) {
            return None;
        }
        let [before, after] = change.json.each_ref().map(Option::as_deref);
        let metadata = |json| Document::Json(Node::new(json)).metadata().ok();
        let (object, holds_secrets) = (
            metadata(after.or(before)?)?,
            change.resource.holds_secrets(),
        );
        let mut item = ChangeItem {
            object: ObjectRef {
                api_version: change.resource.api_version(),
                kind: change.kind.into(),
                namespace: object.namespace.into(),
                name: object.name.into(),
            },
            uid: object.uid.into(),
            resource_version: change.version.to_string(),
            time: timestamp(change.arrival.time),
            delayed: change.arrival.is_delayed,
            change: ChangeType::Deleted,
            manager: None,
            user: None,
            last_state: None,
            diff: Vec::new(),
            truncated: false,
        };
        match (before, after) {
            (_, None) => {
                let shown = before.filter(|_| !holds_secrets);
                item.last_state = shown.and_then(|it| RawValue::from_string(it.into()).ok());
            }
            (None, Some(after)) => {
                item.change = ChangeType::Added;
                item.manager =
                    manager::of_creation(after, work.pace).filter(|_| !change.is_narrowed);
            }
            (Some(before), Some(after)) => {
                let diff = Diff::between(before, after, holds_secrets, work.pace)?;
                item.change = ChangeType::Modified;
                (item.diff, item.truncated) = diff.render();
                // A node's view of an object can change without any write.
                if let Some(from) = metadata(before)?
                    .version
                    .filter(|it| Some(*it) != object.version)
                {
                    let (uid, to) = (item.uid.clone(), change.version);
                    item.manager = manager::of_update(before, after, &diff, item.time, work.pace)
                        .or_else(|| self.scalings.manager(&Scaling { uid, from, to }));
                }
            }
        }
        // A write that changed nothing has the version of another, which a late event would hide.
        let is_author = |manager: &String| match &item.manager {
            Some(known) => known == manager,
            None => !item.delayed || after.is_none(),
        };
        let author = change.author.filter(|(_, manager)| is_author(manager));
        let manager = item
            .manager
            .as_ref()
            .or(author.as_ref().map(|(_, manager)| manager));
        let is_wanted = self.manager.is_none() || self.manager.as_ref() == manager;
        item.user = author.map(|(user, _)| user);
        is_wanted.then_some(item)
    }
}
