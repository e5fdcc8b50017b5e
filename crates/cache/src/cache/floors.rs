//! Read-your-writes: the writes that have returned, but may not have reached the cache yet.

use crate::{Scope, Snapshot};
use informerd_wire::Version;
use tokio::time::Instant;

/// Beyond this many they are merged into one.
const MOST_FLOORS: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Floor {
    pub(crate) scope: Scope,
    pub(crate) until: Until,
}

/// What shows that the cache has a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    Version(Version),
    /// The DELETED event for this uid. That the object is absent proves nothing: its ADDED event
    /// may still be on the way.
    Deleted(String),
    /// The write's response didn't say, so upstream has to be asked.
    Unknown,
    /// Upstream has said that the object is gone, so a state without it reflects the write. Any
    /// other has to be at the revision of a later probe.
    Absent(Option<Version>),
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
        if self.entries.len() >= MOST_FLOORS {
            earliest = self
                .entries
                .drain(..)
                .map(|it| it.earliest)
                .fold(ticket, Ord::min);
            floor = Floor {
                scope: Scope::default(),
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

    /// Whether a write that returned before `arrival` may be missing from `scope` of `snapshot`.
    pub(super) fn hold_back(&self, arrival: Ticket, scope: &Scope, snapshot: &Snapshot) -> bool {
        let mut earlier = self.entries.iter().filter(|it| it.earliest < arrival);
        earlier.any(|it| it.floor.scope.overlaps(scope) && !it.floor.is_met_by(snapshot))
    }

    /// Drops those that `version`, and the deletion of the object with this uid, have cleared.
    pub(super) fn advance(&mut self, version: Version, deleted: Option<&str>) {
        self.entries.retain(|entry| match &entry.floor.until {
            Until::Version(floor) | Until::Absent(Some(floor)) => version < *floor,
            Until::Deleted(uid) => deleted != Some(uid),
            Until::Time(time) => Instant::now() < *time,
            Until::Unknown | Until::Absent(None) => true,
        });
    }

    /// A consistent list has every write that returned before it began.
    pub(super) fn relisted(&mut self, began: Ticket) {
        self.entries
            .retain(|it| it.ticket >= began || matches!(it.floor.until, Until::Time(_)));
    }
}

impl Floor {
    pub(super) fn is_met_by(&self, snapshot: &Snapshot) -> bool {
        let Scope { namespace, name } = &self.scope;
        match (&self.until, name) {
            (Until::Version(floor) | Until::Absent(Some(floor)), _)
                if snapshot.version >= *floor =>
            {
                true
            }
            (Until::Absent(_), Some(name)) => snapshot.get(namespace.as_deref(), name).is_none(),
            (Until::Time(time), _) => Instant::now() >= *time,
            _ => false,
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
            let scope = Scope {
                namespace: None,
                name: Some(n.to_string()),
            };
            floors.add(Floor {
                scope,
                until: Until::Version(Version(5)),
            })
        };
        let tickets: Vec<_> = (0..=MOST_FLOORS).map(&mut add).collect();
        floors.advance(Version(5), None);
        floors.relisted(tickets[MOST_FLOORS]);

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
            (&Scope::default(), &Until::Unknown)
        );
    }
}
