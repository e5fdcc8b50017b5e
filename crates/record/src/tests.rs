//! A writer and a reader, with a journal that is written by hand on a clock of its own.

mod damage;
mod formats;
mod merging;
mod segments;

use crate::{
    Directory, Limits,
    reader::Reader,
    writer::{Batch, Writer},
};
use informerd_cacher::{
    CacheId, Description, Journal, JournalEntry, Memory, ResourceOptions,
    past::{ChangeClass, ChangeFilter, Names, PastError, Scope},
};
use informerd_store::{Change, MemoryPool, Object, Snapshot};
use informerd_wire::{Document, GroupVersionResource, ResourceVersion, json::Node};
use itertools::Itertools;
use serde_json::json;
use std::{
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const ROOMY: Limits = Limits {
    age: Duration::from_secs(100 * 365 * 24 * 3600),
    bytes: 1 << 30,
};

struct Run {
    dir: TempDir,
    directory: Arc<Directory>,
    writer: Writer,
    now: SystemTime,
    entries: Vec<(SystemTime, JournalEntry)>,
}

/// A cache of pods, which says nothing to the journal by itself.
#[derive(Clone)]
struct Cache {
    id: Arc<CacheId>,
    snapshot: Snapshot,
}

fn pods(namespace: Option<&str>) -> Scope {
    Scope {
        resource: GroupVersionResource::new("", "v1", "pods"),
        namespace: namespace.map(String::from),
    }
}

fn description() -> Description {
    serde_json::from_value(json!({"kind": "Pod", "list_kind": "PodList", "namespaced": true}))
        .unwrap()
}

fn describe(snapshot: &Snapshot) -> String {
    snapshot
        .iter()
        .map(|it| format!("{}@{}", it.key(), it.version()))
        .join(" ")
}

impl Cache {
    /// `objects` are written as in `a/x@2 b/y@3`.
    fn listed(namespace: Option<&str>, version: u64, objects: &str) -> Self {
        let id = CacheId::in_json(pods(None).resource, namespace.map(String::from));
        let type_info = description().type_info(&id, &ResourceOptions::default());
        let mut this = Self {
            id: id.into(),
            snapshot: Snapshot::new(type_info.into()),
        };
        for (key, version) in objects.split(' ').filter_map(|it| it.split_once('@')) {
            this.snapshot
                .insert(this.pod(key, version.parse().unwrap()));
        }
        this.snapshot.version = ResourceVersion(version);
        this
    }

    /// Each version has some text of its own, which can't be compressed.
    fn pod(&self, key: &str, version: u64) -> Arc<Object> {
        let (namespace, name) = key.split_once('/').unwrap();
        let mut random = fastrand::Rng::with_seed(version);
        let pod = json!({
            "metadata": {"namespace": namespace, "name": name, "resourceVersion": version.to_string()},
            "spec": String::from_iter((0..200).map(|_| random.alphanumeric())),
        });
        let (text, pool) = (pod.to_string(), MemoryPool::default());
        let object = Object::new(
            self.snapshot.type_info(),
            &Document::Json(Node::new(&text)),
            None,
            &pool,
        );
        object.unwrap().into()
    }
}

impl Run {
    /// Its clock begins an hour ago.
    fn new(limits: Limits) -> Self {
        Self::within(TempDir::new().unwrap(), limits, SystemTime::now() - HOUR)
    }

    fn within(dir: TempDir, limits: Limits, now: SystemTime) -> Self {
        let directory = Directory::open(dir.path(), limits).unwrap();
        Self {
            writer: writer(&directory),
            dir,
            directory,
            now,
            entries: Vec::new(),
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.dir.path().join("folder")).unwrap();
        files.map(|it| it.unwrap().path()).sorted().collect()
    }

    fn restart(&mut self) {
        self.entries.clear();
        self.now += SECOND;
        self.writer = writer(&self.directory);
    }

    fn push(&mut self, entry: JournalEntry) {
        self.now += Duration::from_millis(1);
        self.entries.push((self.now, entry));
    }

    fn current(&mut self, cache: &Cache) {
        self.push(JournalEntry::Current {
            cache: cache.id.clone(),
            snapshot: cache.snapshot.clone(),
            description: description().into(),
        });
    }

    fn lapse(&mut self, cache: &Cache) {
        self.push(JournalEntry::Lapsed(cache.snapshot.generation()));
    }

    /// Applies events that are written as in `a/x@2`, and as in `-a/x@3` for a deletion.
    fn apply(&mut self, cache: &mut Cache, events: &str) {
        for (key, version) in events.split(' ').filter_map(|it| it.split_once('@')) {
            let version = version.parse().unwrap();
            let (before, after) = match key.strip_prefix('-') {
                Some(key) => (cache.snapshot.remove(key), None),
                None => {
                    let pod = cache.pod(key, version);
                    (cache.snapshot.insert(pod.clone()), Some(pod))
                }
            };
            cache.snapshot.version = ResourceVersion(version);
            let mut change = Change::new(cache.snapshot.version, before, after, Instant::now());
            change.arrival.time = self.now + Duration::from_millis(1);
            self.push(JournalEntry::Changed {
                cache: cache.id.clone(),
                type_info: cache.snapshot.type_info().clone(),
                change: change.into(),
            });
        }
    }

    /// Writes the entries so far, and returns a time that has them all.
    fn write(&mut self) -> SystemTime {
        self.now += SECOND;
        self.writer.write(Batch {
            time: self.now,
            entries: mem::take(&mut self.entries),
            authors: Vec::new(),
            discovery: None,
            on_demand: None,
        });
        self.now
    }

    fn reader(&self) -> Reader {
        Reader {
            segments: self.writer.segments().into(),
            horizon: self.directory.horizon(),
            damaged: Arc::default(),
        }
    }

    fn moment(&self, scope: &Scope, time: SystemTime) -> Result<Snapshot, PastError> {
        self.reader().moment(scope, time, &Memory::new(usize::MAX))
    }

    /// Describes all pods at `time`, or why they can't be read.
    fn at(&self, time: SystemTime) -> String {
        self.moment(&pods(None), time)
            .map_or_else(|it| format!("{it:?}"), |it| describe(&it))
    }

    /// Describes each change as [`Self::apply`] takes it, with a `~` if it was delayed.
    fn changes(&self) -> String {
        let (mut filter, mut all) = (everything(pods(None)), Vec::new());
        loop {
            let page = self.reader().changes(filter.clone()).unwrap();
            all.extend(page.changes.iter().map(|change| {
                let json = Node::new(change.after.as_ref().or(change.before.as_ref()).unwrap());
                let key = ["metadata.namespace", "metadata.name"].map(|it| json.text(it).unwrap());
                let sign = if change.after.is_none() { "-" } else { "" };
                let mark = if change.arrival.is_delayed { "~" } else { "" };
                format!("{sign}{}@{}{mark}", key.join("/"), change.version)
            }));
            match page.next {
                Some(next) => filter.after = next,
                None => return all.join(" "),
            }
        }
    }
}

fn writer(directory: &Arc<Directory>) -> Writer {
    let journal = Journal::new(usize::MAX).into();
    Writer::new(directory.clone(), directory.path().join("folder"), journal)
}

fn everything(scope: Scope) -> ChangeFilter {
    ChangeFilter {
        scopes: vec![(scope, Names::All)],
        after: SystemTime::UNIX_EPOCH,
        until: SystemTime::now() + HOUR,
        oldest_first: true,
        shown: ChangeClass::Status,
    }
}
