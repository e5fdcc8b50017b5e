//! What a [`Filter`] needs of the registry.

use super::Registry;
use crate::{Cache, Filter, Miss, Role, problem::Problem};
use informerd_wire::GroupVersionResource;
use std::sync::Arc;

impl Registry {
    /// The cache of a type that is wanted as an input, or `None` if the cluster doesn't serve it.
    pub fn input(&self, group: &str, plural: &str) -> Result<Option<Arc<Cache>>, Miss> {
        let resource = GroupVersionResource::new(group, "", plural);
        let catalog = self.catalog.borrow();
        let Some(wanted) = catalog.input(&resource) else {
            return catalog.is_loaded().then_some(None).ok_or(Miss::Syncing);
        };
        let caches = self.caches.read();
        let mut siblings = caches.get(plural).into_iter().flatten();
        let cache = siblings.find(|it| it.id.input && it.id.resource == *wanted);
        let cache = cache.ok_or(Miss::Syncing)?;
        if cache.problem() == Some(Problem::Absent) {
            // Only discovery can tell whether the type is gone, or just this version of it.
            self.refresh.notify_one();
            return Err(Miss::Syncing);
        }
        Ok(Some(cache.clone()))
    }

    /// Returns when an input may have changed since this last returned. It is for one caller.
    pub async fn inputs_changed(&self) {
        self.shared.inputs_changed.notified().await;
    }

    pub fn set_filter(&self, filter: Arc<dyn Filter>) {
        self.shared.filter.send_replace(Some(filter));
        for cache in self
            .all()
            .iter()
            .filter(|it| it.tuning.role == Role::Filtered)
        {
            cache.refilter();
        }
    }
}
