//! The latest state of each of a type's objects, and how far its caches have come.

use crate::{
    Error,
    segment::{Segment, State, StoredType, digest_of, version},
    time::Time,
};
use foldhash::HashMap;
use informerd_store::key;
use informerd_wire::ResourceVersion;
use std::mem;

pub(crate) struct TypeHeads {
    pub(super) id: i64,
    pub(super) sample: Vec<u8>,
    /// By key. Those that are gone stay until the segment ends.
    pub(super) objects: HashMap<Box<str>, Head>,
    /// By namespace.
    digests: HashMap<String, i32>,
    /// By the cache's namespace, which is empty for all.
    pub(super) marks: HashMap<String, Mark>,
    has_unsaved_marks: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(super) object: i64,
    pub(crate) state: State,
}

/// The record has the changes of one cache up to this version.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) selectors: String,
    pub(crate) version: ResourceVersion,
}

/// The namespace and the name.
pub(super) fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

impl TypeHeads {
    pub(super) fn new(id: i64) -> Self {
        Self {
            id,
            sample: Vec::new(),
            objects: HashMap::default(),
            digests: HashMap::default(),
            marks: HashMap::default(),
            has_unsaved_marks: false,
        }
    }

    pub(super) fn load(segment: &Segment, stored: StoredType) -> Result<Self, Error> {
        let mut this = Self::new(stored.id);
        this.sample = stored.sample;
        let objects = segment.objects(stored.id, None)?;
        for objects in objects.chunk_by(|a, b| a.namespace == b.namespace) {
            let mut states = Vec::new();
            for object in objects {
                let state = segment.state(object.id, Time::MAX)?;
                let state = state.ok_or(Error::Damaged("an object has no state"))?;
                let head = Head {
                    object: object.id,
                    state,
                };
                this.set(&key(Some(&object.namespace), &object.name), head);
                states.push(state);
            }
            this.digests
                .insert(objects[0].namespace.clone(), digest_of(states.iter())?);
        }
        let sql = "SELECT namespace, selectors, version FROM marks WHERE type = ?";
        this.marks.extend(segment.all(sql, [stored.id], |row| {
            let (selectors, version) = (row.get(1)?, version(row, 2)?);
            Ok((row.get(0)?, Mark { selectors, version }))
        })?);
        Ok(this)
    }

    /// The latest state of an object that exists.
    pub(crate) fn state(&self, key: &str) -> Option<State> {
        Some(self.objects.get(key)?.state).filter(|it| it.exists)
    }

    /// The namespace and key of each object that exists.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (&str, &str)> {
        let existing = self.objects.iter().filter(|(_, head)| head.state.exists);
        existing.map(|(key, _)| (split(key).0, &**key))
    }

    pub(super) fn set(&mut self, key: &str, head: Head) {
        match self.objects.get_mut(key) {
            Some(known) => *known = head,
            None => _ = self.objects.insert(key.into(), head),
        }
    }

    /// The digest of an object's namespace, once its state `before` has given way to one at `time`.
    pub(super) fn next_digest(&mut self, key: &str, before: Option<State>, time: Time) -> i32 {
        let digest = self.digests.entry(split(key).0.into()).or_default();
        let replaced = before.map_or(0, |it| it.time.digest());
        *digest = digest.wrapping_sub(replaced).wrapping_add(time.digest());
        *digest
    }

    /// The mark of the cache of `namespace`.
    pub(crate) fn mark(&self, namespace: &str) -> Option<&Mark> {
        self.marks.get(namespace)
    }

    /// The furthest mark of the caches that have held `namespace`.
    pub(crate) fn reach(&self, namespace: &str) -> Option<&Mark> {
        let marks = [namespace, ""]
            .into_iter()
            .filter_map(|it| self.marks.get(it));
        marks.max_by_key(|it| it.version)
    }

    pub(crate) fn marks_mut(&mut self) -> &mut HashMap<String, Mark> {
        self.has_unsaved_marks = true;
        &mut self.marks
    }

    pub(super) fn take_unsaved_marks(&mut self) -> Option<HashMap<String, Mark>> {
        mem::take(&mut self.has_unsaved_marks).then(|| self.marks.clone())
    }
}
