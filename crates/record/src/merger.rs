//! Turns a journal's entries into states and spans.
//!
//! Several caches can hold one object, at once or in turn: a namespace's and a wider one, or one from
//! `--cache-dir` that is older than the record. So a state is taken only from a cache that has come
//! as far as the record's *mark* for that namespace, and only if it differs. Each change is then
//! recorded once, whichever cache has it first.

use crate::{
    Error,
    appender::{Appender, Mark, NewState},
    codec::checksum,
    documents, payload,
    time::Time,
};
use foldhash::{HashMap, HashSet};
use informerd_cacher::{
    CacheId, Description, JournalEntry,
    past::{ChangeClass, OwnerName},
};
use informerd_store::{Change, GenerationId, ListSelectors, Snapshot, TypeInfo};
use informerd_wire::{GroupVersionResource, ResourceVersion, json::Node};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Merger {
    /// The caches that are current.
    open: HashMap<GenerationId, OpenSpan>,
}

struct OpenSpan {
    id: i64,
    cache: Arc<CacheId>,
    selectors: ListSelectors,
    description: Vec<u8>,
}

/// An object before and after a change, as payloads.
struct Step<'a> {
    key: &'a str,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    version: ResourceVersion,
    time: Time,
    kind: StepKind,
}

#[derive(Clone, Copy, PartialEq)]
enum StepKind {
    Change,
    /// The change was made at some earlier time.
    Delayed,
    /// Nothing is known to have changed in the cluster.
    FirstSeen,
}

fn namespace_of(cache: &CacheId) -> &str {
    cache.namespace.as_deref().unwrap_or("")
}

fn selectors_of(type_info: &TypeInfo) -> String {
    let selectors = &type_info.selectors;
    [selectors.labels(), ";", selectors.fields()].concat()
}

impl OpenSpan {
    fn begin_anew(&mut self, out: &mut Appender) -> Result<(), Error> {
        let heads = out.heads_mut(&self.cache.resource)?;
        let mark = heads.mark(namespace_of(&self.cache));
        let version = mark.map(|it| it.version).unwrap_or_default();
        self.id = out.begin_span(&self.cache, &self.selectors, &self.description, version)?;
        Ok(())
    }
}

impl Merger {
    pub(crate) fn merge(
        &mut self,
        out: &mut Appender,
        time: Time,
        entry: JournalEntry,
    ) -> Result<(), Error> {
        match entry {
            JournalEntry::Changed {
                cache,
                type_info,
                change,
            } => changed(out, &cache, &type_info, &change),
            JournalEntry::Current {
                cache,
                snapshot,
                description,
            } => self.current(out, time, cache, &snapshot, &description),
            JournalEntry::Lapsed(generation) => match self.open.remove(&generation) {
                Some(span) => out.end_span(span.id, time),
                None => Ok(()),
            },
            JournalEntry::Lost => {
                tracing::warn!("--record could not keep up with the changes, and has a gap");
                self.open
                    .drain()
                    .try_for_each(|(_, span)| out.end_span(span.id, time.previous()))
            }
        }
    }

    /// Notes that all entries up to `time` have been merged.
    pub(crate) fn extend_spans(&self, out: &mut Appender, time: Time) -> Result<(), Error> {
        let until = out.advance(time);
        self.open
            .values()
            .try_for_each(|span| out.end_span(span.id, until))
    }

    /// Lets the open spans go on in the `next` segment.
    pub(crate) fn move_spans(&mut self, next: &mut Appender) -> Result<(), Error> {
        self.open
            .values_mut()
            .try_for_each(|it| it.begin_anew(next))
    }

    fn current(
        &mut self,
        out: &mut Appender,
        time: Time,
        cache: Arc<CacheId>,
        snapshot: &Snapshot,
        description: &Description,
    ) -> Result<(), Error> {
        let type_info = snapshot.type_info();
        let earlier = self.open.remove(&snapshot.generation());
        let before = out.advance(time.previous());
        let changed = match earlier {
            None => self.reconcile(out, time, &cache, snapshot)?,
            Some(_) => HashSet::default(),
        };
        let since = out.advance(time);
        // A current cache that lacked some of this was behind. Its changes up to here are now only
        // a net difference, which takes a gap.
        for span in self.open.values_mut() {
            let namespace = span.cache.namespace.as_ref();
            if span.cache.resource == cache.resource
                && namespace.map_or(!changed.is_empty(), |it| changed.contains(it))
            {
                out.end_span(span.id, before)?;
                span.begin_anew(out)?;
            }
        }
        if let Some(earlier) = earlier {
            out.end_span(earlier.id, since)?;
        }
        let description = documents::Type::new(description, type_info);
        let description = serde_json::to_vec(&description).expect("its keys are strings");
        let selectors = type_info.selectors.clone();
        let id = out.begin_span(&cache, &selectors, &description, snapshot.version)?;
        let span = OpenSpan {
            id,
            cache,
            selectors,
            description,
        };
        self.open.insert(snapshot.generation(), span);
        Ok(())
    }

