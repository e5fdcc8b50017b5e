//! One file of the record, and the reads that both its writer and its readers make.

use crate::{
    Error,
    codec::{Codec, verified},
    documents::OnDemand,
    time::Time,
};
use informerd_cacher::past::{ChangeClass, Scope, Span};
use informerd_wire::{GroupVersionResource, ResourceVersion};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, params, types::FromSql};
use serde::de::DeserializeOwned;
use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

const FORMAT: i64 = 1;
/// The value of `states.class` for a state that is no change.
pub(crate) const FIRST_SEEN: i64 = 0;

pub(crate) struct Segment {
    pub(crate) db: Connection,
    pub(crate) codec: Codec,
}

/// What is kept in memory of each segment.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub(crate) path: PathBuf,
    /// Its spans and changes are within these times.
    pub(crate) first: Time,
    pub(crate) last: Time,
    pub(crate) spans: Vec<Span>,
    /// The spans that end before they begin. Their caches were found to have lapsed at that earlier
    /// time, which may be in an earlier span or segment.
    pub(crate) void_spans: Vec<Span>,
}

pub(crate) struct StoredType {
    pub(crate) id: i64,
    pub(crate) resource: GroupVersionResource,
    pub(crate) sample: Vec<u8>,
}

pub(crate) struct StoredObject {
    pub(crate) id: i64,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// A row of `states`, apart from its body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub(crate) time: Time,
    pub(crate) version: ResourceVersion,
    pub(crate) checksum: i32,
    pub(crate) digest: i32,
    pub(crate) depth: u8,
    pub(crate) exists: bool,
}

pub(crate) fn class_number(class: ChangeClass) -> i64 {
    match class {
        ChangeClass::Direct => 1,
        ChangeClass::Controlled => 2,
        ChangeClass::Status => 3,
    }
}

pub(crate) fn version(row: &Row<'_>, column: usize) -> rusqlite::Result<ResourceVersion> {
    row.get(column)
        .map(|it: i64| ResourceVersion(it.cast_unsigned()))
}

/// The file in which SQLite keeps what it has yet to move into the one at `path`.
pub(crate) fn log_of(path: &Path) -> PathBuf {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    log.into()
}

