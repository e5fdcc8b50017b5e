//! What a [`Filter`] needs of the registry.

use super::Registry;
use crate::{Cacher, Filter, Miss, Role, sync_error::SyncError};
use informerd_wire::GroupVersionResource;
use std::sync::Arc;

impl Registry {
    /// The cache of a type that is wanted as an input, or `None` if the cluster doesn't serve it.
    pub fn input(&self, group: &str, plural: &str) -> Result<Option<Arc<Cacher>>, Miss> {
        let resource = GroupVersionResource::new(group, "", plural);
        let discovery = self.discovery.borrow();
        let Some(config) = discovery.input(&resource) else {
            return discovery.is_loaded().then_some(None).ok_or(Miss::Syncing);
        };
        let cachers = self.cachers.read();
        let mut siblings = cachers.get(plural).into_iter().flatten();
        let cacher = siblings.find(|it| it.id.input && it.id.resource == *config);
        let cacher = cacher.ok_or(Miss::Syncing)?;
        if cacher.sync_error() == Some(SyncError::Absent) {
            // Only discovery can tell whether the type is gone, or just this version of it.
            self.refresh.notify_one();
            return Err(Miss::Syncing);
        }
        Ok(Some(cacher.clone()))
    }

    /// Returns when an input may have changed since this last returned. It is for one caller.
    pub async fn inputs_changed(&self) {
        self.context.inputs_changed.notified().await;
    }

    pub fn set_filter(&self, filter: Arc<dyn Filter>) {
        self.context.filter.send_replace(Some(filter));
        for cacher in self
            .all()
            .iter()
            .filter(|it| it.options.role == Role::Filtered)
        {
            cacher.refilter();
        }
    }
}
