//! The parts of a gzip stream.

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};
use informerd_cacher::Revoked;
use std::{cell::RefCell, iter, sync::Arc};

/// This library's level 2 compresses about as well as the apiserver's level 1.
const LEVEL: Compression = Compression::new(2);

/// No name, no time, and an unknown system.
const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: &[u8] = &[3, 0];

/// Blocks that refer to nothing before them, and end on a whole byte.
pub(super) struct Segment {
    pub(super) deflated: Bytes,
    crc: Crc,
}

impl Segment {
    pub(super) fn new(parts: &[impl AsRef<[u8]>]) -> Self {
        thread_local! {
            static COMPRESS: RefCell<Compress> = RefCell::new(Compress::new(LEVEL, false));
        }
        let size: usize = parts.iter().map(|it| it.as_ref().len()).sum();
        // Deflate adds less than this to bytes that it can't compress.
        let (mut deflated, mut crc) = (Vec::with_capacity(size + size / 8 + 64), Crc::new());
        COMPRESS.with_borrow_mut(|compress| {
            compress.reset();
            let parts = parts.iter().map(|it| (it.as_ref(), FlushCompress::None));
            for (part, flush) in parts.chain([(&[][..], FlushCompress::Sync)]) {
                let status = compress.compress_vec(part, &mut deflated, flush);
                status.expect("deflate takes any bytes");
                crc.update(part);
            }
        });
        Self {
            deflated: Bytes::copy_from_slice(&deflated),
            crc,
        }
    }

    /// A whole stream of this segment.
    pub(super) fn alone(&self) -> Vec<u8> {
        [HEADER, &self.deflated, &end(&self.crc)].concat()
    }
}

/// The stream of `segments`, with an empty chunk for each one that isn't ready yet.
pub(super) fn stream(
    mut segments: impl Iterator<Item = Result<Option<Arc<Segment>>, Revoked>>,
) -> impl Iterator<Item = Result<Bytes, Revoked>> {
    let mut open = Some(Crc::new());
    let rest = iter::from_fn(move || {
        let crc = open.as_mut()?;
        let Some(segment) = segments.next() else {
            return open.take().map(|crc| Ok(end(&crc).into()));
        };
        Some(segment.map(|segment| {
            segment.map_or_else(Bytes::new, |segment| {
                crc.combine(&segment.crc);
                segment.deflated.clone()
            })
        }))
    });
    iter::once(Ok(HEADER.into())).chain(rest)
}

fn end(crc: &Crc) -> Vec<u8> {
    [
        LAST_BLOCK,
        &crc.sum().to_le_bytes(),
        &crc.amount().to_le_bytes(),
    ]
    .concat()
}
