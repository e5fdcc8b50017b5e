//! Compresses an answer in segments that later answers can use again.
//!
//! Each segment is deflated by itself and flushed, so any segments in a row are one valid stream.
//! In a list it is a run of objects, and where a run ends depends only on its last object. So a
//! change to one object costs one segment, and leaves the others as they were.
//!
//! Whole objects always have the same bytes, so their segment is found without writing them. Any
//! other form is written first, and its segment is found by those bytes.

mod fingerprint;
mod segment;
#[cfg(test)]
mod tests;

use self::{
    fingerprint::{Fingerprint, Fingerprinter},
    segment::Segment,
};
use super::chunk::{self, CHUNK, RUN_SIZE};
use crate::{copies::Copies, counted::counted};
use bytes::Bytes;
use informerd_cacher::{Memory, PendingItems, Revoked};
use informerd_store::{Object, ObjectId};
use informerd_wire::list::ListEnvelope;
use std::{iter, mem, sync::Arc};

const MAX_RUN_SIZE: usize = 3 * RUN_SIZE;

/// An answer holds about this much of its text at most, until it has a segment's worth.
pub(super) const MAX_TEXT_SIZE: usize = 2 * RUN_SIZE;

/// A shorter text, such as the head of a list, is soon compressed and seldom seen again.
const MIN_KEPT_SIZE: usize = 4 << 10;

/// The segments take this much at most, and no more than a sixteenth of the memory limit.
const MAX_BYTES: usize = 128 << 20;

pub(crate) struct GzipCache {
    segments: Copies<Content, Arc<Segment>>,
    fingerprinter: Fingerprinter,
    memory: Arc<Memory>,
}

/// What a segment holds.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Content {
    Objects {
        /// The run begins its list, so no separator comes before it.
        is_first: bool,
        objects: Vec<ObjectId>,
    },
    Chunks(Vec<Fingerprint>),
}

impl Content {
    fn heap_size(&self) -> usize {
        match self {
            Self::Objects { objects, .. } => size_of_val(&objects[..]),
            Self::Chunks(chunks) => size_of_val(&chunks[..]),
        }
    }
}

impl GzipCache {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        let segments = Copies::new(memory.limit(), |memory_limit| {
            let weigh = |content: &Content, segment: &Arc<Segment>| {
                (256 + content.heap_size() + segment.deflated.len()) as u32
            };
            moka::sync::Cache::builder()
                .max_capacity(MAX_BYTES.min(memory_limit / 16) as u64)
                // The segments of replaced objects were popular, and would keep new ones out.
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .weigher(weigh)
        });
        Self {
            segments,
            fingerprinter: Fingerprinter::new(),
            memory,
        }
    }

    pub(crate) fn clear(&self) {
        self.segments.clear();
    }

    pub(crate) fn set_memory_limit(&self, memory_limit: usize) {
        self.segments.set_memory_limit(memory_limit);
    }

    /// The gzip stream of `objects` within `envelope`, with `separator` between two objects.
    pub(super) fn list(
        self: Arc<Self>,
        ListEnvelope { head, tail }: ListEnvelope,
        objects: PendingItems,
        separator: &'static [u8],
    ) -> impl Iterator<Item = Result<Bytes, Revoked>> {
        let mut is_first = true;
        let runs = iter::from_fn(move || match next_run(&objects) {
            Ok(run) if run.is_empty() => None,
            run => Some(run.map(|run| self.of_objects(&run, mem::take(&mut is_first), separator))),
        });
        let alone = |text| iter::once_with(|| Ok(Arc::new(Segment::new(&[text]))));
        segment::stream(
            alone(head)
                .chain(runs)
                .chain(alone(tail))
                .map(|it| it.map(Some)),
        )
    }

    /// The gzip stream of any `chunks`. A segment ends with a short chunk, as a run of objects does.
    pub(super) fn text(
        self: Arc<Self>,
        chunks: impl Iterator<Item = Result<Bytes, Revoked>>,
    ) -> impl Iterator<Item = Result<Bytes, Revoked>> {
        let (mut text, mut fingerprints) = (Vec::<Bytes>::new(), Vec::new());
        let mut chunks = chunks.fuse();
        segment::stream(iter::from_fn(move || {
            let is_last = match chunks.next() {
                Some(Ok(chunk)) if chunk.is_empty() => return Some(Ok(None)),
                Some(Ok(chunk)) => {
                    let is_short = chunk.len() < CHUNK;
                    fingerprints.push(self.fingerprinter.of(&chunk));
                    text.push(chunk);
                    is_short
                }
                Some(Err(revoked)) => return Some(Err(revoked)),
                None if text.is_empty() => return None,
                None => true,
            };
            let size: usize = text.iter().map(Bytes::len).sum();
            if !is_last && size < MAX_TEXT_SIZE {
                return Some(Ok(None));
            }
            let (text, fingerprints) = (mem::take(&mut text), mem::take(&mut fingerprints));
            Some(Ok(Some(match size {
                ..MIN_KEPT_SIZE => Arc::new(Segment::new(&text)),
                _ => self.find_or(Content::Chunks(fingerprints), || Segment::new(&text)),
            })))
        }))
    }

    fn of_objects(
        &self,
        objects: &[Arc<Object>],
        is_first: bool,
        separator: &[u8],
    ) -> Arc<Segment> {
        let content = Content::Objects {
            is_first,
            objects: objects.iter().map(|object| object.id()).collect(),
        };
        self.find_or(content, || {
            let mut plain =
                Vec::with_capacity(objects.iter().map(|object| object.item_length() + 1).sum());
            for (index, object) in objects.iter().enumerate() {
                if index > 0 || !is_first {
                    plain.extend_from_slice(separator);
                }
                object.write_item(&mut plain);
            }
            Segment::new(&[plain])
        })
    }

    fn find_or(&self, content: Content, compress: impl FnOnce() -> Segment) -> Arc<Segment> {
        if let Some(segment) = self.segments.cache().get(&content) {
            return segment;
        }
        let mut segment = compress();
        segment.deflated = counted(segment.deflated.into(), &self.memory);
        let segment = Arc::new(segment);
        self.segments.cache().insert(content, segment.clone());
        segment
    }
}

/// A whole gzip stream, of which a watch sends one after the other, so that it needs no compressor
/// of its own. Without the flush before its end, Go's reader would hold it back until the next.
pub(super) fn member(plain: &[u8]) -> Vec<u8> {
    Segment::new(&[plain]).alone()
}

fn next_run(objects: &PendingItems) -> Result<Vec<Arc<Object>>, Revoked> {
    objects.note_progress();
    let (mut run, mut size) = (Vec::new(), 0);
    while let Some(object) = objects.pop()? {
        size += object.item_length();
        let is_last = chunk::ends_run(&object, object.item_length()) || size >= MAX_RUN_SIZE;
        run.push(object);
        if is_last {
            break;
        }
    }
    Ok(run)
}
