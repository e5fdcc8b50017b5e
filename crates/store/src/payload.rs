//! An object's bytes, which can be compressed while they are shared.

use crate::dictionary::Dictionary;
use parking_lot::RwLock;
use std::{borrow::Cow, ops::Range, sync::Arc};

/// A longer payload stays plain and in one piece, and is lent to responses as it is. Otherwise each
/// stalled client would hold a copy.
pub(crate) const MAX_COPIED: usize = 60 << 10;
/// A shorter payload would save too little by being in two pieces.
const MIN_SPLIT: usize = 2 << 10;
/// The reference counts of an `Arc`.
const COUNTS: usize = 2 * size_of::<usize>();

/// Allocated exactly, since a slice of the response would keep all of it alive.
#[derive(Debug)]
pub(crate) struct Payload {
    length: usize,
    held: RwLock<Stored>,
}

#[derive(Debug)]
enum Stored {
    /// The allocator rounds a size up by as much as a quarter. So the head fills one of its sizes
    /// exactly, and only the tail is rounded.
    Plain { head: Arc<[u8]>, tail: Box<[u8]> },
    Compressed {
        bytes: Box<[u8]>,
        dictionary: Arc<Dictionary>,
    },
}

/// The plain bytes of a payload.
pub(crate) struct Pieces<'a> {
    head: &'a [u8],
    tail: &'a [u8],
}

/// The distance between the allocator's sizes around `size`. It has four between one power of two
/// and the next.
fn granule(size: usize) -> usize {
    (size.next_power_of_two() / 8).max(16)
}

fn rounded(size: usize) -> usize {
    size.next_multiple_of(granule(size))
}

/// The bytes that an `Arc` of this length occupies.
pub(crate) fn allocated(length: usize) -> usize {
    rounded(length + COUNTS)
}

fn head_length(length: usize) -> usize {
    match length {
        MIN_SPLIT..=MAX_COPIED => length - (length + COUNTS) % granule(length + COUNTS),
        _ => length,
    }
}

impl Payload {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            held: RwLock::new(Stored::plain(bytes)),
        }
    }

    /// The length of the bytes when they are not compressed.
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// The memory that the bytes take when they are not compressed.
    pub(crate) fn plain_size(&self) -> usize {
        let head = head_length(self.length);
        allocated(head) + rounded(self.length - head)
    }

    pub(crate) fn is_compressed(&self) -> bool {
        matches!(*self.held.read_recursive(), Stored::Compressed { .. })
    }

    pub(crate) fn pieces<T>(&self, take: impl FnOnce(Pieces<'_>) -> T) -> T {
        match &*self.held.read_recursive() {
            Stored::Plain { head, tail } => take(Pieces { head, tail }),
            Stored::Compressed { bytes, dictionary } => take(Pieces {
                head: &dictionary.decompress(bytes, self.length),
                tail: &[],
            }),
        }
    }

    /// Reads all the bytes as one slice, which may take a copy.
    pub(crate) fn read<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        self.pieces(|pieces| take(&pieces.get(0..self.length)))
    }

    pub(crate) fn append_to(&self, out: &mut Vec<u8>) {
        self.pieces(|Pieces { head, tail }| {
            out.reserve(self.length);
            out.extend_from_slice(head);
            out.extend_from_slice(tail);
        });
    }

    /// The bytes, if they are plain and in one piece.
    pub(crate) fn whole(&self) -> Option<Arc<[u8]>> {
        match &*self.held.read_recursive() {
            Stored::Plain { head, tail } if tail.is_empty() => Some(head.clone()),
            _ => None,
        }
    }

    /// Returns the memory that this has freed. Only one thread at a time may change the form.
    pub(crate) fn compress(&self, dictionary: &Arc<Dictionary>) -> usize {
        if !self.is_compressed()
            && let Some(bytes) = self.read(|plain| dictionary.compress(plain))
            && let saved @ 1.. = self.plain_size().saturating_sub(rounded(bytes.len()))
        {
            *self.held.write() = Stored::Compressed {
                bytes: bytes.as_slice().into(),
                dictionary: dictionary.clone(),
            };
            return saved;
        }
        0
    }

    /// Undoes [`Self::compress`], and returns the memory that this has taken.
    pub(crate) fn expand(&self) -> usize {
        let saved = match &*self.held.read_recursive() {
            Stored::Plain { .. } => return 0,
            Stored::Compressed { bytes, .. } => self.plain_size() - rounded(bytes.len()),
        };
        let plain = self.read(Stored::plain);
        *self.held.write() = plain;
        saved
    }
}

impl Stored {
    fn plain(bytes: &[u8]) -> Self {
        let (head, tail) = bytes.split_at(head_length(bytes.len()));
        Self::Plain {
            head: head.into(),
            tail: tail.into(),
        }
    }
}

impl<'a> Pieces<'a> {
    /// The parts of `range` that are in the head and in the tail.
    pub(crate) fn parts(&self, Range { start, end }: Range<usize>) -> [&'a [u8]; 2] {
        let seam = self.head.len();
        [
            &self.head[start.min(seam)..end.min(seam)],
            &self.tail[start.saturating_sub(seam)..end.saturating_sub(seam)],
        ]
    }

    pub(crate) fn get(&self, range: Range<usize>) -> Cow<'a, [u8]> {
        match self.parts(range) {
            [only, []] | [[], only] => only.into(),
            both => both.concat().into(),
        }
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length && self.read(|ours| other.read(|theirs| ours == theirs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_read_across_the_pieces_and_little_memory_is_wasted() {
        for length in (0..70_000).step_by(331).chain([8175, 8176, 8177]) {
            let bytes = Vec::from_iter((0..length).map(|at| (at % 251) as u8));
            let (payload, seam) = (Payload::new(&bytes), head_length(length));
            let places = [0, seam / 2, seam, seam.midpoint(length), length];
            for (index, &start) in places.iter().enumerate() {
                for &end in &places[index..] {
                    payload.pieces(|it| assert_eq!(*it.get(start..end), bytes[start..end]));
                }
            }
            match length {
                MIN_SPLIT..=MAX_COPIED => assert!(payload.plain_size() <= length * 21 / 20),
                _ => assert_eq!(payload.whole().as_deref(), Some(&*bytes)),
            }
        }
    }
}
