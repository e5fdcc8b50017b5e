//! Finds out which change a write to `scale` has made. Its answer alone doesn't tell, since a write
//! that changes nothing is answered with the version of someone else's.

use super::Outgoing;
use crate::{
    request::RequestInfo,
    scalings::{Scaling, Scalings},
};
use http::header;
use informerd_cacher::Registry;
use informerd_upstream::{Upstream, collect, encoding};
use informerd_wire::{Document, Encoding, ResourceVersion};
use std::time::Duration;
use tokio::time::timeout;

/// The write waits no longer than this for the read before it.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// The apiserver's `FieldManagerMaxLength`.
const MAX_MANAGER_BYTES: usize = 128;

/// The object as a write to `scale` finds it.
pub(super) struct Before {
    version: ResourceVersion,
    /// `None` if the write names that version, and so fails at any other.
    replicas: Option<i64>,
}

/// Whether this is a write to `scale` whose change `/informerd/changes` could show.
pub(super) fn is_followed(registry: &Registry, request: &RequestInfo) -> bool {
    request.path.as_ref().is_some_and(|path| {
        let cache = || registry.find(&path.resource, path.namespace.as_deref(), Encoding::Json);
        path.subresource.as_deref() == Some("scale") && cache().is_some()
    })
}

impl Before {
    pub(super) async fn find(write: &Outgoing, upstream: &Upstream) -> Option<Self> {
        // Each kind of patch has a media type of its own.
        let encoding = encoding(&write.headers).unwrap_or(Encoding::Json);
        let version = |scale: &Document<'_>| scale.metadata().ok()?.version;
        let named = version(&Document::parse(encoding, &write.body).ok()?);
        if let Some(version) = named.filter(|it| *it != ResourceVersion::default()) {
            let replicas = None;
            return Some(Self { version, replicas });
        }
        let read = async {
            let response = write.to_read().send(upstream).await.ok()?;
            let is_success = response.status().is_success();
            collect(response.into_body())
                .await
                .ok()
                .filter(|_| is_success)
        };
        let body = timeout(READ_TIMEOUT, read).await.ok()??;
        let scale = Document::parse(Encoding::Json, &body).ok()?;
        Some(Self {
            version: version(&scale)?,
            replicas: Some(replicas(&scale)?),
        })
    }

    /// Takes the Scale that the write was answered with.
    pub(super) fn record(self, after: &Document<'_>, request: &RequestInfo, scalings: &Scalings) {
        let is_scaled = |before| replicas(after).is_some_and(|after| after != before);
        if let Ok(metadata) = after.metadata()
            && let Some(to) = metadata.version.filter(|it| *it != self.version)
            && self.replicas.is_none_or(is_scaled)
            && let Some(manager) = manager(request)
        {
            let (uid, from) = (metadata.uid.into_owned(), self.version);
            scalings.record(Scaling { uid, from, to }, manager);
        }
    }
}

fn replicas(scale: &Document<'_>) -> Option<i64> {
    match scale {
        Document::Json(scale) => Some(scale.integer("spec.replicas").unwrap_or(0)),
        Document::Protobuf { .. } => None,
    }
}

/// As `managerOrUserAgent` in the apiserver's `pkg/endpoints/handlers/create.go` finds it.
fn manager(request: &RequestInfo) -> Option<String> {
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
