//! Caches that hold a view of their objects, which can change while the objects don't.

#[cfg(test)]
mod tests;

use super::Cacher;
use futures_util::future::BoxFuture;
use informerd_store::{Change, Object, Snapshot, TypeInfo};
use informerd_task::YieldBudget;
use informerd_upstream::Error;
use informerd_wire::{Document, json::Node, table::Row};
use std::sync::Arc;

/// The most changes that are copied from history under the lock.
const MAX_CHANGES: usize = 4096;

/// Rewrites each object on its way into one cache. A transform is immutable: to change the view,
/// set another.
pub trait Transform: Send + Sync {
    /// Returns the rewritten JSON, or `None` to serve the object unchanged.
    fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>>;

    /// Returns the Table row of a `rewritten` object, given the row of its original.
    fn row(&self, type_info: &TypeInfo, original: &Row, rewritten: &Node<'_>) -> Option<Row>;

    /// The objects that may come out differently than they did under the previous transform.
    fn affected<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> Box<dyn Iterator<Item = Arc<Object>> + Send + 'a>;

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
        if self.options.is_view() {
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

    /// The reflector must hold the state's lock from this call until it has stored the object.
    /// Otherwise [`Self::reapply_transform`] could miss an object that has the previous transform.
    pub(super) fn transformed(&self, type_info: &TypeInfo, object: Arc<Object>) -> Arc<Object> {
        let Some(transform) = self.transform() else {
            return object;
        };
        let original = object.original().unwrap_or(object);
        let Some(json) = transform.apply(type_info, &original) else {
            return original;
        };
        let json = Node::from_bytes(&json).expect("it was edited as text");
        let row = original
            .row()
            .and_then(|row| transform.row(type_info, row, &json));
        let pool = &self.context.memory.pool;
        Object::new(type_info, &Document::Json(json), row, pool)
            .expect("a transform leaves metadata alone")
            .with_original(original)
            .into()
    }

    /// Sets the transform for the objects that arrive from now on.
    pub(crate) fn set_transform(&self, transform: Arc<dyn Transform>) {
        self.transform.send_replace(Some(transform));
    }

    /// Applies the transform to the held objects that it affects. Watchers get those that change,
    /// at the versions they had. The lock is taken only to swap one object.
    pub(crate) async fn reapply_transform(&self) {
        let Some(transform) = self.transform() else {
            return;
        };
        let held = {
            let state = self.state.lock();
            [state.snapshot().cloned(), state.incoming.clone()]
        };
        let (mut budget, mut any_changed) = (YieldBudget::default(), false);
        for snapshot in held.iter().flatten() {
            for old in transform.affected(snapshot) {
                let new = self.transformed(snapshot.type_info(), old.clone());
                if new != old {
                    any_changed |= self.swap(&old, new);
                }
                budget.maybe_yield().await;
            }
        }
        if any_changed {
            // A watch from the present version gets these again, until a bookmark has passed it.
            self.request_bookmark();
        }
    }

    /// Puts `new` wherever `old` still is. An object that has replaced `old` meanwhile already has
    /// the current transform. Returns whether watchers get an event.
    fn swap(&self, old: &Arc<Object>, new: Arc<Object>) -> bool {
        let holds_old = |snapshot: &Snapshot| {
            let held = snapshot.by_key(old.key());
            held.is_some_and(|held| Arc::ptr_eq(held, old))
        };
        self.update(|state| {
            if let Some(incoming) = state.incoming.as_mut().filter(|it| holds_old(it)) {
                incoming.insert(new.clone());
            }
            let is_served = state.snapshot().is_some_and(holds_old);
            if is_served {
                state.record_synthetic(new);
            }
            is_served
        })
    }

    /// The changes between two snapshots of this cache, so that a transform's owner can follow its
    /// inputs. Returns `None` after a relist, and if the changes are forgotten or very many.
    pub fn changes_between(&self, from: &Snapshot, to: &Snapshot) -> Option<Vec<Arc<Change>>> {
        let count = usize::try_from(to.sequence.checked_sub(from.sequence)?).ok()?;
        let state = self.state.lock();
        let history = &state.current(from.generation())?.history;
        if count > MAX_CHANGES || to.generation() != from.generation() {
            return None;
        }
        let changes = history.from(from.sequence)?;
        Some(changes.take(count).cloned().collect())
    }
}
