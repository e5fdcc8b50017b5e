//! The directory of `--cache-dir`: a file for each cache, and one each for discovery, for the state
//! of them all, and for their owner. A file that can't be used costs a log line, and a list.

mod cache_file;
mod file;
mod format_1;
mod objects;
mod owner;
mod records;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    cache_file::{Contents, Saveable, SavedCache, Tables},
    file::FileError,
    objects::decode_block,
    owner::Ownership,
};
pub use self::{owner::Owner, records::ApiDocument};

use self::{
    file::{Keys, Reader, TEMPORARY_SUFFIX, Writer},
    owner::Access,
    records::{Id, Progress, Time},
};
use crate::{CacheId, Memory, ResourceOptions};
use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use informerd_store::{GenerationId, Snapshot};
use informerd_task::{Instant, run_blocking};
use informerd_upstream::{Digest, Identity, discovery::ApiResource};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use std::{
    cmp::Reverse,
    collections::HashSet,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

const LOCK_FILE: &str = "lock";
const OWNER_FILE: &str = "owner";
const STATE_FILE: &str = "state";
const DISCOVERY_FILE: &str = "discovery";
const CACHE_SUFFIX: &str = ".informerd-cache";

/// The file `owner` is read before any key is known.
const OWNER_KEY: Digest = [0; 32];

/// A cache that keeps changing is written once in a second for each megabyte, within these bounds.
const MIN_SAVE_INTERVAL: Duration = Duration::from_secs(10);
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(300);

/// Why `--cache-dir` can't be used at all.
#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("another informerd is using it")]
    Locked,
}

impl DiskError {
    pub fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }
}

#[derive(Debug)]
pub struct Disk {
    dir: PathBuf,
    owner: Mutex<Option<Owner>>,
    is_owner_saved: AtomicBool,
    access: Mutex<Access>,
    /// Its limit also bounds the files, since larger ones could not be loaded.
    memory: Arc<Memory>,
    state: Mutex<records::State>,
    /// By the file's name.
    written: Mutex<HashMap<String, Written>>,
    /// Each cause of a failed write is logged once.
    last_failure: Mutex<Option<String>>,
    lock: File,
}

/// The snapshot that this process last wrote to a cache's file, tried to write, or loaded.
#[derive(Debug)]
struct Written {
    generation: GenerationId,
    sequence: u64,
    at: Instant,
    /// `None` after a failure.
    file: Option<u64>,
}

/// The types that the cluster serves, and the documents that tell clients so.
#[derive(Debug, PartialEq)]
pub struct SavedDiscovery {
    pub resources: Vec<ApiResource>,
    pub documents: Vec<ApiDocument>,
}

impl Disk {
    /// Creates and locks the directory. No file opens until the registry has said who the user is.
    /// The caches' files are kept within the limit of `memory` together.
    pub fn open(dir: &Path, memory: Arc<Memory>) -> Result<Self, DiskError> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let lock = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(dir.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DiskError::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        let disk = Self {
            dir: dir.into(),
            owner: Mutex::default(),
            is_owner_saved: AtomicBool::new(true),
            access: Mutex::default(),
            memory,
            state: Mutex::default(),
            written: Mutex::default(),
            last_failure: Mutex::default(),
            lock,
        };
        for (name, _) in disk.files(TEMPORARY_SUFFIX)? {
            fs::remove_file(dir.join(name))?;
        }
        let keys = Keys {
            present: Some(OWNER_KEY),
            format_1: None,
        };
        *disk.owner.lock() = disk.read_record(OWNER_FILE, keys);
        Ok(disk)
    }

