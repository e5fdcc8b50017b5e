//! Finds out which change a write has made, so that its user can be named.

use super::scale::manager;
use crate::request::RequestInfo;
use http::Method;
use informerd_cacher::past::Author;
use informerd_store::key;
use informerd_wire::{Document, Status};
use std::time::SystemTime;

/// Takes the `answer` of a write that has succeeded. The author's user is left empty.
pub(super) fn of(request: &RequestInfo, sent: SystemTime, answer: &Document<'_>) -> Option<Author> {
    let (path, deletes) = (
        request.path.as_ref()?,
        request.head.method == Method::DELETE,
    );
    let (name, uid, version) = match Status::read(answer) {
        Some(status) => (
            path.name.clone()?,
            status.details.filter(|_| deletes)?.uid,
            None,
        ),
        None => {
            let object = answer.metadata().ok()?;
            let is_gone = (deletes || object.deleting) && !object.held;
            let version = if is_gone { None } else { Some(object.version?) };
            (object.name.into(), object.uid.into(), version)
        }
    };
    (!name.is_empty()).then(|| Author {
        resource: path.resource.clone(),
        key: key(path.namespace.as_deref(), &name),
        uid,
        version,
        sent,
        user: String::new(),
        manager: manager(request).unwrap_or_default(),
    })
}
