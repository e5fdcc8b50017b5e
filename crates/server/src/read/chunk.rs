//! The pieces in which a large answer is sent.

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