    /// Records how `snapshot` differs from the latest states in its cache's scope. Returns the
    /// namespaces that have changed.
    fn reconcile(
        &self,
        out: &mut Appender,
        time: Time,
        cache: &CacheId,
        snapshot: &Snapshot,
    ) -> Result<HashSet<String>, Error> {
        let (resource, own) = (&cache.resource, namespace_of(cache));
        let (type_info, version) = (snapshot.type_info(), snapshot.version);
        let selectors = selectors_of(type_info);
        let others = self
            .open
            .values()
            .filter(|it| it.cache.resource == *resource);
        let others = Vec::from_iter(others.map(|it| namespace_of(&it.cache)));
        // Behind another current cache, this one has no news. Behind none, etcd has been restored.
        let is_behind = |namespace: &str, mark: &Mark| {
            mark.version > version && others.iter().any(|it| it.is_empty() || *it == namespace)
        };
        let gone = out.heads_mut(resource)?.keys().filter(|(namespace, key)| {
            (own.is_empty() || own == *namespace) && snapshot.by_key(key).is_none()
        });
        let gone =
            Vec::from_iter(gone.map(|(namespace, key)| (namespace.to_owned(), key.to_owned())));
        let gone = gone
            .iter()
            .map(|(namespace, key)| (&**namespace, &**key, None));
        let held = snapshot
            .iter()
            .map(|it| (it.namespace(), it.key(), Some(it)));
        let mut changed = HashSet::default();
        for (namespace, key, object) in gone.chain(held) {
            let heads = out.heads_mut(resource)?;
            let (reach, state) = (heads.reach(namespace), heads.state(key));
            let after = object.map(|it| payload::of(it, type_info));
            if reach.is_some_and(|it| is_behind(namespace, it))
                || state.map(|it| (it.version, it.checksum))
                    == object
                        .zip(after.as_deref())
                        .map(|(it, after)| (it.version(), checksum(after)))
            {
                continue;
            }
            let is_change = match state.zip(object) {
                // An upgrade or a new column rewrites an object that nobody has changed.
                Some((state, object)) => state.version != object.version(),
                None => reach.is_some_and(|it| it.selectors == selectors),
            };
            changed.extend(is_change.then(|| namespace.to_owned()));
            let step = Step {
                key,
                before: out.payload(resource, key)?,
                after,
                version: object.map_or(version, |it| it.version()),
                time,
                kind: if is_change {
                    StepKind::Delayed
                } else {
                    StepKind::FirstSeen
                },
            };
            step.append(out, resource)?;
        }
        let marks = out.heads_mut(resource)?.marks_mut();
        // A mark that is ahead for no current cache is from before a restore. That of another
        // namespace is for its own cache to judge, since a quiet cache's version is old.
        marks.retain(|namespace, mark| {
            is_behind(namespace, mark)
                || others.contains(&&**namespace)
                || (!own.is_empty() && (!namespace.is_empty() || mark.version <= version))
        });
        marks.insert(own.into(), Mark { selectors, version });
        Ok(changed)
    }
}

fn changed(
    out: &mut Appender,
    cache: &CacheId,
    type_info: &TypeInfo,
    change: &Change,
) -> Result<(), Error> {
    let (resource, own) = (&cache.resource, namespace_of(cache));
    let (Some(object), Some(heads)) = (change.objects().last(), out.heads(resource)) else {
        return Ok(());
    };
    // A cache's first objects are recorded when it becomes current, and this change with them.
    if heads
        .mark(own)
        .is_none_or(|it| it.selectors != selectors_of(type_info))
        || heads
            .reach(object.namespace())
            .is_some_and(|it| it.version > change.version)
    {
        return Ok(());
    }
    let state = heads.state(object.key());
    if let Some(mark) = out.heads_mut(resource)?.marks_mut().get_mut(own) {
        mark.version = change.version;
    }
    let [before, after] =
        [&change.before, &change.after].map(|it| Some(payload::of(it.as_ref()?, type_info)));
    let is_recorded =
        |payload: &Option<Vec<u8>>| state.map(|it| it.checksum) == payload.as_deref().map(checksum);
    if is_recorded(&after) {
        return Ok(());
    }
    // After a gap, the difference from the latest state has earlier changes in it too.
    let follows = is_recorded(&before);
    let step = Step {
        key: object.key(),
        before: match follows {
            true => before,
            false => out.payload(resource, object.key())?,
        },
        after,
        version: change.version,
        time: change.arrival.time.into(),
        kind: match follows && !change.arrival.is_delayed {
            true => StepKind::Change,
            false => StepKind::Delayed,
        },
    };
    step.append(out, resource)
}

impl Step<'_> {
    fn append(&self, out: &mut Appender, resource: &GroupVersionResource) -> Result<(), Error> {
        let [before, after] =
            [&self.before, &self.after].map(|it| Some(Node::new(payload::json(it.as_ref()?))));
        let class = (self.kind != StepKind::FirstSeen)
            .then(|| ChangeClass::of(resource, before.as_ref(), after.as_ref()));
        let [old, new] = [&before, &after].map(|it| it.as_ref()?.get("metadata"));
        let references = [old, new].map(|it| Some(it?.get("ownerReferences")?.raw()));
        let new_owners = new.filter(|_| references[0] != references[1]);
        let state = NewState {
            key: self.key,
            time: self.time,
            version: self.version,
            class,
            is_delayed: self.kind == StepKind::Delayed,
            payload: self.after.as_deref(),
            previous: self.before.as_deref(),
            owners: new_owners.map(OwnerName::all_in).unwrap_or_default(),
        };
        out.append(resource, state)
    }
}
