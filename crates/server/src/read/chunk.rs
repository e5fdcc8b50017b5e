//! The pieces in which a large answer is sent.

use bytes::Bytes;
use std::{cell::RefCell, mem};

/// Large enough to make a system call worthwhile, and small enough to stay in the CPU's cache.
pub(super) const CHUNK: usize = 64 << 10;

/// With room for the item that crosses the line, unless that is a large one.
const CAPACITY: usize = CHUNK + CHUNK / 4;
const MAX_SPARE: usize = 16;

thread_local! {
    /// The allocator would give them back to the kernel, and fault them in again for the next.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Empty, with room for a chunk, or for `expected` bytes if that is less.
pub(super) fn buffer(expected: usize) -> Vec<u8> {
    match expected {
        ..CHUNK => Vec::with_capacity(expected),
        _ => SPARE
            .with_borrow_mut(Vec::pop)
            .unwrap_or_else(|| Vec::with_capacity(CAPACITY)),
    }
}

/// The buffer is used again once it has been sent.
pub(super) fn finish(buffer: Vec<u8>) -> Bytes {
    match buffer.capacity() {
        CAPACITY => Bytes::from_owner(Borrowed(buffer)),
        _ => buffer.into(),
    }
}

struct Borrowed(Vec<u8>);

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.clear();
        // This fails only in a thread that is ending.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(mem::take(&mut self.0));
            }
        });
    }
}
