//! What a request and its response say about the objects that a write has changed.

use super::barriers::{ClearedBy, WriteBarrier};
use crate::KeyFilter;
use http::{Method, StatusCode};
use informerd_wire::{
    Document, GroupVersionResource, ResourceVersion, Status, list, path::ResourcePath,
};

/// An empty list is a few hundred bytes long, and Go states the length of so short a response.
const MAX_EMPTY_LIST: u64 = 2048;

/// What is known of a write. At first that is only which objects it may change.
pub struct Effect {
    pub(crate) resource: GroupVersionResource,
    action: Action,
    pub(crate) succeeded: bool,
    /// `None` once it is known to have changed nothing.
    pub(crate) barrier: Option<WriteBarrier>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Change,
    Delete,
    DeleteCollection,
}

impl Effect {
    /// Returns `None` for a request that can't change an object.
    pub fn of(method: &Method, path: &ResourcePath) -> Option<Self> {
        let action = match (method, &path.name) {
            (&Method::DELETE, Some(_)) => Action::Delete,
            (&Method::DELETE, None) => Action::DeleteCollection,
            _ => Action::Change,
        };
        let connects = matches!(
            path.subresource.as_deref(),
            Some("attach" | "exec" | "portforward" | "proxy")
        );
        if method.is_safe() || connects {
            return None;
        }
        let mut resource = path.resource.clone();
        if resource.is("", "bindings") {
            resource.plural = "pods".into();
        }
        let key_filter = KeyFilter {
            namespace: path.namespace.clone(),
            name: path.name.clone(),
        };
        Some(Self {
            action,
            ..Self::change(resource, key_filter)
        })
    }

    pub(crate) fn change(resource: GroupVersionResource, key_filter: KeyFilter) -> Self {
        Self {
            resource,
            action: Action::Change,
            succeeded: false,
            barrier: Some(WriteBarrier {
                key_filter,
                cleared_by: ClearedBy::Unknown,
            }),
        }
    }

    /// Whether the response's body says more. A deleted collection's does only if it is empty, since
    /// its versions are from before the deletions.
    pub fn needs_body(&self, length: Option<u64>) -> bool {
        self.action != Action::DeleteCollection || length.is_some_and(|it| it <= MAX_EMPTY_LIST)
    }

    /// Whether a write that failed with `status` may have changed something. A collection is
    /// deleted one object at a time, and any of them may be refused.
    pub fn is_in_doubt(&self, status: StatusCode) -> bool {
        match status.as_u16() {
            408 | 500.. => true,
            400.. => self.action == Action::DeleteCollection && status != StatusCode::UNAUTHORIZED,
            _ => false,
        }
    }

    pub fn had_no_effect(&mut self) {
        self.barrier = None;
    }

    pub fn answered(&mut self, code: StatusCode, body: Option<Document<'_>>) {
        let (succeeded, deletes) = (code.is_success(), self.action != Action::Change);
        if succeeded {
            self.succeeded = true;
        } else if code != StatusCode::CONFLICT && !self.is_in_doubt(code) {
            // After a conflict the client reads again, and must see what it conflicted with.
            return self.had_no_effect();
        }
        let Some(body) = body else {
            return;
        };
        if self.action == Action::DeleteCollection {
            if succeeded && is_empty_list(body) {
                self.had_no_effect();
            }
        } else if let Some(status) = Status::read(&body) {
            let details = status.details.unwrap_or_default();
            if succeeded && deletes && !details.uid.is_empty() {
                self.note_deletion(&details.uid);
            }
            // Only a conflict's details are sure to be about the object that was written.
            if status.reason == "AlreadyExists" {
                self.note_name(&details.name);
            }
        } else if let Ok(object) = body.metadata()
            && succeeded
            && !object.name.is_empty()
        {
            self.note_name(&object.name);
            // An update that lifts the last finalizer deletes the object, and returns the old version.
            // See `Store.Update` in the apiserver's `pkg/registry/generic/registry/store.go`.
            if (deletes || object.deleting) && !object.held {
                self.note_deletion(&object.uid);
            } else if let Some(version) = object.version {
                self.note_version(version);
            }
        }
    }

    /// Narrows a write to a collection, as a create is, to the object that it turns out to be about.
    fn note_name(&mut self, name: &str) {
        if let Some(barrier) = self.barrier.as_mut().filter(|_| !name.is_empty()) {
            barrier.key_filter.name.get_or_insert_with(|| name.into());
        }
    }

    /// The write has left its object at `version`.
    pub(crate) fn note_version(&mut self, version: ResourceVersion) {
        self.clear_by(ClearedBy::Version(version));
    }

    /// The write has deleted the object that had `uid`.
    fn note_deletion(&mut self, uid: &str) {
        self.clear_by(ClearedBy::Deleted(uid.into(), None));
    }

    fn clear_by(&mut self, evidence: ClearedBy) {
        if let Some(barrier) = &mut self.barrier {
            barrier.cleared_by = evidence;
        }
    }
}

fn is_empty_list(body: Document<'_>) -> bool {
    body.kind().ends_with("List") && list::items(body).is_ok_and(|items| items.is_empty())
}
