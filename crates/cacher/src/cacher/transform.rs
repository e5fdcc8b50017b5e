//! Caches that hold a view of their objects, which can change while the objects don't.

use super::Cacher;
use futures_util::future::BoxFuture;
use informerd_store::{Object, Snapshot, TypeInfo};
use informerd_upstream::Error;
use informerd_wire::{Document, json::Node};
use std::sync::Arc;

/// Rewrites each object on its way into one cache. A transform is immutable: to change the view,
/// set another.
pub trait Transform: Send + Sync {
    /// Returns the rewritten JSON, or `None` to serve the object unchanged.
    fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>>;

    /// Returns the work, if any, that must finish before the reflector applies this change.
    fn before_change(
        &self,
        type_info: &TypeInfo,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<BoxFuture<'static, Result<(), Error>>>;
}

impl Cacher {
    fn transform(&self) -> Option<Arc<dyn Transform>> {
        self.options.transformed_by?;
        self.transform.borrow().clone()
    }

    /// Nothing may enter a transformed cache, or its history, before its transform is set.
    pub(crate) async fn wait_for_transform(&self) {
        if self.options.transformed_by.is_some() {
            let _ = self.transform.subscribe().wait_for(Option::is_some).await;
        }
    }

    pub(crate) async fn before_change(&self, after: &Object) -> Result<(), Error> {
        let work = self.transform().and_then(|transform| {
            let snapshot = self.snapshot()?;
            transform.before_change(
                snapshot.type_info(),
                snapshot.by_key(after.key()).map(|it| &**it),
                after,
            )
        });
        match work {
            Some(work) => work.await,
            None => Ok(()),
        }
    }

    /// The state must be locked, or [`Self::set_transform`] could pass before the object is in it.
    pub(super) fn transformed(&self, type_info: &TypeInfo, object: Arc<Object>) -> Arc<Object> {
        let Some(transform) = self.transform() else {
            return object;
        };
        let original = object.original().unwrap_or(object);
        let Some(json) = transform.apply(type_info, &original) else {
            return original;
        };
        let document = Document::Json(Node::from_bytes(&json).expect("it was edited as text"));
        let edited = Object::new(type_info, &document, None, &self.context.memory.pool);
        edited
            .expect("a transform leaves metadata alone")
            .with_original(original)
            .into()
    }

    /// Applies a new transform. Watchers get the objects that it changes, at the versions they had.
    pub fn set_transform(&self, transform: Arc<dyn Transform>) {
        self.transform.send_replace(Some(transform));
        let changed = |snapshot: &Snapshot| {
            let pairs = snapshot
                .iter()
                .map(|it| (it, self.transformed(snapshot.type_info(), it.clone())));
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
