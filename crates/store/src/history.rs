use crate::{Object, Reservation, Selection, payload::allocated};
use bytes::Bytes;
use informerd_wire::{
    ResourceVersion, accept::Representation, event::EventType, projection::Projection,
};
use parking_lot::Mutex;
use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

/// An object that was added, modified or deleted.
#[derive(Debug)]
pub struct Change {
    pub version: ResourceVersion,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
    /// The change has no version of its own: a transform made it, or it shares a deletion's.
    synthetic: bool,
    at: Instant,
    pub arrival: Arrival,
    /// The encoded events. They are dropped once the change is too old for many watchers to want
    /// it.
    frames: Mutex<Option<Vec<Frame>>>,
    /// Counts the change's own memory. Its objects have their own reservations.
    _reservation: Reservation,
}

/// When a change reached the cache. This is by the wall clock, which goes on while a laptop sleeps.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub time: SystemTime,
    /// The cache was catching up, so the change may be much older.
    pub is_delayed: bool,
}

/// The watchers that take an event in the same form get the same bytes.
#[derive(Debug, PartialEq)]
pub struct EventForm {
    pub representation: Representation,
    pub event: EventType,
    pub projection: Option<Arc<Projection>>,
    pub drops_managed_fields: bool,
    pub is_gzip: bool,
}

#[derive(Debug)]
struct Frame {
    form: EventForm,
    second: i64,
    bytes: Bytes,
}

/// Frames are kept for changes of this age and total size, which covers a burst of them.
const FRAME_LIFETIME: Duration = Duration::from_secs(2);
const FRAME_BUDGET: usize = 4 << 20;
/// Clients choose their projections, so the forms of one change need a bound.
const MAX_FRAMES: usize = 16;

impl Change {
    pub fn new(
        version: ResourceVersion,
        before: Option<Arc<Object>>,
        after: Option<Arc<Object>>,
        at: Instant,
    ) -> Self {
        let bytes = allocated(size_of::<Self>()) + size_of::<Arc<Self>>();
        let object = before.as_ref().or(after.as_ref());
        Self {
            _reservation: object
                .map_or_else(Reservation::default, |it| it.reservation.another(bytes)),
            version,
            before,
            after,
            synthetic: false,
            at,
            arrival: Arrival {
                time: SystemTime::UNIX_EPOCH,
                is_delayed: false,
            },
            frames: Mutex::new(Some(Vec::new())),
        }
    }

    pub fn synthetic(mut self) -> Self {
        self.synthetic = true;
        self
    }

    pub fn age(&self, now: Instant) -> Duration {
        now - self.at
    }

    /// The earliest version whose holder is sure to have this change.
    pub fn known_from(&self) -> ResourceVersion {
        ResourceVersion(self.version.0.saturating_add(self.synthetic.into()))
    }

    /// The event that a watcher of `query` sees, and the object in it, as by `convertToWatchEvent`
    /// in the apiserver's `pkg/storage/cacher/cache_watcher.go`. The caller gives the object of a
    /// DELETED event this change's version.
    pub fn seen_by(&self, query: &Selection) -> Option<(EventType, &Arc<Object>)> {
        self.seen_if(|object| query.matches(object))
    }

    /// Like [`Self::seen_by`], for a selection that a [`Selection`] can't express.
    pub fn seen_if(
        &self,
        is_selected: impl Fn(&Object) -> bool,
    ) -> Option<(EventType, &Arc<Object>)> {
        let [before, after] =
            [&self.before, &self.after].map(|it| it.as_ref().filter(|it| is_selected(it)));
        match (before, after) {
            (None, Some(after)) => Some((EventType::Added, after)),
            (Some(_), Some(after)) => Some((EventType::Modified, after)),
            (Some(before), None) => Some((EventType::Deleted, before)),
            (None, None) => None,
        }
    }