    /// Whether another process has the directory open.
    pub fn is_in_use(dir: &Path) -> bool {
        File::open(dir.join(LOCK_FILE))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Opens the files to this user, or closes them. Calls must not overlap each other or a write.
    pub(crate) async fn admit(self: &Arc<Self>, identity: &Identity) -> Ownership {
        let before = self.owner.lock().clone();
        let (owner, ownership) = Owner::after(before.as_ref(), identity);
        let access = Access::new(owner.as_ref(), identity, ownership);
        if access.keys != self.keys() {
            // The first owner inherits the state of format 1.
            if before.is_some() || self.keys().format_1 != access.keys.format_1 {
                let disk = self.clone();
                let state = run_blocking(move || disk.read_record(STATE_FILE, access.keys)).await;
                *self.state.lock() = state.unwrap_or_default();
            }
            self.written.lock().clear();
        }
        *self.access.lock() = access;
        if let Some(owner) = owner
            && (Some(&owner) != before.as_ref() || !self.is_owner_saved.load(Relaxed))
        {
            *self.owner.lock() = Some(owner.clone());
            self.is_owner_saved.store(false, Relaxed);
            let is_saved = self.write_record(OWNER_FILE, owner).await;
            self.is_owner_saved.store(is_saved, Relaxed);
        }
        ownership
    }

    /// Closes the files to this user, and unlocks the directory. No write may be under way.
    pub(crate) fn close(&self) {
        *self.access.lock() = Access::default();
        // If this fails, the lock ends when its file is closed.
        let _ = self.lock.unlock();
    }

    pub(crate) fn may_write(&self) -> bool {
        self.access.lock().may_write
    }

    fn keys(&self) -> Keys {
        self.access.lock().keys
    }

    /// The on-demand caches that were running when the state was last saved.
    pub(crate) fn on_demand(&self) -> Vec<CacheId> {
        self.state
            .lock()
            .on_demand
            .iter()
            .cloned()
            .map(Into::into)
            .collect()
    }

    /// Returns discovery, and when that was last known to be current.
    pub(crate) async fn load_discovery(self: &Arc<Self>) -> Option<(SavedDiscovery, Instant)> {
        let current_at = self.state.lock().discovery_current_at?.instant().ok()?;
        let disk = self.clone();
        let saved: records::Discovery =
            run_blocking(move || disk.read_record(DISCOVERY_FILE, disk.keys())).await?;
        let resources = saved.resources.into_iter().map(Into::into).collect();
        Some((
            SavedDiscovery {
                resources,
                documents: saved.documents,
            },
            current_at,
        ))
    }

    /// Returns whether the file was written.
    pub(crate) async fn save_discovery(self: &Arc<Self>, discovery: &SavedDiscovery) -> bool {
        let record = records::Discovery {
            resources: discovery.resources.iter().map(Into::into).collect(),
            documents: discovery.documents.clone(),
        };
        self.write_record(DISCOVERY_FILE, record).await
    }

    /// `discovery_current_at` is for the discovery that was last saved, or `None` if that is unchanged.
    pub(crate) async fn save_state(
        self: &Arc<Self>,
        on_demand: &HashSet<CacheId>,
        discovery_current_at: Option<Instant>,
    ) {
        let record = {
            let mut state = self.state.lock();
            state.on_demand = on_demand.iter().map(Into::into).collect();
            state.discovery_current_at = discovery_current_at
                .map(Time::of)
                .or(state.discovery_current_at);
            state.clone()
        };
        self.write_record(STATE_FILE, record).await;
    }

    /// Returns `None` if the cache has no file.
    pub(crate) async fn open_cache(
        self: &Arc<Self>,
        id: &CacheId,
        options: &Arc<ResourceOptions>,
        tables: Tables,
    ) -> Result<Option<SavedCache>, FileError> {
        let (disk, id, options) = (self.clone(), id.clone(), options.clone());
        run_blocking(move || {
            let name = file_name(&id);
            let progress = disk.state.lock().progress.get(&name).copied();
            let Access {
                keys,
                doubts_format_1,
                ..
            } = *disk.access.lock();
            let reader = Reader::open(&disk.dir.join(name), keys)?;
            reader
                .map(|reader| {
                    cache_file::open(reader, &id, &options, tables, progress, doubts_format_1)
                })
                .transpose()
        })
        .await
    }

    /// Notes that the cache's file has the objects of `snapshot`.
    pub(crate) fn note_written(&self, id: &CacheId, snapshot: &Snapshot, file: Option<u64>) {
        let written = Written {
            generation: snapshot.generation(),
            sequence: snapshot.sequence,
            at: Instant::now(),
            file,
        };
        self.written.lock().insert(file_name(id), written);
    }

    /// Writes a cache's file if its objects have changed, and the last write was long enough ago or
    /// this one `is_last`. Otherwise it notes the cache's progress, for the next [`Self::save_state`].
    pub(crate) async fn save_cache(
        self: &Arc<Self>,
        id: &CacheId,
        options: &Arc<ResourceOptions>,
        saveable: Saveable,
        is_last: bool,
    ) {
        let (name, snapshot) = (file_name(id), saveable.snapshot.clone());
        let progress = |file| Progress {
            file,
            version: snapshot.version.0,
            current_at: Time::of(saveable.contents.current_at),
        };
        if let Some(written) = self.written.lock().get(&name)
            && written.generation == snapshot.generation()
        {
            if let Some(file) = written
                .file
                .filter(|_| written.sequence == snapshot.sequence)
            {
                self.state.lock().progress.insert(name, progress(file));
                return;
            }
            let interval = Duration::from_secs(snapshot.size() as u64 >> 20);
            if !is_last
                && written.at.elapsed() < interval.clamp(MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL)
            {
                return;
            }
        }
        let progress = progress(fastrand::u64(..));
        let (owned_id, options) = (id.clone(), options.clone());
        let is_written = self.write(name, move |disk, writer| {
            cache_file::write(writer, &owned_id, &options, &saveable, progress)?;
            Ok(disk.prune()?)
        });
        self.note_written(id, &snapshot, is_written.await.then_some(progress.file));
    }

    /// Removes the file of a cache whose objects must not be served again.
    pub(crate) async fn remove(self: &Arc<Self>, id: &CacheId) {
        let (disk, name) = (self.clone(), file_name(id));
        run_blocking(move || match disk.remove_file(&name) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("can't remove {name} from --cache-dir: {error}");
            }
            _ => {}
        })
        .await;
    }

    fn remove_file(&self, name: &str) -> io::Result<()> {
        self.written.lock().remove(name);
        self.state.lock().progress.remove(name);
        fs::remove_file(self.dir.join(name))
    }

    /// Removes the oldest files until the rest are within the bound.
    fn prune(&self) -> io::Result<()> {
        let mut files = self.files(CACHE_SUFFIX)?;
        files.sort_by_key(|(_, metadata)| Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (name, metadata) in files {
            total += metadata.len();
            if total > self.memory.limit() as u64 {
                self.remove_file(&name)?;
            }
        }
        Ok(())
    }

    fn files(&self, suffix: &str) -> io::Result<Vec<(String, fs::Metadata)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            if let Some(name) = entry
                .file_name()
                .to_str()
                .filter(|name| name.ends_with(suffix))
            {
                files.push((name.to_owned(), entry.metadata()?));
            }
        }
        Ok(files)
    }

    fn read_record<T: DeserializeOwned>(&self, name: &str, keys: Keys) -> Option<T> {
        let read = || match Reader::open(&self.dir.join(name), keys)? {
            Some(mut reader) => Ok(Some(postcard::from_bytes(&reader.block()?.content()?)?)),
            None => Ok::<_, FileError>(None),
        };
        read()
            .inspect_err(|error| tracing::warn!("ignoring the file {name} in --cache-dir: {error}"))
            .ok()?
    }

    async fn write_record(
        self: &Arc<Self>,
        name: &str,
        record: impl Serialize + Send + 'static,
    ) -> bool {
        let write = move |_: &Self, mut writer: Writer| {
            writer.write_record(&record)?;
            writer.commit()
        };
        self.write(name.to_owned(), write).await
    }

    /// Returns whether `fill` succeeded. After a failure, the file is as it was before.
    async fn write(
        self: &Arc<Self>,
        name: String,
        fill: impl FnOnce(&Self, Writer) -> Result<(), FileError> + Send + 'static,
    ) -> bool {
        let key = match name == OWNER_FILE {
            true => Some(OWNER_KEY),
            false => self.keys().present,
        };
        let (disk, Some(key)) = (self.clone(), key) else {
            return false;
        };
        run_blocking(move || {
            let max_size = disk.memory.limit();
            let writer = Writer::create(&disk.dir, &name, &key, max_size);
            let Err(error) = writer.and_then(|writer| fill(&disk, writer)) else {
                return true;
            };
            let cause = match &error {
                FileError::Io(error) => error.kind().to_string(),
                error => error.to_string(),
            };
            if disk.last_failure.lock().replace(cause.clone()) != Some(cause) {
                tracing::warn!("can't write {name} in --cache-dir, and will keep trying: {error}");
            }
            false
        })
        .await
    }
}

/// The plural is for people. Upstream chooses it, so only its letters and digits are used.
fn file_name(id: &CacheId) -> String {
    let plural = id
        .resource
        .plural
        .chars()
        .filter(char::is_ascii_alphanumeric);
    let encoded = postcard::to_stdvec(&Id::from(id)).expect("strings always serialize");
    let hash = *digest(&SHA256, &encoded)
        .as_ref()
        .first_chunk()
        .expect("SHA-256 has 32 bytes");
    format!(
        "{}-{:016x}{CACHE_SUFFIX}",
        String::from_iter(plural.take(64)),
        u64::from_be_bytes(hash)
    )
}
