//! A persistent set of objects in the order of their keys.

use crate::Object;
use imbl::OrdMap;
use std::{ops::Bound, sync::Arc};

/// A write copies one run if a snapshot shares it.
const LONGEST_RUN: usize = if cfg!(test) { 2 } else { 64 };

type Run = Arc<Vec<Arc<Object>>>;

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
#[derive(Clone, Copy)]
pub(super) struct Keys<'a> {
    pub(super) from: &'a str,
    pub(super) below: Option<&'a str>,
}

impl Sorted {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn range<'a>(
        &'a self,
        Keys { from, below }: Keys<'_>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        // With the end found first, the walk fetches no object.
        let end = below.and_then(|below| self.from(below.max(from)).next());
        self.from(from)
            .take_while(move |it| end.is_none_or(|end| !Arc::ptr_eq(it, end)))
    }

    pub(super) fn from<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = self.rest.get_prev(key).map_or(&self.head, |(_, run)| run);
        let skipped = match key {
            "" => 0,
            _ => first.partition_point(|it| it.key() < key),
        };
        let later = self
            .rest
            .range::<_, str>((Bound::Excluded(key), Bound::Unbounded));
        first[skipped..]
            .iter()
            .chain(later.flat_map(|(_, run)| run.iter()))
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

fn find(run: &[Arc<Object>], key: &str) -> Result<usize, usize> {
    match run.last() {
        // A list arrives in order.
        Some(last) if last.key() < key => Err(run.len()),
        _ => run.binary_search_by(|it| it.key().cmp(key)),
    }
}
