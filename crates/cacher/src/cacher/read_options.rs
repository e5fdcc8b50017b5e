use crate::{KeyFilter, ListPermission};
use informerd_wire::options::{Read, VersionMatch};

/// The requirements that a snapshot must meet to answer a read.
#[derive(Clone, Debug)]
pub struct ReadOptions<'a> {
    pub key_filter: KeyFilter,
    /// `None` for a watch that resumes, which starts from no state.
    pub at: Option<VersionMatch>,
    pub recency: Recency,
    /// The request that upstream would get if the cache missed, whose cost a proof is weighed against.
    pub request: Option<&'a Read>,
    pub wait_policy: WaitPolicy,
    /// A read starts a cache on demand only within this.
    pub permission: ListPermission,
}

/// How much a read should rather wait than be forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitPolicy {
    /// The read costs upstream little, so it doesn't wait out a relist, or start a cache by itself.
    Short,
    Usual,
    /// Upstream can't answer in its place.
    Long,
}

/// Which changes a snapshot must be known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recency {
    /// Those that an open watch has been given.
    Watched,
    /// None: the caller holds [`ReadResult::proved`](crate::ReadResult) against a time of its own.
    Unchecked,
    /// All that are older than `CacheLimits::max_lag`, or else the answer has an age.
    Bounded,
    /// All that were committed before the read arrived. The read waits for a proof of that.
    Proved,
    /// The same, and its version must be etcd's revision. The read hardly waits.
    Latest,
}

impl Recency {
    /// Whether a stale answer is ruled out, whatever `--serve-stale` says.
    pub fn is_strict(self) -> bool {
        !matches!(self, Self::Unchecked | Self::Bounded)
    }
}

impl ReadOptions<'_> {
    /// What is left of `recency` for this read: a watch that resumes takes no state, and a state at
    /// an exact version can't be more or less recent.
    pub(super) fn needs(&self) -> Recency {
        match (self.at, self.recency) {
            (None, Recency::Proved) => Recency::Proved,
            (None, _) | (_, Recency::Watched | Recency::Unchecked) => Recency::Watched,
            (Some(VersionMatch::Exactly(_)), _) => Recency::Bounded,
            (Some(_), recency) => recency,
        }
    }
}
