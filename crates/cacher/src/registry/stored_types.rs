//! Says which types kube-apiserver itself keeps in etcd, without reading all of discovery.

use super::AnyUpstream;
use crate::reflector::aggregation::{self, Crd};
use foldhash::HashMap;
use informerd_task::Instant;
use informerd_upstream::{Error, Purpose};
use informerd_wire::{Encoding, GroupVersionResource};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

/// An APIService can take a type over at any time.
const LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct StoredTypes {
    upstream: Arc<dyn AnyUpstream>,
    /// When each type was last shown to be stored.
    shown: Mutex<HashMap<GroupVersionResource, Instant>>,
}

impl StoredTypes {
    pub(super) fn new(upstream: Arc<dyn AnyUpstream>) -> Self {
        Self {
            upstream,
            shown: Mutex::default(),
        }
    }

    pub(super) async fn contains(&self, resource: &GroupVersionResource) -> Result<bool, Error> {
        // An APIService can add a version to any other group.
        if resource.group.is_empty() {
            return Ok(!resource.is("", "bindings"));
        }
        self.shown.lock().retain(|_, at| at.elapsed() < LIFETIME);
        if self.shown.lock().contains_key(resource) {
            return Ok(true);
        }
        let (path, accept) = (resource.discovery_path(), Encoding::Json.media_type());
        let discovery = match self.upstream.fetch(Purpose::Discovery, &path, accept).await {
            Err(error) if error.code() == Some(404) => return Ok(false),
            fetched => fetched?,
        };
        let discovery = aggregation::json(discovery.document()?)?;
        let is_stored = aggregation::is_local(resource, &discovery, Crd::Unknown);
        if is_stored {
            self.shown.lock().insert(resource.clone(), Instant::now());
        }
        Ok(is_stored)
    }
}
