//! Adds to one segment, and knows the latest state of each of its objects.

mod carry_over;
mod heads;
mod tables;

pub(crate) use self::{
    carry_over::Recorded,
    heads::{Head, Mark, TypeHeads},
};

use crate::{
    Directory, Error,
    codec::checksum,
    directory::InUse,
    segment::{FIRST_SEEN, Segment, State, Summary, class_number},
    time::Time,
};
use foldhash::HashMap;
use informerd_cacher::past::{ChangeClass, OwnerName};
use informerd_wire::{GroupVersionResource, ResourceVersion};
use rusqlite::{ToSql, params};
use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

/// Reading a state takes the whole one before it, and at most this many differences.
const MAX_DEPTH: u8 = 15;
const MAX_SAMPLE: usize = 32 << 10;
/// About what a state takes beside its body, with its entry in the index.
const ROW_BYTES: u64 = 64;

pub(crate) struct Appender {
    segment: Segment,
    /// This comes after `segment`, so that the file is closed before it may be deleted.
    file: InUse,
    directory: Arc<Directory>,
    types: HashMap<GroupVersionResource, TypeHeads>,
    last_object: i64,
    /// Each new state is later than this.
    clock: Time,
    /// When the segment was begun, by the wall clock.
    begun: Time,
    /// The size of the states that are no changes.
    base_bytes: u64,
    /// What has been written since room was last made.
    unchecked_bytes: u64,
}

/// An object's next state.
pub(crate) struct NewState<'a> {
    pub(crate) key: &'a str,
    pub(crate) time: Time,
    pub(crate) version: ResourceVersion,
    /// `None` if this is no change, and the object is only first seen so.
    pub(crate) class: Option<ChangeClass>,
    pub(crate) is_delayed: bool,
    /// `None` if the object is gone.
    pub(crate) payload: Option<&'a [u8]>,
    /// The payload that the latest state is likely to have.
    pub(crate) previous: Option<&'a [u8]>,
    /// It need not have those that an earlier state had.
    pub(crate) owners: Vec<OwnerName>,
}

impl Appender {
    /// No reader takes the segment until it is [finished](Segment::is_finished).
    pub(crate) fn create(
        directory: &Arc<Directory>,
        path: PathBuf,
        now: Time,
    ) -> Result<Self, Error> {
        let file = directory.take(path);
        let appender = Self::new(directory, Segment::create(file.path())?, file)?;
        appender.set_fact("begun", now)?;
        Ok(Self {
            begun: now,
            ..appender
        })
    }

    /// Finishes a new segment that has no earlier one to go on from.
    pub(crate) fn without_past(self) -> Result<Self, Error> {
        self.set_fact("first", self.begun).map(|()| self)
    }

    /// Goes on with a segment of an earlier run.
    pub(crate) fn resume(directory: &Arc<Directory>, path: PathBuf) -> Result<Self, Error> {
        let file = directory.take(path);
        let mut this = Self::new(directory, Segment::open(file.path())?, file)?;
        this.clock = this.summary()?.last;
        let segment = &this.segment;
        this.begun = segment.fact("begun")?.unwrap_or_default();
        this.base_bytes = segment.fact("base_bytes")?.map_or(0, i64::cast_unsigned);
        this.last_object = segment
            .value("SELECT max(id) FROM objects", [])?
            .unwrap_or(0);
        for stored in segment.types()? {
            this.types
                .insert(stored.resource.clone(), TypeHeads::load(segment, stored)?);
        }
        Ok(this)
    }

    fn new(directory: &Arc<Directory>, segment: Segment, file: InUse) -> Result<Self, Error> {
        // A commit outlasts the process without a sync. A loss of power leaves an earlier commit whole.
        let log_bytes = directory.slack().min(4 << 20);
        segment.db.execute_batch(&format!(
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -4096;
             PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {log_bytes}; BEGIN",
            log_bytes.div_ceil(4096)
        ))?;
        Ok(Self {
            segment,
            file,
            directory: directory.clone(),
            types: HashMap::default(),
            last_object: 0,
            clock: Time::default(),
            begun: Time::default(),
            base_bytes: 0,
            unchecked_bytes: 0,
        })
    }

