//! Read-your-writes: the writes that have returned, but may not have reached the cache yet.

use crate::KeyFilter;
use informerd_wire::ResourceVersion;
use tokio::time::Instant;

/// Beyond this many, barriers are merged into one.
const MAX_BARRIERS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct WriteBarrier {
    pub(crate) key_filter: KeyFilter,
    pub(crate) cleared_by: ClearedBy,
}

/// The evidence that the cache has a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ClearedBy {
    Version(ResourceVersion),
    /// The DELETED event for this uid, or else this version. That the object is absent proves
    /// nothing: its ADDED event may still be on the way.
    Deleted(String, Option<ResourceVersion>),
    /// The write's response didn't say, so upstream has to be asked.
    Unknown,
    /// Upstream applies the write a moment after it has answered.
    Time(Instant),
}

/// Orders barriers, reads and lists by when they began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BarrierSeq(u64);

#[derive(Debug)]
struct Entry {
    seq: BarrierSeq,
    /// Before `seq` if this stands for several writes.
    earliest: BarrierSeq,
    barrier: WriteBarrier,
}

#[derive(Debug, Default)]
pub(super) struct WriteBarriers {
    entries: Vec<Entry>,
    next: BarrierSeq,
}

impl WriteBarriers {
    /// After every barrier that exists, and before every later one.
    pub(super) fn now(&self) -> BarrierSeq {
        self.next
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn add(&mut self, mut barrier: WriteBarrier) -> BarrierSeq {
        let seq = self.next;
        self.next.0 += 1;
        let mut earliest = seq;
        if self.entries.len() >= MAX_BARRIERS {
            earliest = self
                .entries
                .drain(..)
                .map(|entry| entry.earliest)
                .fold(seq, Ord::min);
            barrier = WriteBarrier {
                key_filter: KeyFilter::default(),
                cleared_by: ClearedBy::Unknown,
            };
        }
        self.entries.push(Entry {
            seq,
            earliest,
            barrier,
        });
        seq
    }

    pub(super) fn get(&mut self, seq: BarrierSeq) -> Option<&mut WriteBarrier> {
        Some(
            &mut self
                .entries
                .iter_mut()
                .find(|entry| entry.seq == seq)?
                .barrier,
        )
    }

    /// Whether a write that returned before `arrival` may be missing from `key_filter` at `version`.
    pub(super) fn blocks_read(
        &self,
        arrival: BarrierSeq,
        key_filter: &KeyFilter,
        version: ResourceVersion,
    ) -> bool {
        let mut earlier = self.entries.iter().filter(|entry| entry.earliest < arrival);
        earlier.any(|entry| {
            entry.barrier.key_filter.overlaps(key_filter) && !entry.barrier.is_met_at(version)
        })
    }

    /// Drops the barriers that `version`, and the deletion of the object with this uid, have cleared.
    pub(super) fn advance(&mut self, version: ResourceVersion, deleted: Option<&str>) {
        let is_deleted = |barrier: &WriteBarrier| matches!(&barrier.cleared_by, ClearedBy::Deleted(uid, _) if deleted == Some(uid));
        self.entries
            .retain(|entry| !entry.barrier.is_met_at(version) && !is_deleted(&entry.barrier));
    }

    /// A consistent list has every write that returned before it began.
    pub(super) fn relisted(&mut self, began: BarrierSeq) {
        self.entries.retain(|entry| {
            entry.seq >= began || matches!(entry.barrier.cleared_by, ClearedBy::Time(_))
        });
    }
}

impl WriteBarrier {
    pub(super) fn is_met_at(&self, version: ResourceVersion) -> bool {
        match self.cleared_by {
            ClearedBy::Version(barrier) | ClearedBy::Deleted(_, Some(barrier)) => {
                version >= barrier
            }
            ClearedBy::Time(time) => Instant::now() >= time,
            ClearedBy::Deleted(_, None) | ClearedBy::Unknown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_barriers_cover_all_that_they_replace() {
        let mut barriers = WriteBarriers::default();
        let mut add = |n: usize| {
            let key_filter = KeyFilter {
                namespace: None,
                name: Some(n.to_string()),
            };
            barriers.add(WriteBarrier {
                key_filter,
                cleared_by: ClearedBy::Version(ResourceVersion(5)),
            })
        };
        let seqs: Vec<_> = (0..=MAX_BARRIERS).map(&mut add).collect();
        barriers.advance(ResourceVersion(5), None);
        barriers.relisted(seqs[MAX_BARRIERS]);

        let [
            Entry {
                earliest, barrier, ..
            },
        ] = &barriers.entries[..]
        else {
            panic!("{barriers:?}");
        };
        assert_eq!(*earliest, seqs[0]);
        assert_eq!(
            (&barrier.key_filter, &barrier.cleared_by),
            (&KeyFilter::default(), &ClearedBy::Unknown)
        );
    }
}
