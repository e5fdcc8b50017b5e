//! Writes one folder: it begins each segment, and starts again after a failure. All of it blocks.

use crate::{
    Directory, Error,
    appender::{Appender, Recorded},
    directory::{create_folder, number_of, remove_segment, segment_path, segments_in},
    documents::{Discovery, OnDemand},
    merger::Merger,
    segment::{Segment, Summary},
    time::Time,
};
use informerd_cacher::{Journal, JournalEntry, SavedDiscovery, past::Author};
use informerd_task::Instant;
use std::{
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// For attempts that each write all the objects, and so push older segments out.
const LONG_PAUSE: Duration = Duration::from_secs(300);
const ROOM_INTERVAL: Duration = Duration::from_secs(2);
/// After a smaller step back, changes get the time that the clock had reached.
const MAX_CLOCK_STEP: Duration = Duration::from_secs(2);
/// A write whose change hasn't come by then has changed nothing.
const AUTHOR_TIMEOUT: Duration = Duration::from_secs(30);
/// This many objects take about a quarter of a second to copy into the next segment.
const CARRIED_AT_ONCE: usize = 2500;

/// All that has happened before `time`, and since the previous batch.
pub(crate) struct Batch {
    pub(crate) time: SystemTime,
    pub(crate) entries: Vec<(SystemTime, JournalEntry)>,
    pub(crate) authors: Vec<Author>,
    pub(crate) discovery: Option<Arc<SavedDiscovery>>,
    /// `None` until those of the last run have started again.
    pub(crate) on_demand: Option<Vec<OnDemand>>,
}

pub(crate) struct Writer {
    directory: Arc<Directory>,
    folder: PathBuf,
    journal: Arc<Journal>,
    phase: Phase,
    /// The readable segments, the oldest first.
    segments: Vec<Arc<Summary>>,
    /// The segments that could not be read, for a cause that may pass.
    unread: Vec<PathBuf>,
    /// The caches that the last run had started on demand.
    earlier: Vec<OnDemand>,
    made_room: Option<Instant>,
    problem: Option<String>,
}

enum Phase {
    Closed {
        until: Instant,
        /// The newest segment is not to be written again.
        is_abandoned: bool,
    },
    Open(Box<Open>),
}

struct Open {
    out: Appender,
    merger: Merger,
    /// The segment that the latest states are being copied into.
    next: Option<Appender>,
    authors: Vec<Author>,
    discovery: Weak<SavedDiscovery>,
}

impl Writer {
    pub(crate) fn new(directory: Arc<Directory>, folder: PathBuf, journal: Arc<Journal>) -> Self {
        // A segment that is past its age must not be resumed. A failure will show again.
        let _ = directory.make_room(&folder);
        let (mut segments, mut unread) = (Vec::new(), segments_in(&folder).unwrap_or_default());
        read_summaries(&mut unread, &mut segments, Error::log);
        let on_demand = |it: &Arc<Summary>| {
            Segment::open_to_read(&it.path, false)
                .ok()?
                .on_demand()
                .ok()?
        };
        Self {
            earlier: segments
                .iter()
                .rev()
                .find_map(on_demand)
                .unwrap_or_default(),
            segments,
            unread,
            directory,
            folder,
            journal,
            phase: Phase::Closed {
                until: Instant::now(),
                is_abandoned: false,
            },
            made_room: None,
            problem: None,
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn segments(&self) -> &[Arc<Summary>] {
        &self.segments
    }

    pub(crate) fn take_earlier(&mut self) -> Vec<OnDemand> {
        mem::take(&mut self.earlier)
    }

    pub(crate) fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// Begins a new segment if a reader has found `path` damaged while it is being written, since
    /// each later moment would rest on the damaged part.
    pub(crate) fn abandon(&mut self, path: &Path) {
        if matches!(self.phase, Phase::Open(_))
            && self.segments.last().is_some_and(|it| it.path == path)
        {
            self.fail(&Error::Damaged("a reader has found that"));
        }
    }

    /// A batch that can't be written becomes a gap.
    pub(crate) fn write(&mut self, batch: Batch) {
        let was_open = matches!(self.phase, Phase::Open(_));
        match self.try_write(batch) {
            // The first batch after a failure is too early to tell, since it has no objects yet.
            Ok(()) if was_open && self.problem.take().is_some() => {
                tracing::info!("--record is being written again");
            }
            Ok(()) => {}
            Err(error) => self.fail(&error),
        }
        self.segments.retain(|it| !is_deleted(&it.path));
    }

    fn try_write(&mut self, mut batch: Batch) -> Result<(), Error> {
        let now = Time::from(batch.time);
        if self
            .made_room
            .is_none_or(|it| it.elapsed() >= ROOM_INTERVAL)
        {
            self.made_room = Some(Instant::now());
            self.directory.make_room(&self.folder)?;
            read_summaries(&mut self.unread, &mut self.segments, |_, _| {});
        }
        match self.phase {
            Phase::Closed { until, .. } if Instant::now() < until => return Ok(()),
            Phase::Closed { is_abandoned, .. } => self.open(now, is_abandoned)?,
            Phase::Open(_) => {}
        }
        let Phase::Open(open) = &mut self.phase else {
            return Ok(());
        };
        if open.out.clock().since(now) > MAX_CLOCK_STEP {
            return Err(Error::ClockWentBack);
        }
        // Writes to a deleted file go on without an error.
        if is_deleted(open.out.path()) {
            return Err(Error::Damaged("its newest segment was deleted"));
        }
        let note = |segments: &mut Vec<Arc<Summary>>, summary: Summary| {
            segments.pop_if(|it| it.path == summary.path);
            segments.push(summary.into());
        };
        open.set_discovery(batch.discovery.take())?;
        // A segment must be able to end within a burst, or it could outgrow the whole record.
        let mut entries = mem::take(&mut batch.entries).into_iter();
        loop {
            if let Some(full) = open.rotate(&self.directory, &self.folder, &self.segments, now)? {
                note(&mut self.segments, full);
                note(&mut self.segments, open.out.summary()?);
            }
            open.merge_some(&mut entries, self.directory.segment_limits().1)?;
            if entries.as_slice().is_empty() {
                break;
            }
        }
        open.finish(batch)?;
        note(&mut self.segments, open.out.summary()?);
        Ok(())
    }

    fn fail(&mut self, error: &Error) {
        let problem = error.to_string();
        if self.problem.as_ref() != Some(&problem) {
            let folder = self.folder.display();
            tracing::warn!("can't write --record in {folder}, so it will have a gap: {problem}");
        }
        let has_failed_before = self.problem.replace(problem).is_some();
        let needs_new = error.is_damage() || matches!(error, Error::ClockWentBack);
        let is_abandoned = needs_new
            || matches!(
                self.phase,
                Phase::Closed {
                    is_abandoned: true,
                    ..
                }
            );
        let pause = match error {
            Error::NoRoom => LONG_PAUSE,
            _ if needs_new && has_failed_before => LONG_PAUSE,
            _ if needs_new => Duration::ZERO,
            _ => RETRY_PAUSE,
        };
        let until = Instant::now() + pause;
        let closed = Phase::Closed {
            until,
            is_abandoned,
        };
        if let Phase::Open(open) = mem::replace(&mut self.phase, closed)
            && let Some(next) = open.next
        {
            // An unfinished segment may hold the very room that is lacking.
            let path = next.path().to_owned();
            drop(next);
            let _ = remove_segment(&path);
        }
    }

    fn open(&mut self, now: Time, is_abandoned: bool) -> Result<(), Error> {
        create_folder(&self.folder)?;
        // To go on with one that is not the last would record the later ones' changes again.
        let is_last = |it: &&Arc<Summary>| self.unread.iter().all(|path| *path < it.path);
        let newest = self
            .segments
            .last()
            .filter(is_last)
            .filter(|_| !is_abandoned);
        let out = match newest.filter(|it| it.path.exists()) {
            Some(newest) => Appender::resume(&self.directory, newest.path.clone())?,
            None => begin(&self.directory, &self.folder, now)?.without_past()?,
        };
        self.phase = Phase::Open(Box::new(Open {
            out,
            merger: Merger::default(),
            next: None,
            authors: Vec::new(),
            discovery: Weak::new(),
        }));
        self.journal.restart();
        Ok(())
    }
}

fn is_deleted(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

/// Creates a segment after all that `folder` has, readable or not.
fn begin(directory: &Arc<Directory>, folder: &Path, now: Time) -> Result<Appender, Error> {
    let last = segments_in(folder)?.last().and_then(|it| number_of(it));
    let path = segment_path(folder, last.map_or(1, |it| it + 1));
    Appender::create(directory, path.clone(), now).inspect_err(|_| _ = remove_segment(&path))
}

/// Moves each of `paths` that can be read to `segments`, and keeps those that are worth another try.
fn read_summaries(
    paths: &mut Vec<PathBuf>,
    segments: &mut Vec<Arc<Summary>>,
    report: impl Fn(&Error, &Path),
) {
    paths.retain(|path| match read_summary(path) {
        Ok(summary) => {
            segments.extend(summary.map(Arc::new));
            false
        }
        Err(error) => {
            report(&error, path);
            !error.is_damage() && !is_deleted(path)
        }
    });
    segments.sort_by(|a, b| a.path.cmp(&b.path));
}

/// Returns `None` for a segment that was still being filled with the latest states, and deletes that.
fn read_summary(path: &Path) -> Result<Option<Summary>, Error> {
    let segment = Segment::open_to_read(path, false)?;
    match segment.is_finished()? {
        true => segment.summary(path).map(Some),
        false => Ok(remove_segment(path).map(|()| None)?),
    }
}

impl Open {
    /// Takes a step towards the next segment if this one is full. Returns this one once it is closed.
    fn rotate(
        &mut self,
        directory: &Arc<Directory>,
        folder: &Path,
        segments: &[Arc<Summary>],
        now: Time,
    ) -> Result<Option<Summary>, Error> {
        let fullness = self.out.fullness(now)?;
        let next = match &mut self.next {
            Some(next) => next,
            none if fullness >= 1.0 => none.insert(begin(directory, folder, now)?),
            None => return Ok(None),
        };
        let own = self.out.summary()?;
        let spans = segments.iter().flat_map(|it| &it.spans).chain(&own.spans);
        let recorded = Recorded::from_iter(spans);
        // After a long pause, or if changes come faster than they are copied, steps won't do.
        let limit = if fullness < 2.0 {
            CARRIED_AT_ONCE
        } else {
            usize::MAX
        };
        if !self.out.carry_over(next, &recorded, limit)? {
            return next.commit().map(|()| None);
        }
        self.out.hand_over(next, &recorded)?;
        self.merger.move_spans(next)?;
        next.commit()?;
        let next = self.next.take().expect("it has just been filled");
        let full = mem::replace(&mut self.out, next);
        let summary = full.summary()?;
        full.close()?;
        Ok(Some(summary))
    }

    fn set_discovery(&mut self, discovery: Option<Arc<SavedDiscovery>>) -> Result<(), Error> {
        if let Some(discovery) = discovery.filter(|it| Arc::as_ptr(it) != self.discovery.as_ptr()) {
            let text = serde_json::to_vec(&Discovery::from(&*discovery));
            self.out
                .set_discovery(&text.expect("its keys are strings"))?;
            self.discovery = Arc::downgrade(&discovery);
        }
        Ok(())
    }

    /// Merges entries until their objects have taken `room`.
    fn merge_some(
        &mut self,
        entries: &mut impl Iterator<Item = (SystemTime, JournalEntry)>,
        room: u64,
    ) -> Result<(), Error> {
        let mut bytes = 0;
        for (time, entry) in entries {
            bytes += entry.size() as u64;
            self.merger.merge(&mut self.out, time.into(), entry)?;
            if bytes >= room {
                return self.merger.extend_spans(&mut self.out, time.into());
            }
        }
        Ok(())
    }

    /// Commits a batch whose entries have been merged.
    fn finish(&mut self, batch: Batch) -> Result<(), Error> {
        let out = &mut self.out;
        self.merger.extend_spans(out, batch.time.into())?;
        for author in mem::take(&mut self.authors)
            .into_iter()
            .chain(batch.authors)
        {
            if !out.credit(&author)? && batch.time < author.sent + AUTHOR_TIMEOUT {
                self.authors.push(author);
            }
        }
        if let Some(caches) = &batch.on_demand {
            out.set_on_demand(caches)?;
        }
        out.commit()
    }
}