    /// Encodes an event once for all watchers that take it in this form. A form whose bytes
    /// depend on the time gives the `second` for which they hold.
    pub fn frame(&self, form: EventForm, second: i64, encode: impl FnOnce() -> Bytes) -> Bytes {
        let mut frames = self.frames.lock();
        let Some(frames) = frames.as_mut() else {
            return encode();
        };
        if let Some(frame) = frames
            .iter()
            .find(|frame| frame.second == second && frame.form == form)
        {
            return frame.bytes.clone();
        }
        let bytes = encode();
        frames.retain(|frame| frame.form != form);
        if frames.len() < MAX_FRAMES {
            frames.push(Frame {
                form,
                second,
                bytes: bytes.clone(),
            });
        }
        bytes
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.before.iter().chain(&self.after)
    }

    /// The memory that the change keeps alive. The new object is counted by the store, or by the
    /// next change.
    fn size(&self) -> usize {
        size_of::<Self>() + self.before.as_ref().map_or(0, |it| it.size())
    }

    fn frame_size(&self) -> usize {
        self.objects().last().map_or(0, |it| it.size())
    }
}

/// The latest changes. A change's sequence is the number of changes before it since the last list.
#[derive(Debug, Default)]
pub struct History {
    changes: VecDeque<Arc<Change>>,
    /// The sequence of the first change.
    first: u64,
    /// Every change after this version is here.
    base: ResourceVersion,
    /// Every change that was made after this time is here.
    since: Option<SystemTime>,
    size: usize,
    /// The changes at the end that may hold frames.
    framed: VecDeque<Arc<Change>>,
    framed_size: usize,
}

impl History {
    pub fn new(base: ResourceVersion) -> Self {
        Self {
            base,
            ..Self::default()
        }
    }

    pub fn begun_at(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// How far back the history reaches, once it has begun.
    pub fn since(&self) -> Option<SystemTime> {
        self.since
    }

    pub fn base(&self) -> ResourceVersion {
        self.base
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push(&mut self, change: Arc<Change>) {
        self.size += change.size();
        self.framed_size += change.frame_size();
        self.framed.push_back(change.clone());
        self.changes.push_back(change);
    }

    /// Forgets changes until the rest are within both bounds. The last one stays until it is old,
    /// so that even an object larger than the budget reaches its watchers. So do those that a watch
    /// from the `current` version would get.
    pub fn trim(&mut self, now: Instant, age: Duration, budget: usize, current: ResourceVersion) {
        while let Some(oldest) = self.framed.front()
            && ((self.framed_size > FRAME_BUDGET.min(budget) && self.framed.len() > 1)
                || now - oldest.at > FRAME_LIFETIME)
        {
            *oldest.frames.lock() = None;
            self.framed_size -= oldest.frame_size();
            self.framed.pop_front();
        }
        while let Some(oldest) = self.changes.front()
            && ((self.size > budget && self.changes.len() > 1) || now - oldest.at > age)
            && oldest.known_from() <= current
        {
            self.size -= oldest.size();
            self.base = oldest.known_from();
            self.since = self.since.max(Some(oldest.arrival.time));
            self.first += 1;
            self.changes.pop_front();
        }
        for changes in [&mut self.changes, &mut self.framed] {
            if changes.capacity() > 4 * changes.len() + 64 {
                changes.shrink_to(2 * changes.len());
            }
        }
    }

    /// The sequence of the first change after `version`, unless some are forgotten.
    pub fn after(&self, version: ResourceVersion) -> Option<u64> {
        let skipped = self
            .changes
            .partition_point(|change| change.known_from() <= version);
        (version >= self.base).then_some(self.first + skipped as u64)
    }

    /// The changes from `sequence` on, unless some are forgotten.
    pub fn from(&self, sequence: u64) -> Option<impl ExactSizeIterator<Item = &Arc<Change>>> {
        let skipped = usize::try_from(sequence.checked_sub(self.first)?).ok()?;
        Some(self.changes.range(skipped.min(self.changes.len())..))
    }

    /// Whether one of the latest changes deleted the object with this uid.
    pub fn saw_deletion(&self, uid: &str) -> bool {
        let mut latest = self.changes.iter().rev().take(256);
        latest.any(|it| it.after.is_none() && it.objects().any(|object| object.uid() == uid))
    }
}
