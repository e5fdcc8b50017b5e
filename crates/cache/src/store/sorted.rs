//! A persistent set of objects in the order of their keys.

use crate::Object;
use imbl::OrdMap;
use std::{iter, mem, ops::Bound, sync::Arc};

/// A write copies one run if a snapshot shares it.
const LONGEST_RUN: usize = if cfg!(test) { 2 } else { 64 };

type Run = Arc<Vec<Arc<Object>>>;

pub(super) type Slices<'a> = Box<dyn Iterator<Item = &'a [Arc<Object>]> + Send + 'a>;

/// Neighbours lie in runs, where an object takes one pointer. An entry of its own in a tree would
/// take six, and most objects are in ten of these sets.
#[derive(Clone, Debug, Default)]
pub(super) struct Sorted {
    len: usize,
    /// Those below the first bound. In a small set that is all of them.
    head: Run,
    /// Each run holds the keys from its bound up to the next. None is empty.
    rest: OrdMap<Arc<str>, Run>,
}

/// The keys from one on, and up to another.
#[derive(Clone, Copy, Default)]
pub(super) struct Keys<'a> {
    pub(super) from: &'a str,
    pub(super) below: Option<&'a str>,
}

impl Sorted {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The objects with these keys, some neighbours at a time. The walk fetches none of them.
    pub(super) fn range(&self, Keys { from, below }: Keys<'_>) -> Slices<'_> {
        let below = below.map(|it| it.max(from));
        let ((first, start), last) = (self.place_of(from), below.map(|it| self.place_of(it)));
        let bounds = (
            Bound::Excluded(from),
            below.map_or(Bound::Unbounded, Bound::Included),
        );
        let later = self.rest.range::<_, str>(bounds).map(|(_, run)| (run, 0));
        Box::new(
            iter::once((first, start))
                .chain(later)
                .map(move |(run, start)| match last {
                    Some((last, end)) if Arc::ptr_eq(run, last) => &run[start..end],
                    _ => &run[start..],
                }),
        )
    }

    /// The run in which `key` would be, and where in it.
    fn place_of(&self, key: &str) -> (&Run, usize) {
        let run = self.rest.get_prev(key).map_or(&self.head, |(_, run)| run);
        match key {
            "" => (run, 0),
            _ => (run, run.partition_point(|it| it.key() < key)),
        }
    }

    /// It takes the place of any with the same key.
    pub(super) fn insert(&mut self, object: Arc<Object>) {
        let (_, run) = self.run_of(object.key());
        let at = match find(run, object.key()) {
            Ok(at) => return run[at] = object,
            Err(at) => at,
        };
        if run.len() == run.capacity() {
            // Doubling would leave a third of the index unused.
            run.reserve_exact(1 + run.len() / 4);
        }
        run.insert(at, object);
        if run.len() > LONGEST_RUN {
            let upper = run.split_off(LONGEST_RUN / 2);
            run.shrink_to_fit();
            self.rest.insert(upper[0].shared_key(), upper.into());
        }
        self.len += 1;
    }

    pub(super) fn remove(&mut self, key: &str) {
        let (bound, run) = self.run_of(key);
        let Ok(at) = find(run, key) else { return };
        run.remove(at);
        if let Some(bound) = bound.filter(|_| run.is_empty()) {
            self.rest.remove(&bound);
        }
        self.len -= 1;
    }

    fn run_of(&mut self, key: &str) -> (Option<Arc<str>>, &mut Vec<Arc<Object>>) {
        let bound = self.rest.get_prev(key).map(|(bound, _)| bound.clone());
        let run = bound.as_ref().and_then(|it| self.rest.get_mut(it));
        (bound, Arc::make_mut(run.unwrap_or(&mut self.head)))
    }
}

/// `some` must be among `all`. Then two slices that agree on an object agree on those before it, so
/// most are passed over at a glance.
pub(super) fn without<'a>(mut all: Slices<'a>, some: Slices<'a>) -> Slices<'a> {
    let (mut some, mut ours, mut theirs) = (some.fuse(), &[][..], &[][..]);
    Box::new(iter::from_fn(move || {
        loop {
            while ours.is_empty() {
                ours = all.next()?;
            }
            while theirs.is_empty() {
                match some.next() {
                    Some(next) => theirs = next,
                    None => return Some(mem::take(&mut ours)),
                }
            }
            let agree = |at: &usize| Arc::ptr_eq(&ours[*at], &theirs[*at]);
            let length = ours.len().min(theirs.len());
            let shared = match agree(&(length - 1)) {
                true => length,
                false => (0..length).take_while(agree).count(),
            };
            (ours, theirs) = (&ours[shared..], &theirs[shared..]);
            if shared < length {
                return ours.split_off(..1);
            }
        }
    }))
}

fn find(run: &[Arc<Object>], key: &str) -> Result<usize, usize> {
    match run.last() {
        // A list arrives in order.
        Some(last) if last.key() < key => Err(run.len()),
        _ => run.binary_search_by(|it| it.key().cmp(key)),
    }
}
