use crate::{MemoryPool, Reservation};
use std::{
    cell::RefCell,
    collections::VecDeque,
    fmt, ptr,
    sync::{Arc, Weak},
};
use zstd::zstd_safe::{CCtx, CDict, DCtx, DDict, compress_bound};

const LEVEL: i32 = 3;

/// The tables for compressing with a dictionary are ten times its size, so only the busiest caches
/// keep theirs.
const MAX_PREPARED: usize = 8;

/// The zstd dictionary that the objects of one cache were compressed with.
pub(crate) struct Dictionary {
    trained: Box<[u8]>,
    decoder: DDict<'static>,
    _reservation: Reservation,
}

/// One thread's means of compressing, for all dictionaries.
struct Encoder {
    context: CCtx<'static>,
    /// The most recently used is first.
    prepared: VecDeque<(Weak<Dictionary>, CDict<'static>)>,
}

impl Dictionary {
    pub(crate) fn new(trained: Vec<u8>, pool: &MemoryPool) -> Self {
        let decoder = DDict::create(&trained);
        Self {
            _reservation: pool.reserve(trained.len() + decoder.sizeof()),
            trained: trained.into(),
            decoder,
        }
    }

    /// Returns `None` if compression saves nothing.
    pub(crate) fn compress(self: &Arc<Self>, plain: &[u8]) -> Option<Vec<u8>> {
        thread_local! {
            static ENCODER: RefCell<Encoder> = RefCell::new(Encoder {
                context: CCtx::create(),
                prepared: VecDeque::new(),
            });
        }
        let mut compressed = Vec::with_capacity(compress_bound(plain.len()));
        let length = ENCODER.with_borrow_mut(|Encoder { context, prepared }| {
            let is_ours = |(dictionary, _): &(Weak<Self>, _)| ptr::eq(dictionary.as_ptr(), &**self);
            let ours = prepared
                .iter()
                .position(is_ours)
                .and_then(|at| prepared.remove(at));
            prepared.truncate(MAX_PREPARED - 1);
            prepared.push_front(
                ours.unwrap_or_else(|| (Arc::downgrade(self), CDict::create(&self.trained, LEVEL))),
            );
            context.compress_using_cdict(&mut compressed, plain, &prepared[0].1)
        });
        length
            .is_ok_and(|length| length < plain.len())
            .then_some(compressed)
    }

    pub(crate) fn decompress(&self, compressed: &[u8], length: usize) -> Vec<u8> {
        thread_local! {
            static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
        }
        let mut plain = Vec::with_capacity(length);
        let decompressed = CONTEXT.with_borrow_mut(|context| {
            context.decompress_using_ddict(&mut plain, compressed, &self.decoder)
        });
        decompressed.expect("it was packed with this dictionary");
        plain
    }
}

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dictionary")
    }
}