impl Segment {
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        // SQLite gives the files beside it the same mode.
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        let segment = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let schema = include_str!("schema.sql");
        segment.db.execute_batch(&format!(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;
             BEGIN; PRAGMA user_version = {FORMAT}; {schema} COMMIT;"
        ))?;
        Ok(segment)
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?.checked()
    }

    /// Opens a segment without writing a byte, if it has no log, so that a full disk can be read.
    /// Only one that `may_grow` takes part in SQLite's locking.
    pub(crate) fn open_to_read(path: &Path, may_grow: bool) -> Result<Self, Error> {
        let has_log = || log_of(path).metadata().is_ok_and(|it| it.len() > 0);
        if may_grow || has_log() {
            match Self::open(path) {
                Err(_) if !has_log() => {}
                opened => return opened,
            }
        }
        let bytes = path.as_os_str().as_encoded_bytes().iter();
        let escaped = String::from_iter(bytes.map(|byte| format!("%{byte:02x}")));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Self::connect(format!("file:{escaped}?immutable=1").as_ref(), flags)?.checked()
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, Error> {
        let db = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        db.busy_timeout(Duration::from_secs(2))?;
        db.set_prepared_statement_cache_capacity(32);
        // A pod's root is read-only, so there may be no place for a temporary file.
        db.execute_batch("PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY")?;
        Ok(Self {
            db,
            codec: Codec::default(),
        })
    }

    fn checked(self) -> Result<Self, Error> {
        match self
            .db
            .pragma_query_value(None, "user_version", |it| it.get(0))?
        {
            FORMAT => Ok(self),
            ..FORMAT => Err(Error::Damaged("it is no segment")),
            later => Err(Error::LaterFormat(later)),
        }
    }

    /// Each row of a query, as `read` reads it.
    pub(crate) fn all<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let mut statement = self.db.prepare_cached(sql)?;
        Ok(statement
            .query_map(parameters, read)?
            .collect::<Result<_, _>>()?)
    }

    /// The first value of a query, if it has one.
    pub(crate) fn value<T: FromSql>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Option<T>, Error> {
        let mut statement = self.db.prepare_cached(sql)?;
        Ok(statement
            .query_row(parameters, |row| row.get(0))
            .optional()?
            .flatten())
    }

    pub(crate) fn fact<T: FromSql>(&self, name: &str) -> Result<Option<T>, Error> {
        self.value("SELECT value FROM facts WHERE name = ?", [name])
    }

    /// Whether it has all the states that the segment before it ended with.
    pub(crate) fn is_finished(&self) -> Result<bool, Error> {
        Ok(self.fact::<Time>("first")?.is_some())
    }

    /// The caches that are to start again with the next run, if that is known.
    pub(crate) fn on_demand(&self) -> Result<Option<Vec<OnDemand>>, Error> {
        let json: Option<String> = self.fact("on_demand")?;
        Ok(json.and_then(|it| serde_json::from_str(&it).ok()))
    }

    pub(crate) fn summary(&self, path: &Path) -> Result<Summary, Error> {
        let sql =
            "SELECT api_group, api_version, plural, namespace, label_selector, field_selector,
                   since, until FROM spans JOIN types ON types.id = type";
        let spans = self.all(sql, [], |row| {
            Ok(Span {
                scope: Scope {
                    resource: resource(row, 0)?,
                    namespace: row
                        .get(3)
                        .map(|it: String| Some(it).filter(|it| !it.is_empty()))?,
                },
                label_selector: row.get(4)?,
                field_selector: row.get(5)?,
                since: row.get::<_, Time>(6)?.into(),
                until: row.get::<_, Time>(7)?.into(),
            })
        })?;
        let (spans, void_spans): (Vec<_>, _) =
            spans.into_iter().partition(|it| it.until >= it.since);
        let first = self
            .fact("first")?
            .ok_or(Error::Damaged("it has no beginning"))?;
        let last_state = self.value("SELECT max(time) FROM states", [])?;
        let ends = spans.iter().map(|it| it.until.into()).chain(last_state);
        Ok(Summary {
            path: path.into(),
            first: spans
                .iter()
                .map(|it| it.since.into())
                .fold(first, Time::min),
            last: ends.fold(first, Time::max),
            spans,
            void_spans,
        })
    }

    pub(crate) fn types(&self) -> Result<Vec<StoredType>, Error> {
        let sql = "SELECT id, sample, api_group, api_version, plural FROM types";
        self.all(sql, [], |row| {
            Ok(StoredType {
                id: row.get(0)?,
                sample: row.get(1)?,
                resource: resource(row, 2)?,
            })
        })
    }

    /// The objects that a type has had in `namespace`, or else in all, one namespace after another.
    pub(crate) fn objects(
        &self,
        type_id: i64,
        namespace: Option<&str>,
    ) -> Result<Vec<StoredObject>, Error> {
        let sql =
            "SELECT id, namespace, name FROM objects WHERE type = ? AND namespace BETWEEN ? AND ?";
        // A namespace's name is ASCII, so each is below the tilde.
        let range = params![type_id, namespace.unwrap_or(""), namespace.unwrap_or("~")];
        self.all(sql, range, |row| {
            Ok(StoredObject {
                id: row.get(0)?,
                namespace: row.get(1)?,
                name: row.get(2)?,
            })
        })
    }

    /// An object's latest state at `time`, if it had one by then.
    pub(crate) fn state(&self, object: i64, time: Time) -> Result<Option<State>, Error> {
        let sql = "SELECT time, version, checksum, digest, depth, body IS NOT NULL FROM states
                   WHERE object = ? AND time <= ? ORDER BY time DESC LIMIT 1";
        let states = self.all(sql, params![object, time], |row| {
            Ok(State {
                time: row.get(0)?,
                version: version(row, 1)?,
                checksum: row.get(2)?,
                digest: row.get(3)?,
                depth: row.get(4)?,
                exists: row.get(5)?,
            })
        });
        Ok(states?.pop())
    }

    /// The payload of one of an object's states, or `None` if it was gone then.
    pub(crate) fn payload(
        &mut self,
        sample: &[u8],
        object: i64,
        state: &State,
    ) -> Result<Option<Vec<u8>>, Error> {
        if !state.exists {
            return Ok(None);
        }
        // A bound limit would have SQLite plan the statement anew for each value.
        let sql = "SELECT body FROM states WHERE object = ? AND time <= ? ORDER BY time DESC";
        let mut statement = self.db.prepare_cached(sql)?;
        let bodies = statement.query_map(params![object, state.time], |row| row.get(0))?;
        let bodies: Vec<Vec<u8>> = bodies
            .take(usize::from(state.depth) + 1)
            .collect::<Result<_, _>>()?;
        let mut payload = None;
        for body in bodies.iter().rev() {
            payload = Some(
                self.codec
                    .decompress(body, payload.as_deref().unwrap_or(sample))?,
            );
        }
        verified(payload.unwrap_or_default(), state.checksum).map(Some)
    }

    pub(crate) fn document_text(&mut self, id: i64) -> Result<Vec<u8>, Error> {
        let sql = "SELECT checksum, body FROM documents WHERE id = ?";
        let (checksum, body): (i32, Vec<u8>) =
            self.db.query_row(sql, [id], |row| row.try_into())?;
        verified(self.codec.decompress(&body, &[])?, checksum)
    }

    pub(crate) fn document<T: DeserializeOwned>(&mut self, id: i64) -> Result<T, Error> {
        serde_json::from_slice(&self.document_text(id)?)
            .map_err(|_| Error::Damaged("a document can't be read"))
    }

    /// The id of the discovery at `time`. It is read a moment after the first caches have begun.
    pub(crate) fn discovery(&self, time: Time) -> Result<Option<i64>, Error> {
        let sql = "SELECT document FROM discovery ORDER BY since > ?1, abs(since - ?1) LIMIT 1";
        self.value(sql, [time])
    }
}

fn resource(row: &Row<'_>, column: usize) -> rusqlite::Result<GroupVersionResource> {
    Ok(GroupVersionResource {
        group: row.get(column)?,
        version: row.get(column + 1)?,
        plural: row.get(column + 2)?,
    })
}

/// Checks the latest `states` of one namespace's objects against the digest of the newest, and
/// returns that.
pub(crate) fn digest_of<'a>(states: impl Iterator<Item = &'a State> + Clone) -> Result<i32, Error> {
    let sum = states
        .clone()
        .fold(0, |sum: i32, it| sum.wrapping_add(it.time.digest()));
    match states
        .max_by_key(|it| it.time)
        .is_none_or(|it| it.digest == sum)
    {
        true => Ok(sum),
        false => Err(Error::Damaged("an object's state is missing")),
    }
}
