//! Finds out which change a write to `scale` has made. That is known only if the write names the
//! version before it, since one that changes nothing is answered with the version of someone else's.

use super::Outgoing;
use crate::{
    request::RequestInfo,
    scalings::{Scaling, Scalings},
};
use http::header;
use informerd_upstream::encoding;
use informerd_wire::{Document, Encoding, ResourceVersion};

/// The apiserver's `FieldManagerMaxLength`.
const MAX_MANAGER_BYTES: usize = 128;

/// The version at which alone `write` can succeed.
pub(super) fn precondition(write: &Outgoing) -> Option<ResourceVersion> {
    // Each kind of patch has a media type of its own.
    let encoding = encoding(&write.headers).unwrap_or(Encoding::Json);
    let scale = Document::parse(encoding, &write.body).ok()?;
    let version = scale.metadata().ok()?.version;
    version.filter(|it| *it != ResourceVersion::default())
}

/// Takes a write's precondition, and the Scale that it was answered with.
pub(super) fn record(
    from: ResourceVersion,
    after: &Document<'_>,
    request: &RequestInfo,
    scalings: &Scalings,
) {
    if let Ok(metadata) = after.metadata()
        && let Some(to) = metadata.version.filter(|it| *it != from)
        && let Some(manager) = manager(request)
    {
        let uid = metadata.uid.into_owned();
        scalings.record(Scaling { uid, from, to }, manager);
    }
}

/// As `managerOrUserAgent` in the apiserver's `pkg/endpoints/handlers/create.go` finds it.
pub(super) fn manager(request: &RequestInfo) -> Option<String> {
    let product = || {
        str::from_utf8(request.header(header::USER_AGENT))
            .ok()?
            .split('/')
            .next()
    };
    let name = request.query.text("fieldManager").or_else(product)?;
    let name = &name[..name.floor_char_boundary(MAX_MANAGER_BYTES)];
    (!name.is_empty()).then(|| name.to_owned())
}
