//! The pieces in which a large answer is sent.

use foldhash::quality::FixedState;
use informerd_store::Object;
use std::hash::BuildHasher;

/// Large enough to make a system call worthwhile, and small enough to stay in the CPU's cache.
pub(super) const CHUNK: usize = 64 << 10;

/// A larger piece is sent in slices. HTTP takes any piece whole, and a body that has ended can no
/// longer notice a stall, or hold its reservation of memory.
pub(super) const MAX_CHUNK: usize = 2 * CHUNK;

/// A chunk ends with the item that takes it past [`CHUNK`], so its buffer has some room to spare.
const CAPACITY: usize = CHUNK + CHUNK / 4;

/// Returns an empty buffer with room for a chunk, or for `expected` bytes if that is less.
pub(super) fn buffer(expected: usize) -> Vec<u8> {
    Vec::with_capacity(expected.min(CAPACITY))
}

/// The usual size of a run of objects, which is compressed by itself. Each begins without context,
/// so shorter ones would compress worse.
pub(super) const RUN_SIZE: usize = 256 << 10;

/// An object ends a run with a chance that grows with the `length` in which it is written. So it
/// ends one in each list that has it, whatever comes before.
pub(super) fn ends_run(object: &Object, length: usize) -> bool {
    FixedState::default().hash_one(object.key()) as usize % RUN_SIZE < length
}
