//! An object's bytes, which can be compressed while they are shared.

use crate::dictionary::Dictionary;
use parking_lot::RwLock;
use std::sync::Arc;

/// Allocated exactly, since a slice of the response would keep all of it alive.
#[derive(Debug)]
pub(crate) struct Payload {
    length: usize,
    held: RwLock<Stored>,
}

#[derive(Debug)]
struct Stored {
    bytes: Arc<[u8]>,
    /// The dictionary that `bytes` are compressed with, if any.
    dictionary: Option<Arc<Dictionary>>,
}

/// The bytes that a payload of this length occupies. The allocator has four sizes between one power
/// of two and the next, and rounds up to one of them.
pub(crate) fn allocated(length: usize) -> usize {
    let with_counts = length + 2 * size_of::<usize>();
    with_counts.next_multiple_of((with_counts.next_power_of_two() / 8).max(16))
}

impl Payload {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            held: RwLock::new(Stored {
                bytes: bytes.into(),
                dictionary: None,
            }),
        }
    }

    /// The length of the bytes when they are not compressed.
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    pub(crate) fn read<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        let held = self.held.read_recursive();
        match &held.dictionary {
            None => take(&held.bytes),
            Some(dictionary) => take(&dictionary.decompress(&held.bytes, self.length)),
        }
    }

    pub(crate) fn plain(&self) -> Option<Arc<[u8]>> {
        let held = self.held.read_recursive();
        held.dictionary.is_none().then(|| held.bytes.clone())
    }

    pub(crate) fn set_compressed(&self, bytes: &[u8], dictionary: Arc<Dictionary>) {
        *self.held.write() = Stored {
            bytes: bytes.into(),
            dictionary: Some(dictionary),
        };
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length && self.read(|ours| other.read(|theirs| ours == theirs))
    }
}
