//! Finds the hashes under which a watcher can wait for the changes that concern it.

use crate::{
    IndexHash, Object, Selection, Snapshot,
    index_key::IndexKey,
    key,
    selection::{Comparison, Field, IndexScan},
};
use itertools::Itertools;

const SAMPLE_SIZE: usize = 32;

impl Selection {
    /// The choices of hashes that a watcher can wait under. Each choice comes from one requirement,
    /// every match has one of its hashes, and it has an estimate of how many objects of `snapshot`
    /// have any.
    pub fn watchable_hashes(&self, snapshot: &Snapshot) -> Vec<(Vec<IndexHash>, usize)> {
        let single = |key: IndexKey<'_>, objects| (vec![key.into()], objects);
        if let Some(name) = &self.name {
            return vec![single(IndexKey::Name(name), 1)];
        }
        let mut sets = Vec::new();
        for index_scan in &self.index_scans {
            if let IndexScan::Any(hashes) = index_scan {
                sets.push((hashes.clone(), snapshot.cost(index_scan)));
            }
        }
        for Comparison {
            field,
            equal,
            value,
        } in &self.fields
        {
            if let (&Field::Selectable(index), true) = (field, equal)
                && !snapshot.type_info().indexed_fields().contains(&index)
            {
                let objects = estimate(snapshot, |object| object.field(index) == value);
                sets.push(single(IndexKey::Field(index, value), objects));
            }
        }
        if let Some(namespace) = &self.namespace {
            let objects = snapshot.count_from(&key(Some(namespace), ""), Some(namespace));
            sets.push(single(IndexKey::Namespace(namespace), objects));
        }
        if sets.is_empty() {
            sets.push(single(IndexKey::Exists, snapshot.len()));
        }
        sets
    }
}

/// Estimates from a sample how many objects pass a test that no index answers. A sample can't show
/// that none does.
fn estimate(snapshot: &Snapshot, test: impl Fn(&Object) -> bool) -> usize {
    let passed = snapshot.sample(SAMPLE_SIZE).filter(|object| test(object));
    snapshot.len() * (passed.count() + 1) / (snapshot.len().min(SAMPLE_SIZE) + 1)
}
