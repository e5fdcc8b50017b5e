//! What a request and its response say about the objects that a write has changed.

use crate::request::{RequestInfo, dry_run_of};
use http::{Method, StatusCode};
use informerd_cacher::{KeyFilter, PendingWrite, WriteTracker};
use informerd_wire::{Document, Status, list};
use std::sync::Arc;

/// An empty list is a few hundred bytes long, and Go states the length of so short a response.
const MAX_EMPTY_LIST: u64 = 2048;

/// The effect of a write that is on its way. Dropping it says that nothing is known of that.
pub(super) struct Effect {
    pending: PendingWrite,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Change,
    Delete,
    DeleteCollection,
}

impl Effect {
    /// Returns `None` for a request that can't change an object.
    pub(super) fn begin(
        writes: &Arc<WriteTracker>,
        request: &RequestInfo,
        body: &[u8],
    ) -> Option<Self> {
        let (method, path) = (&request.head.method, request.path.as_ref()?);
        let action = match (method, &path.name) {
            (&Method::DELETE, Some(_)) => Action::Delete,
            (&Method::DELETE, None) => Action::DeleteCollection,
            _ => Action::Change,
        };
        let dry_run = match action {
            // Unlike the guard of a read-only instance, this trusts a subresource with the option.
            Action::Change => request.query.get("dryRun") == Some("All"),
            Action::Delete | Action::DeleteCollection => dry_run_of(request, body).is_some(),
        };
        let connects = matches!(
            path.subresource.as_deref(),
            Some("attach" | "exec" | "portforward" | "proxy")
        );
        if method.is_safe() || dry_run || connects {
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
        let pending = writes.begin(resource, key_filter);
        Some(Self { pending, action })
    }

    /// Whether the response's body says more. A deleted collection's does only if it is empty, since
    /// its versions are from before the deletions.
    pub(super) fn needs_body(&self, length: Option<u64>) -> bool {
        self.action != Action::DeleteCollection || length.is_some_and(|it| it <= MAX_EMPTY_LIST)
    }

    /// Whether a write that failed with `status` may have changed something. A collection is
    /// deleted one object at a time, and any of them may be refused.
    pub(super) fn is_in_doubt(&self, status: StatusCode) -> bool {
        match status.as_u16() {
            408 | 500.. => true,
            400.. => self.action == Action::DeleteCollection && status != StatusCode::UNAUTHORIZED,
            _ => false,
        }
    }

    pub(super) fn had_no_effect(self) {
        self.pending.had_no_effect();
    }

    pub(super) fn answered(mut self, code: StatusCode, body: Option<Document<'_>>) {
        let (succeeded, deletes) = (code.is_success(), self.action != Action::Change);
        if succeeded {
            self.pending.note_success();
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
                self.pending.note_deletion(&details.uid);
            }
            // Only a conflict's details are sure to be about the object that was written.
            if status.reason == "AlreadyExists" {
                self.pending.note_name(&details.name);
            }
        } else if let Ok(object) = body.metadata()
            && succeeded
            && !object.name.is_empty()
        {
            self.pending.note_name(&object.name);
            // An update that lifts the last finalizer deletes the object, and returns the old version.
            // See `Store.Update` in the apiserver's `pkg/registry/generic/registry/store.go`.
            if (deletes || object.deleting) && !object.held {
                self.pending.note_deletion(&object.uid);
            } else if let Some(version) = object.version {
                self.pending.note_version(version);
            }
        }
    }
}

fn is_empty_list(body: Document<'_>) -> bool {
    body.kind().ends_with("List") && list::items(body).is_ok_and(|items| items.is_empty())
}
