//! The directory of `--record`, which all contexts share, and its bounds on age and size.

use crate::{Error, segment::log_of};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

const LOCK_FILE: &str = "record.lock";
/// A full record has about this many segments, of which the oldest goes at once.
const SEGMENTS: u32 = 16;
/// Below this, a segment would be little but its empty tables.
const MIN_SEGMENT_BYTES: u64 = 192 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
}

#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    limits: Limits,
    /// The segments that are being written.
    in_use: Mutex<HashSet<PathBuf>>,
    bytes: AtomicU64,
    _lock: File,
}

/// Keeps a segment from being deleted.
pub(crate) struct InUse(Arc<Directory>, PathBuf);

impl Directory {
    /// Creates and locks the directory.
    pub fn open(path: &Path, limits: Limits) -> Result<Arc<Self>, Error> {
        create_folder(path)?;
        let mut options = File::options();
        let lock = options
            .create(true)
            .append(true)
            .mode(0o600)
            .open(path.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked,
            TryLockError::Error(error) => error.into(),
        })?;
        Ok(Arc::new(Self {
            path: path.canonicalize()?,
            limits,
            in_use: Mutex::default(),
            bytes: AtomicU64::new(0),
            _lock: lock,
        }))
    }

    /// Whether another instance has locked `path`.
    pub fn is_in_use(path: &Path) -> bool {
        File::open(path.join(LOCK_FILE))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// As of the last [`Self::make_room`].
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Nothing earlier is read, though its segment may stay a little longer.
    pub(crate) fn horizon(&self) -> SystemTime {
        let horizon = SystemTime::now().checked_sub(self.limits.age);
        horizon
            .unwrap_or(SystemTime::UNIX_EPOCH)
            .max(SystemTime::UNIX_EPOCH)
    }

    /// For how long a segment is written, and how many bytes of changes it takes.
    pub(crate) fn segment_limits(&self) -> (Duration, u64) {
        let duration = (self.limits.age / SEGMENTS).max(Duration::from_secs(2));
        let bytes = self.limits.bytes / u64::from(SEGMENTS) / self.writers();
        (duration, bytes.max(MIN_SEGMENT_BYTES))
    }

    /// How much each writer may add before it makes room.
    pub(crate) fn slack(&self) -> u64 {
        self.limits.bytes / 64 / self.writers()
    }

    fn writers(&self) -> u64 {
        let in_use = self.in_use.lock();
        let folders = HashSet::from_iter(in_use.iter().map(|it| it.parent()));
        folders.len().max(1) as u64
    }

    pub(crate) fn take(self: &Arc<Self>, path: PathBuf) -> InUse {
        self.in_use.lock().insert(path.clone());
        InUse(self.clone(), path)
    }

    /// Deletes the segments that are too old, and then the oldest until there is room to write.
    /// If there is none, that is an error only for the `folder` that takes the most.
    pub(crate) fn make_room(&self, folder: &Path) -> Result<(), Error> {
        let mut segments = Vec::new();
        for folder in fs::read_dir(&self.path)? {
            // What is no folder of ours, or has just been deleted, takes none of our room.
            for path in segments_in(&folder?.path()).unwrap_or_default() {
                let modified = path.metadata().and_then(|it| it.modified());
                segments.extend(modified.map(|time| (time, size_of_segment(&path), path)));
            }
        }
        segments.sort();
        let mut total: u64 = segments.iter().map(|(_, bytes, _)| bytes).sum();
        let headroom = (self.limits.bytes / u64::from(SEGMENTS)).max(MIN_SEGMENT_BYTES);
        let room = self.limits.bytes.saturating_sub(headroom);
        let mut sizes = HashMap::<_, u64>::default();
        for (_, bytes, path) in &segments {
            *sizes.entry(path.parent()).or_default() += bytes;
        }
        // Each folder keeps half of an equal share, so that no context can push out all of another's past.
        let reserve = room / 2 / sizes.len().max(1) as u64;
        for (modified, bytes, path) in &segments {
            let size = sizes.entry(path.parent()).or_default();
            let is_unwanted = (total > room && *size > reserve) || *modified < self.horizon();
            if is_unwanted && !self.in_use.lock().contains(path) {
                remove_segment(path)?;
                *size -= bytes;
                total -= bytes;
            }
        }
        self.bytes.store(total, Relaxed);
        if total > room && sizes.get(&Some(folder)) == sizes.values().max() {
            Err(Error::NoRoom)
        } else {
            Ok(())
        }
    }
}

impl InUse {
    pub(crate) fn path(&self) -> &Path {
        &self.1
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.in_use.lock().remove(&self.1);
    }
}

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The oldest first.
pub(crate) fn segments_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| number_of(path).is_some());
    paths.sort();
    Ok(paths)
}

pub(crate) fn segment_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("segment-{number:010}.sqlite"))
}

/// Returns `None` for any file but a segment, since no other may be deleted.
pub(crate) fn number_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix("segment-")?
        .strip_suffix(".sqlite")?
        .parse()
        .ok()
}

fn files_of(segment: &Path) -> [PathBuf; 3] {
    let mut index = segment.as_os_str().to_owned();
    index.push("-shm");
    [index.into(), log_of(segment), segment.into()]
}

fn size_of_segment(path: &Path) -> u64 {
    files_of(path)
        .iter()
        .flat_map(|it| it.metadata())
        .map(|it| it.len())
        .sum()
}

pub(crate) fn remove_segment(path: &Path) -> io::Result<()> {
    files_of(path)
        .iter()
        .try_for_each(|file| match fs::remove_file(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        })
}
