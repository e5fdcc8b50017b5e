//! Compresses a list of whole objects in segments that later lists can use again.
//!
//! Each segment is a run of objects, deflated by itself and flushed, so any segments in a row are
//! one valid stream. Where a run ends depends only on its last object. So a change to one object
//! costs one segment, and leaves the others as they were.

use crate::{copies::Copies, counted::counted};
use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};
use foldhash::quality::FixedState;
use informerd_cacher::{Memory, PendingItems, Revoked};
use informerd_store::{Object, ObjectId};
use informerd_wire::list::ListEnvelope;
use std::{cell::RefCell, hash::BuildHasher, iter, sync::Arc};

/// This library's level 2 compresses about as well as the apiserver's level 1.
pub(super) const GZIP_LEVEL: Compression = Compression::new(2);

/// The usual size of a run. Each begins without context, so shorter ones would compress worse.
const RUN_SIZE: usize = 256 << 10;
const MAX_RUN_SIZE: usize = 3 * RUN_SIZE;

/// The segments take this much at most, and no more than a sixteenth of the memory limit.
const MAX_BYTES: usize = 128 << 20;

/// No name, no time, and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub(crate) struct GzipCache {
    segments: Copies<Run, Arc<Segment>>,
    memory: Arc<Memory>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Run {
    /// The run begins its list, so no separator comes before it.
    is_first: bool,
    objects: Vec<ObjectId>,
}

struct Segment {
    deflated: Bytes,
    crc: Crc,
}

impl GzipCache {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        let segments = Copies::new(memory.limit(), |memory_limit| {
            let weigh = |run: &Run, segment: &Arc<Segment>| {
                (256 + size_of_val(&run.objects[..]) + segment.deflated.len()) as u32
            };
            moka::sync::Cache::builder()
                .max_capacity(MAX_BYTES.min(memory_limit / 16) as u64)
                // The segments of replaced objects were popular, and would keep new ones out.
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .weigher(weigh)
        });
        Self { segments, memory }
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
        envelope: ListEnvelope,
        objects: PendingItems,
        separator: &'static [u8],
    ) -> impl Iterator<Item = Result<Bytes, Revoked>> {
        let (head, mut crc) = deflate(&envelope.head);
        let (mut tail, mut is_first) = (Some(envelope.tail), true);
        let rest = iter::from_fn(move || {
            tail.as_ref()?;
            let run = match next_run(&objects) {
                Ok(run) => run,
                Err(revoked) => return Some(Err(revoked)),
            };
            if run.is_empty() {
                let (tail, tail_crc) = deflate(&tail.take()?);
                crc.combine(&tail_crc);
                let end = [
                    &tail[..],
                    &LAST_BLOCK,
                    &crc.sum().to_le_bytes(),
                    &crc.amount().to_le_bytes(),
                ];
                return Some(Ok(end.concat().into()));
            }
            let segment = self.segment(&run, std::mem::take(&mut is_first), separator);
            crc.combine(&segment.crc);
            Some(Ok(segment.deflated.clone()))
        });
        iter::once(Ok([&HEADER[..], &head].concat().into())).chain(rest)
    }

    fn segment(&self, objects: &[Arc<Object>], is_first: bool, separator: &[u8]) -> Arc<Segment> {
        let run = Run {
            is_first,
            objects: objects.iter().map(|object| object.id()).collect(),
        };
        if let Some(segment) = self.segments.cache().get(&run) {
            return segment;
        }
        let mut plain =
            Vec::with_capacity(objects.iter().map(|object| object.item_length() + 1).sum());
        for (index, object) in objects.iter().enumerate() {
            if index > 0 || !is_first {
                plain.extend_from_slice(separator);
            }
            object.write_item(&mut plain);
        }
        let (deflated, crc) = deflate(&plain);
        let segment = Arc::new(Segment {
            deflated: counted(deflated, &self.memory),
            crc,
        });
        self.segments.cache().insert(run, segment.clone());
        segment
    }
}

/// A whole gzip stream, of which a watch sends one after the other, so that it needs no compressor
/// of its own. Without the flush before its end, Go's reader would hold it back until the next.
pub(super) fn member(plain: &[u8]) -> Vec<u8> {
    let (deflated, crc) = deflate(plain);
    let (sum, amount) = (crc.sum().to_le_bytes(), crc.amount().to_le_bytes());
    [&HEADER[..], &deflated, &LAST_BLOCK, &sum, &amount].concat()
}

fn next_run(objects: &PendingItems) -> Result<Vec<Arc<Object>>, Revoked> {
    objects.note_progress();
    let (mut run, mut size) = (Vec::new(), 0);
    while let Some(object) = objects.pop()? {
        // An object ends a run with a chance that grows with its length.
        let lot = FixedState::default().hash_one(object.key()) as usize % RUN_SIZE;
        size += object.item_length();
        let is_last = lot < object.item_length() || size >= MAX_RUN_SIZE;
        run.push(object);
        if is_last {
            break;
        }
    }
    Ok(run)
}

/// Returns blocks that refer to nothing before them, and end on a whole byte.
fn deflate(plain: &[u8]) -> (Vec<u8>, Crc) {
    thread_local! {
        static COMPRESS: RefCell<Compress> = RefCell::new(Compress::new(GZIP_LEVEL, false));
    }
    // Deflate adds less than this to bytes that it can't compress.
    let mut deflated = Vec::with_capacity(plain.len() + plain.len() / 8 + 64);
    COMPRESS.with_borrow_mut(|compress| {
        compress.reset();
        let status = compress.compress_vec(plain, &mut deflated, FlushCompress::Sync);
        status.expect("deflate takes any bytes");
    });
    let mut crc = Crc::new();
    crc.update(plain);
    (deflated.as_slice().into(), crc)
}
