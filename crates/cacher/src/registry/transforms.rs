//! Lets a component serve its own view of a type: it reads private caches, and sets a transform.

use super::Registry;
use crate::{Cacher, Component, Miss, Transform, sync_error::SyncError};
use informerd_wire::GroupVersionResource;
use std::sync::Arc;
use tokio::sync::futures::Notified;

impl Registry {
    /// The private cacher of a type, or `None` if the cluster doesn't serve the type.
    pub fn private_cacher(
        &self,
        component: Component,
        group: &str,
        plural: &str,
    ) -> Result<Option<Arc<Cacher>>, Miss> {
        let resource = GroupVersionResource::new(group, "", plural);
        let discovery = self.catalog.discovery();
        let Some(resource) = discovery.private_version(component, &resource) else {
            return discovery.is_loaded().then_some(None).ok_or(Miss::Syncing);
        };
        let cacher = self.caches.of_plural(plural).into_iter().find(|cacher| {
            cacher.id.private_to == Some(component) && cacher.id.resource == *resource
        });
        let cacher = cacher.ok_or(Miss::Syncing)?;
        if cacher.sync_error() == Some(SyncError::Absent) {
            // Only discovery can tell whether the type is gone, or just this version of it.
            self.catalog.ask_for_refresh();
            return Err(Miss::Syncing);
        }
        Ok(Some(cacher))
    }

    /// All the private cachers of `component`, whatever their state.
    pub fn private_cachers(&self, component: Component) -> Vec<Arc<Cacher>> {
        let mut cachers = self.caches.all();
        cachers.retain(|cacher| cacher.id.private_to == Some(component));
        cachers
    }

    /// Resolves once discovery has been read again, or a private cacher started, after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.caches.changed()
    }

    /// Sets the transform of these types, each a group and a plural, in all their API versions and
    /// namespaces. Returns once the held objects have it too. Calls for one type must not overlap.
    pub async fn set_transform(&self, types: &[(&str, &str)], transform: Arc<dyn Transform>) {
        // Stored first, so that a cacher which starts meanwhile gets the transform one way or the other.
        for (group, plural) in types {
            let resource = GroupVersionResource::new(group, "", plural);
            self.caches.keep_transform(&resource, transform.clone());
        }
        let mut cachers = self.caches.all();
        cachers.retain(|cacher| {
            let is_type = |(group, plural): &(&str, &str)| cacher.id.resource.is(group, plural);
            cacher.options.transformed_by.is_some() && types.iter().any(is_type)
        });
        for cacher in &cachers {
            cacher.set_transform(transform.clone());
        }
        for cacher in &cachers {
            cacher.reapply_transform().await;
        }
    }
}
