//! Read-your-writes: the writes that have returned, but may not have reached the cache yet.

use crate::KeyFilter;
use informerd_wire::ResourceVersion;
use tokio::time::Instant;

/// Beyond this many they are merged into one.
const MAX_FLOORS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Floor {
    pub(crate) scope: KeyFilter,
    pub(crate) until: Until,
}

/// What shows that the cache has a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    Version(ResourceVersion),
    /// The DELETED event for this uid, or else this version. That the object is absent proves
    /// nothing: its ADDED event may still be on the way.
    Deleted(String, Option<ResourceVersion>),
    /// The write's response didn't say, so upstream has to be asked.
    Unknown,
    /// Upstream applies the write a moment after it has answered.
    Time(Instant),
}

/// Orders floors, reads and lists by when they began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Debug)]
struct Entry {
    ticket: Ticket,
    /// Before `ticket` if this stands for several writes.
    earliest: Ticket,
    floor: Floor,
}

#[derive(Debug, Default)]
pub(super) struct Floors {
    entries: Vec<Entry>,
    next: Ticket,
}

impl Floors {
    /// After every floor that exists, and before every later one.
    pub(super) fn now(&self) -> Ticket {
        self.next
    }

    pub(super) fn add(&mut self, mut floor: Floor) -> Ticket {
        let ticket = self.next;
        self.next.0 += 1;
        let mut earliest = ticket;
        if self.entries.len() >= MAX_FLOORS {
            earliest = self
                .entries
                .drain(..)
                .map(|it| it.earliest)
                .fold(ticket, Ord::min);
            floor = Floor {
                scope: KeyFilter::default(),
                until: Until::Unknown,
            };
        }
        self.entries.push(Entry {
            ticket,
            earliest,
            floor,
        });
        ticket
    }

    pub(super) fn get(&mut self, ticket: Ticket) -> Option<&mut Floor> {
        Some(
            &mut self
                .entries
                .iter_mut()
                .find(|it| it.ticket == ticket)?
                .floor,
        )
    }

    /// Whether a write that returned before `arrival` may be missing from `scope` at `version`.
    pub(super) fn hold_back(
        &self,
        arrival: Ticket,
        scope: &KeyFilter,
        version: ResourceVersion,
    ) -> bool {
        let mut earlier = self.entries.iter().filter(|it| it.earliest < arrival);
        earlier.any(|it| it.floor.scope.overlaps(scope) && !it.floor.is_met_at(version))
    }

    /// Drops those that `version`, and the deletion of the object with this uid, have cleared.
    pub(super) fn advance(&mut self, version: ResourceVersion, deleted: Option<&str>) {
        let is_deleted =
            |floor: &Floor| matches!(&floor.until, Until::Deleted(uid, _) if deleted == Some(uid));
        self.entries
            .retain(|it| !it.floor.is_met_at(version) && !is_deleted(&it.floor));
    }

    /// A consistent list has every write that returned before it began.
    pub(super) fn relisted(&mut self, began: Ticket) {
        self.entries
            .retain(|it| it.ticket >= began || matches!(it.floor.until, Until::Time(_)));
    }
}

impl Floor {
    pub(super) fn is_met_at(&self, version: ResourceVersion) -> bool {
        match self.until {
            Until::Version(floor) | Until::Deleted(_, Some(floor)) => version >= floor,
            Until::Time(time) => Instant::now() >= time,
            Until::Deleted(_, None) | Until::Unknown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_floors_cover_all_that_they_replace() {
        let mut floors = Floors::default();
        let mut add = |n: usize| {
            let scope = KeyFilter {
                namespace: None,
                name: Some(n.to_string()),
            };
            floors.add(Floor {
                scope,
                until: Until::Version(ResourceVersion(5)),
            })
        };
        let tickets: Vec<_> = (0..=MAX_FLOORS).map(&mut add).collect();
        floors.advance(ResourceVersion(5), None);
        floors.relisted(tickets[MAX_FLOORS]);

        let [
            Entry {
                earliest, floor, ..
            },
        ] = &floors.entries[..]
        else {
            panic!("{floors:?}");
        };
        assert_eq!(*earliest, tickets[0]);
        assert_eq!(
            (&floor.scope, &floor.until),
            (&KeyFilter::default(), &Until::Unknown)
        );
    }
}
