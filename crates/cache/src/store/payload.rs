//! An object's bytes, which can be compressed while they are shared.

use super::compressor::Dictionary;
use parking_lot::RwLock;
use std::sync::Arc;

/// Allocated exactly, since a slice of the response would keep all of it alive.
#[derive(Debug)]
pub(super) struct Payload {
    length: usize,
    held: RwLock<Stored>,
}

#[derive(Debug)]
struct Stored {
    bytes: Arc<[u8]>,
    /// What they are compressed with.
    dictionary: Option<Arc<Dictionary>>,
}

impl Payload {
    pub(super) fn new(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            held: RwLock::new(Stored {
                bytes: bytes.into(),
                dictionary: None,
            }),
        }
    }

    /// Uncompressed.
    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn read<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        let held = self.held.read_recursive();
        match &held.dictionary {
            None => take(&held.bytes),
            Some(dictionary) => take(&dictionary.decompress(&held.bytes, self.length)),
        }
    }

    pub(super) fn plain(&self) -> Option<Arc<[u8]>> {
        let held = self.held.read_recursive();
        held.dictionary.is_none().then(|| held.bytes.clone())
    }

    pub(super) fn set_compressed(&self, bytes: &[u8], dictionary: Arc<Dictionary>) {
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
