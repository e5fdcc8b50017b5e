//! Caches that hold a view of their objects, which can change while the objects don't.

use super::Cacher;
use crate::Role;
use futures_util::future::BoxFuture;
use informerd_store::{Object, Snapshot, TypeInfo};
use informerd_upstream::Error;
use informerd_wire::{Document, json::Node};
use std::sync::Arc;

/// Edits the objects of each cache whose role is [`Role::Filtered`]. It never changes: when it
/// would, another takes its place.
pub trait Filter: Send + Sync {
    /// The JSON that clients get in place of `object`'s, unless they get that.
    fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>>;

    /// What has to be done before this change is applied, if anything.
    fn barrier(
        &self,
        type_info: &TypeInfo,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<BoxFuture<'static, Result<(), Error>>>;
}

impl Cacher {
    fn filter(&self) -> Option<Arc<dyn Filter>> {
        (self.options.role == Role::Filtered).then(|| self.context.filter.borrow().clone())?
    }

    /// Nothing may enter a filtered cache, or its history, before there is a filter.
    pub(crate) async fn wait_for_filter(&self) {
        if self.options.role == Role::Filtered {
            let _ = self
                .context
                .filter
                .subscribe()
                .wait_for(Option::is_some)
                .await;
        }
    }

    pub(crate) async fn pass_barrier(&self, after: &Object) -> Result<(), Error> {
        let barrier = self.filter().and_then(|filter| {
            let snapshot = self.snapshot()?;
            filter.barrier(
                snapshot.type_info(),
                snapshot.by_key(after.key()).map(|it| &**it),
                after,
            )
        });
        match barrier {
            Some(barrier) => barrier.await,
            None => Ok(()),
        }
    }

    /// The state must be locked, or [`Self::refilter`] could pass before the object is in it.
    pub(super) fn filtered(&self, type_info: &TypeInfo, object: Arc<Object>) -> Arc<Object> {
        let Some(filter) = self.filter() else {
            return object;
        };
        let original = object.original().unwrap_or(object);
        let Some(json) = filter.apply(type_info, &original) else {
            return original;
        };
        let document = Document::Json(Node::from_bytes(&json).expect("it was edited as text"));
        let edited = Object::new(type_info, &document, None, &self.context.memory.pool);
        edited
            .expect("a filter leaves metadata alone")
            .with_original(original)
            .into()
    }

    /// Applies a new filter. Watchers get the objects that it changes, at the versions they had.
    pub(crate) fn refilter(&self) {
        let changed = |snapshot: &Snapshot| {
            let pairs = snapshot
                .iter()
                .map(|it| (it, self.filtered(snapshot.type_info(), it.clone())));
            pairs
                .filter(|(old, new)| *old != new)
                .map(|(_, new)| new)
                .collect::<Vec<_>>()
        };
        let any = self.update(|state| {
            if let Some(incoming) = &mut state.incoming {
                changed(incoming)
                    .into_iter()
                    .for_each(|it| drop(incoming.insert(it)));
            }
            let objects = state.snapshot.as_ref().map(changed).unwrap_or_default();
            for object in &objects {
                state.record_synthetic(object.clone());
            }
            !objects.is_empty()
        });
        if any {
            // A watch from the present version gets these again, until a bookmark has passed it.
            self.request_bookmark();
        }
    }
}
