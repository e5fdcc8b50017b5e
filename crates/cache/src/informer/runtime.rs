//! Informers as the source of a [`Controller`], in place of kube's own watchers.

use super::{
    Event, Informer, Kind,
    events::{self, Observer, Queue},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::runtime::{Controller, reflector::store::Writer, watcher};
use std::{fmt::Debug, future::ready, hash::Hash, sync::Arc};

impl<K: Kind> Informer<K> {
    /// Each object that is added, changed, deleted or resynced, for
    /// [`Controller::owns_shared_stream`] and [`Controller::watches_shared_stream`].
    ///
    /// A change gives the object as it was too, so that an owner hears of a child that has left it.
    pub fn touched_objects(&self) -> BoxStream<'static, Arc<K>> {
        let objects = |event| match event {
            Event::Updated { old, new } => vec![old, new],
            Event::Added(it) | Event::Resync(it) | Event::Deleted(it) | Event::Tombstone(it) => {
                vec![it]
            }
            Event::Synced => Vec::new(),
        };
        self.events().map(objects).flat_map(stream::iter).boxed()
    }
}

impl<K> Informer<K>
where
    K: Kind + Clone + Debug,
    K::DynamicType: Clone + Debug + Eq + Hash + Send + Sync,
{
    /// A controller that reconciles this informer's objects, from the time that it has synced.
    ///
    /// Its [`store`](Controller::store) has its own copy of them, which changes together with the
    /// listers, and so [shows your writes](super::Factory::read_your_writes) too. Wait for the
    /// [other informers](super::Factory::synced) that the reconciler reads before you run it.
    pub fn controller(&self) -> Controller<K>
    where
        K::DynamicType: Default,
    {
        self.controller_with(K::DynamicType::default())
    }

    /// The same for a dynamic type.
    pub fn controller_with(&self, of: K::DynamicType) -> Controller<K> {
        let writer = Writer::new(of.clone());
        let store = writer.as_reader();
        let events = events::stream(
            self.clone(),
            self.shared.resync,
            Queue::observed_by(fill(writer)),
        );
        let applied = events.filter_map(|event| {
            ready(match event {
                Event::Added(it) | Event::Updated { new: it, .. } | Event::Resync(it) => Some(it),
                Event::Deleted(_) | Event::Tombstone(_) | Event::Synced => None,
            })
        });
        Controller::for_shared_stream_with(applied, store, of)
    }
}

/// A store that was filled as the stream is read could be older than the listers.
fn fill<K>(mut writer: Writer<K>) -> Observer<K>
where
    K: Kind + Clone,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let mut has_synced = false;
    Box::new(move |event| {
        let event = match event {
            Event::Added(it) if !has_synced => watcher::Event::InitApply(K::clone(it)),
            Event::Added(it) | Event::Updated { new: it, .. } => {
                watcher::Event::Apply(K::clone(it))
            }
            Event::Deleted(it) | Event::Tombstone(it) => watcher::Event::Delete(K::clone(it)),
            Event::Resync(_) => return,
            Event::Synced => {
                has_synced = true;
                watcher::Event::InitDone
            }
        };
        writer.apply_watcher_event(&event);
    })
}
