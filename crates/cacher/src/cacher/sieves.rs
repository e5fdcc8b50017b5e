//! Finds the watchers whose conditions a change may meet. It reads each path once, however many
//! watchers test it.

#[cfg(test)]
mod tests;

use foldhash::{HashMap, HashSet};
use informerd_store::{Change, GenerationId, Object};
use informerd_wire::{json_path::Scalars, list_query::Predicate, value::Scalar};
use itertools::Itertools;
use std::{cmp::Reverse, hash::Hash, sync::Arc};

/// The most bytes that are read for one change, since the cacher's lock is held meanwhile. That is
/// enough for about twenty paths in a pod. The watchers that are left over get woken, and see for
/// themselves.
const ALLOWANCE: usize = 256 << 10;
/// Comparing a value takes about as long as reading this many bytes, beside those of its text.
const BYTES_PER_VALUE: usize = 16;
/// A watcher that allows more texts than this is not indexed under each.
const MAX_TEXTS: usize = 32;

/// Reads the values at one path. They must not depend on the time.
pub trait ValueReader: Send + Sync {
    /// Readers of one cache that have the same name read the same values.
    fn name(&self) -> String;

    /// About how many bytes [`Self::values`] reads.
    fn cost(&self, object: &Object) -> usize;

    /// Returns `None` if there are too many to hold.
    fn values(&self, object: &Object) -> Option<Vec<Scalar>>;
}

/// A condition on one path, which every object that concerns a watcher meets.
pub struct Sieve {
    pub reader: Arc<dyn ValueReader>,
    pub predicate: Arc<Predicate>,
}

impl Sieve {
    fn texts(&self) -> Option<Vec<&str>> {
        let texts = self.predicate.required_texts()?.take(MAX_TEXTS + 1);
        Some(texts.collect_vec()).filter(|it| it.len() <= MAX_TEXTS)
    }
}

#[derive(Default)]
pub(super) struct Sieves<Id> {
    paths: HashMap<(GenerationId, String), PathWatchers<Id>>,
}

/// The watchers that wait behind sieves on one path.
struct PathWatchers<Id> {
    reader: Arc<dyn ValueReader>,
    count: usize,
    /// Those that wait for certain texts, and so cost the other changes nothing.
    by_text: HashMap<String, HashSet<Id>>,
    others: HashMap<Id, Arc<Predicate>>,
}

impl<Id: Copy + Eq + Hash> Sieves<Id> {
    /// Puts a watcher behind the one of `choices` that is likely to be narrowest, and returns that.
    /// A text that few watchers wait for is more likely to be rare.
    pub(super) fn add(
        &mut self,
        id: Id,
        generation: GenerationId,
        choices: Vec<Sieve>,
    ) -> Option<Sieve> {
        let crowd = |sieve: &Sieve| {
            let path = self.paths.get(&(generation, sieve.reader.name()));
            let waiting = |text: &str| Some(path?.by_text.get(text)?.len());
            let texts = sieve.texts();
            texts.map_or(usize::MAX, |it| it.into_iter().filter_map(waiting).sum())
        };
        let sieve = choices.into_iter().min_by_key(crowd)?;
        let path = self.paths.entry((generation, sieve.reader.name()));
        let path = path.or_insert_with(|| PathWatchers {
            reader: sieve.reader.clone(),
            count: 0,
            by_text: HashMap::default(),
            others: HashMap::default(),
        });
        path.count += 1;
        if let Some(texts) = sieve.texts() {
            for text in texts {
                path.by_text.entry(text.to_owned()).or_default().insert(id);
            }
        } else {
            path.others.insert(id, sieve.predicate.clone());
        }
        Some(sieve)
    }

    /// Takes the sieve that [`Self::add`] has returned.
    pub(super) fn remove(&mut self, id: Id, generation: GenerationId, sieve: &Sieve) {
        let key = (generation, sieve.reader.name());
        let Some(path) = self.paths.get_mut(&key) else {
            return;
        };
        path.others.remove(&id);
        for text in sieve.texts().into_iter().flatten() {
            if let Some(ids) = path.by_text.get_mut(text)
                && ids.remove(&id)
                && ids.is_empty()
            {
                path.by_text.remove(text);
            }
        }
        path.count -= 1;
        if path.count == 0 {
            self.paths.remove(&key);
        }
    }

    /// The watchers whose sieves may pass the object before or after `change`. Some come twice.
    pub(super) fn passed_by(&self, generation: GenerationId, change: &Change) -> Vec<Id> {
        let current = self.paths.iter().filter(|((of, _), _)| *of == generation);
        let (mut passed, mut allowance) = (Vec::new(), Allowance(ALLOWANCE));
        for (_, path) in current.sorted_unstable_by_key(|(_, path)| Reverse(path.count)) {
            let read = |object: &Arc<Object>| {
                let is_allowed = allowance.take(path.reader.cost(object));
                is_allowed.then(|| path.reader.values(object))?
            };
            match change.objects().map(read).collect::<Option<Vec<_>>>() {
                Some(sides) => {
                    for values in sides.into_iter().dedup() {
                        path.sift(values, &mut allowance, &mut passed);
                    }
                }
                None => passed.extend(path.by_text.values().flatten().chain(path.others.keys())),
            }
        }
        passed
    }
}

impl<Id: Copy> PathWatchers<Id> {
    fn sift(&self, values: Vec<Scalar>, allowance: &mut Allowance, passed: &mut Vec<Id>) {
        let texts = values.iter().map(|it| &it.text);
        let bytes: usize = texts.clone().map(|it| BYTES_PER_VALUE + it.len()).sum();
        passed.extend(
            texts
                .unique()
                .filter_map(|it| self.by_text.get(it))
                .flatten(),
        );
        let (values, nothing) = (Scalars::from_iter(values), Scalars::default());
        for (id, predicate) in &self.others {
            let cost = bytes.max(BYTES_PER_VALUE) * predicate.passes();
            if !allowance.take(cost) || predicate.holds(&values, &nothing) {
                passed.push(*id);
            }
        }
    }
}

struct Allowance(usize);

impl Allowance {
    /// Takes all of `bytes` or nothing, and returns which.
    fn take(&mut self, bytes: usize) -> bool {
        let left = self.0.checked_sub(bytes);
        left.map(|left| self.0 = left).is_some()
    }
}
