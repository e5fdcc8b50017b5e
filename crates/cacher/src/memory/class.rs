//! The classes of clients' memory, and how much of the clients' room each may take.

/// What a client's memory is for. Each class leaves room for those after it, so that a flood of
/// watches still lets others connect, and a flood of forwarded requests still lets hits through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryClass {
    Watch,
    Connection,
    /// A forwarded request, which lasts as long as upstream takes.
    Forwarded,
    /// The buffers of an answer from a cache, of a query or of a request's body.
    Buffers,
}

/// The terms on which a class is admitted. The fractions are in 32nds.
pub(super) struct Share {
    /// The memory is held for long. It competes only with other such memory, since the rest is
    /// soon free again.
    pub(super) lasts: bool,
    /// The fraction of the margin that must stay free for the later classes.
    leaves: usize,
    /// The fraction of the room whose being free admits a request of any size, which overdraws it.
    /// Without this, an answer that is larger than the room could never be given.
    overdraws_from: Option<usize>,
}

impl MemoryClass {
    pub(super) fn share(self) -> Share {
        let (lasts, leaves, overdraws_from) = match self {
            Self::Watch => (true, 8, None),
            Self::Connection => (true, 4, None),
            Self::Forwarded => (false, 2, Some(1)),
            Self::Buffers => (false, 0, Some(2)),
        };
        Share {
            lasts,
            leaves,
            overdraws_from,
        }
    }
}

impl Share {
    /// How much of `room` must be free to admit `bytes`.
    pub(super) fn needs(&self, bytes: usize, room: usize, margin: usize) -> usize {
        let at_most = self.overdraws_from.map_or(bytes, |it| room / 32 * it);
        bytes.min(at_most) + margin / 32 * self.leaves
    }
}
