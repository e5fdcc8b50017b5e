use super::{Informer, Key, Kind};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use itertools::Itertools;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

/// A queue this long has its events merged, and then again whenever it has doubled.
const LONG: usize = 1024;

const MIN_RESYNC: Duration = Duration::from_secs(1);
const MAX_RESYNC: Duration = Duration::from_secs(366 * 24 * 3600);

/// A change to an informer's objects. The events of one object come in order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<K> {
    /// The object is new to this stream.
    Added(Arc<K>),
    /// The object changed. If it was deleted and created again unseen, the uids differ.
    Updated {
        /// As this stream last had it.
        old: Arc<K>,
        /// As it is now.
        new: Arc<K>,
    },
    /// The object was deleted, or no longer matches the selectors. This is its last state.
    Deleted(Arc<K>),
    /// The object went while the watch was down. This is the last state seen, maybe not its last.
    Tombstone(Arc<K>),
    /// Nothing happened, and the resync period has passed.
    Resync(Arc<K>),
    /// The objects that were there at first have all been added. This comes once.
    Synced,
}

/// The events that one stream has yet to give.
pub(super) struct Queue<K> {
    pending: Mutex<Pending<K>>,
    wake: Notify,
}

struct Pending<K> {
    events: VecDeque<(Key, Event<K>)>,
    merge_at: usize,
    observer: Option<Observer<K>>,
}

/// Sees each event of a stream as it is queued, before a lister can show the change.
pub(super) type Observer<K> = Box<dyn FnMut(&Event<K>) + Send>;

pub(super) fn stream<K: Kind>(
    informer: Informer<K>,
    resync: Option<Duration>,
    queue: Queue<K>,
) -> BoxStream<'static, Event<K>> {
    let queue = informer.shared.indexer.write().subscribe(queue);
    let resync = resync.filter(|it| !it.is_zero());
    let period = resync.map_or(MAX_RESYNC, |it| it.clamp(MIN_RESYNC, MAX_RESYNC));
    let state = (informer, queue, Instant::now() + period);
    let events = stream::unfold(state, move |(informer, queue, mut due)| async move {
        while !informer.shared.progress.stopped.is_cancelled() {
            if due <= Instant::now() {
                due = Instant::now() + period;
                if resync.is_some() {
                    informer.shared.indexer.read().repeat(&queue, Event::Resync);
                }
            }
            if let Some(event) = queue.pop() {
                return Some((event, (informer, queue, due)));
            }
            tokio::select! {
                () = queue.wake.notified() => {}
                () = sleep_until(due) => {}
                () = informer.shared.progress.stopped.cancelled() => {}
            }
        }
        None
    });
    events.fuse().boxed()
}

impl<K> Event<K> {
    pub(super) fn between(
        old: Option<Arc<K>>,
        new: Option<Arc<K>>,
        removal: fn(Arc<K>) -> Self,
    ) -> Option<Self> {
        match (old, new) {
            (None, new) => new.map(Self::Added),
            (Some(old), None) => Some(removal(old)),
            (Some(old), Some(new)) => {
                (!Arc::ptr_eq(&old, &new)).then_some(Self::Updated { old, new })
            }
        }
    }

    /// At most two events that leave a reader where `first` to `last`, of the same object, would.
    fn merged(first: Self, last: Self) -> Vec<Self> {
        let new = match &last {
            Self::Added(new) | Self::Updated { new, .. } | Self::Resync(new) => new.clone(),
            _ if matches!(first, Self::Added(_)) => return Vec::new(),
            _ => return vec![last],
        };
        match first {
            Self::Updated { old, .. } | Self::Resync(old) if Arc::ptr_eq(&old, &new) => {
                vec![Self::Resync(new)]
            }
            Self::Updated { old, .. } | Self::Resync(old) => vec![Self::Updated { old, new }],
            Self::Added(_) => vec![Self::Added(new)],
            // The object's state may be later than the reader has had, so it can't begin an update.
            removal => vec![removal, Self::Added(new)],
        }
    }
}

impl<K> Clone for Event<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Added(object) => Self::Added(object.clone()),
            Self::Updated { old, new } => Self::Updated {
                old: old.clone(),
                new: new.clone(),
            },
            Self::Deleted(object) => Self::Deleted(object.clone()),
            Self::Tombstone(object) => Self::Tombstone(object.clone()),
            Self::Resync(object) => Self::Resync(object.clone()),
            Self::Synced => Self::Synced,
        }
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let (events, merge_at) = (VecDeque::new(), LONG);
        Self {
            pending: Mutex::new(Pending {
                events,
                merge_at,
                observer: None,
            }),
            wake: Notify::new(),
        }
    }
}

impl<K> Queue<K> {
    #[cfg(feature = "runtime")]
    pub(super) fn observed_by(observer: Observer<K>) -> Self {
        let mut queue = Self::default();
        queue.pending.get_mut().observer = Some(observer);
        queue
    }

    pub(super) fn push(&self, key: &Key, event: Event<K>) {
        let mut pending = self.pending.lock();
        if let Some(observe) = &mut pending.observer {
            observe(&event);
        }
        pending.events.push_back((key.clone(), event));
        if pending.events.len() > pending.merge_at {
            pending.merge();
        }
        self.wake.notify_one();
    }

    fn pop(&self) -> Option<Event<K>> {
        Some(self.pending.lock().events.pop_front()?.1)
    }
}

impl<K> Pending<K> {
    /// Leaves one or two events for each object, in the place of its first.
    fn merge(&mut self) {
        let mut spans = BTreeMap::new();
        for (cursor, (key, event)) in mem::take(&mut self.events).into_iter().enumerate() {
            match spans.get_mut(&key) {
                Some((_, _, last)) => *last = Some(event),
                None => drop(spans.insert(key, (cursor, event, None))),
            }
        }
        let spans = spans.into_iter().sorted_by_key(|(_, (cursor, ..))| *cursor);
        for (key, (_, first, last)) in spans {
            let merged = match last {
                Some(last) => Event::merged(first, last),
                None => vec![first],
            };
            self.events
                .extend(merged.into_iter().map(|it| (key.clone(), it)));
        }
        self.merge_at = LONG.max(2 * self.events.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter;

    #[test]
    fn a_reader_that_falls_behind_ends_at_the_same_state_on_bounded_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let queue = Queue::default();
        let (mut truth, mut read) = (BTreeMap::new(), BTreeMap::new());
        for round in 0..4 {
            for step in 0..3000 {
                let key = random.u32(..50);
                let new = random.bool().then(|| Arc::new((key, round, step)));
                let old = truth.remove(&key);
                truth.extend(new.clone().map(|it| (key, it)));
                if let Some(event) = Event::between(old, new, Event::Deleted) {
                    queue.push(&key.to_string().into(), event);
                }
                assert!(queue.pending.lock().events.len() <= LONG);
            }
            for event in iter::from_fn(|| queue.pop()) {
                match event {
                    Event::Added(new) => assert_eq!(read.insert(new.0, new), None),
                    Event::Updated { old, new } => assert_eq!(read.insert(new.0, new), Some(old)),
                    Event::Deleted(old) => assert!(read.remove(&old.0).is_some()),
                    other => panic!("{other:?}"),
                }
            }
            assert_eq!(read, truth);
        }
    }
}