    pub(crate) fn summary(&self) -> Result<Summary, Error> {
        self.segment.summary(self.file.path())
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn clock(&self) -> Time {
        self.clock
    }

    /// Puts all further states after `time`, and returns the time of all that there are.
    pub(crate) fn advance(&mut self, time: Time) -> Time {
        self.clock = self.clock.max(time);
        self.clock
    }

    /// How much of the time or the size that one segment may have this one has, whichever is more.
    pub(crate) fn fullness(&self, now: Time) -> Result<f64, Error> {
        let pages: Option<i64> = self.segment.value("PRAGMA page_count", [])?;
        let changes = (pages.unwrap_or(0).cast_unsigned() * 4096).saturating_sub(self.base_bytes);
        let (duration, bytes) = self.directory.segment_limits();
        // Each segment begins with all the objects, which must not crowd the changes out.
        let by_size = changes as f64 / bytes.max(self.base_bytes / 2) as f64;
        Ok(by_size.max(now.since(self.begun).div_duration_f64(duration)))
    }

    pub(crate) fn heads(&self, resource: &GroupVersionResource) -> Option<&TypeHeads> {
        self.types.get(resource)
    }

    /// Adds the type if it is new.
    pub(crate) fn heads_mut(
        &mut self,
        resource: &GroupVersionResource,
    ) -> Result<&mut TypeHeads, Error> {
        if !self.types.contains_key(resource) {
            let sql = "INSERT INTO types (api_group, api_version, plural) VALUES (?, ?, ?)";
            self.run(
                sql,
                params![resource.group, resource.version, resource.plural],
            )?;
            let heads = TypeHeads::new(self.segment.db.last_insert_rowid());
            self.types.insert(resource.clone(), heads);
        }
        Ok(self.types.get_mut(resource).expect("it is there now"))
    }

    /// The payload of an object's latest state, if it exists.
    pub(crate) fn payload(
        &mut self,
        resource: &GroupVersionResource,
        key: &str,
    ) -> Result<Option<Vec<u8>>, Error> {
        match self
            .types
            .get(resource)
            .and_then(|it| Some((it, it.objects.get(key)?)))
        {
            Some((heads, head)) => self
                .segment
                .payload(&heads.sample, head.object, &head.state),
            None => Ok(None),
        }
    }

    pub(crate) fn append(
        &mut self,
        resource: &GroupVersionResource,
        new: NewState<'_>,
    ) -> Result<(), Error> {
        let time = self.advance(new.time.max(self.clock.next()));
        let (object, before) = self.object(resource, new.key, new.payload)?;
        let heads = self.types.get_mut(resource).expect("it has the object");
        let previous = before.zip(new.previous).filter(|(state, previous)| {
            state.exists && state.depth < MAX_DEPTH && state.checksum == checksum(previous)
        });
        let (depth, dictionary) = match previous {
            Some((state, previous)) => (state.depth + 1, previous),
            None => (0, &*heads.sample),
        };
        let body = new
            .payload
            .map(|it| self.segment.codec.compress(it, dictionary));
        let state = State {
            time,
            version: new.version,
            checksum: new.payload.map_or(0, checksum),
            digest: heads.next_digest(new.key, before, time),
            depth,
            exists: body.is_some(),
        };
        heads.set(new.key, Head { object, state });
        self.run(
            "INSERT INTO states VALUES (?, ?, ?, ?, NULL, ?, ?, ?, ?, ?)",
            params![
                time,
                object,
                new.class.map_or(FIRST_SEEN, class_number),
                new.is_delayed,
                state.version.0.cast_signed(),
                state.checksum,
                state.digest,
                depth,
                body
            ],
        )?;
        for OwnerName { group, kind, name } in &new.owners {
            self.run(
                "INSERT OR IGNORE INTO owners VALUES (?, ?, ?, ?)",
                params![object, group, kind, name],
            )?;
        }
        let bytes = ROW_BYTES + body.map_or(0, |it| it.len() as u64);
        self.base_bytes += new.class.map_or(bytes, |_| 0);
        self.unchecked_bytes += bytes;
        match self.unchecked_bytes > self.directory.slack() {
            true => self.commit_and_make_room(),
            false => Ok(()),
        }
    }

    /// The object's id and latest state. A type's first payload becomes its sample.
    fn object(
        &mut self,
        resource: &GroupVersionResource,
        key: &str,
        payload: Option<&[u8]>,
    ) -> Result<(i64, Option<State>), Error> {
        let heads = self.heads_mut(resource)?;
        if let Some(head) = heads.objects.get(key) {
            return Ok((head.object, Some(head.state)));
        }
        let type_id = heads.id;
        if let Some(payload) = payload.filter(|_| heads.objects.is_empty()) {
            let sample = &payload[..payload.len().min(MAX_SAMPLE)];
            heads.sample = sample.into();
            self.run(
                "UPDATE types SET sample = ? WHERE id = ?",
                params![sample, type_id],
            )?;
        }
        self.last_object += 1;
        let (namespace, name) = heads::split(key);
        let sql = "INSERT INTO objects VALUES (?, ?, ?, ?)";
        self.run(sql, params![type_id, namespace, name, self.last_object])?;
        Ok((self.last_object, None))
    }

    /// Returns how many rows have changed.
    fn run(&self, sql: &str, parameters: &[&dyn ToSql]) -> Result<usize, Error> {
        Ok(self.segment.db.prepare_cached(sql)?.execute(parameters)?)
    }

    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        let unsaved = self
            .types
            .values_mut()
            .flat_map(|it| Some((it.id, it.take_unsaved_marks()?)));
        for (type_id, marks) in Vec::from_iter(unsaved) {
            self.save_marks(type_id, marks)?;
        }
        self.set_fact("base_bytes", self.base_bytes.cast_signed())?;
        Ok(self.segment.db.execute_batch("COMMIT; BEGIN")?)
    }

    fn commit_and_make_room(&mut self) -> Result<(), Error> {
        self.commit()?;
        self.unchecked_bytes = 0;
        let folder = self.path().parent().expect("a segment is in a folder");
        self.directory.make_room(folder)
    }

    /// Gives the file the time of its last state, by which it is deleted.
    pub(crate) fn close(mut self) -> Result<(), Error> {
        self.commit()?;
        self.segment.db.close().map_err(|(_, error)| error)?;
        let last = SystemTime::from(self.clock);
        Ok(File::options()
            .write(true)
            .open(self.file.path())?
            .set_modified(last)?)
    }
}
