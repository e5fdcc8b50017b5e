//! `--consistency auto`: picks out the reads on whose answer a controller may delete something.
//!
//! A controller doubts its own informers before it deletes, and confirms with a read that has no
//! resourceVersion. The garbage collector gets the owner (`isDangling` in Kubernetes'
//! pkg/controller/garbagecollector), and the protection of claims lists the pods (`askAPIServer` in
//! pkg/controller/volume/pvcprotection). A cache that lags must not answer those.

mod programs;

use self::programs::{OpenWatch, Program, Programs, Watching};
use crate::{
    auth::Caller,
    request::{RequestInfo, is_kubectl, product},
    tunables::ReadOnly,
};
use http::header;
use informerd_task::Instant;
use informerd_upstream::Purpose;
use informerd_wire::{
    accept::Representation,
    options::{Read, VersionMatch},
};

/// What a hit must be known to reflect, beyond the bounds that every hit keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    Live,
    /// Only upstream may say that the object doesn't exist.
    LiveIfFound,
    /// Every change before this time, when the read arrived from a program with a watch.
    Current(Instant),
    /// Every change before this time, when the program's last watch ended. A controller goes on
    /// acting on what that watch has shown, while it opens the next.
    AfterWatch(Instant),
    /// Upstream could not be reached, and the cache has to have lost it too.
    Offline,
}

/// Knows which programs are controllers, by their watches.
pub(crate) struct AutoConsistency {
    programs: Programs,
    /// A reload may open the context to writes, so watches are counted even while it is closed.
    read_only: ReadOnly,
}

impl Freshness {
    /// Another instance has judged its clients' reads already, and its own are no controller's.
    pub(crate) fn of(
        request: &RequestInfo,
        caller: Option<&Caller>,
        auto: Option<&AutoConsistency>,
    ) -> Self {
        match (request.purpose, auto) {
            (Some(Purpose::Forward), _) => Self::Current(Instant::now()),
            (None, Some(auto)) => auto.freshness(request, caller),
            _ => Self::Live,
        }
    }

    /// Whether an instance that is upstream of this one must not answer from a cache that lags.
    pub(crate) fn is_strict(self) -> bool {
        matches!(self, Self::Current(_) | Self::AfterWatch(_))
    }
}

impl AutoConsistency {
    pub(crate) fn new(read_only: ReadOnly) -> Self {
        Self {
            programs: Programs::default(),
            read_only,
        }
    }

    /// Counts the request's program as a controller while the guard lives.
    pub(crate) fn watch(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Option<OpenWatch> {
        Some(self.programs.watch(self.program(request, caller)?))
    }

    fn freshness(&self, request: &RequestInfo, caller: Option<&Caller>) -> Freshness {
        let Ok(read @ (Read::Get(_) | Read::List(_))) = &request.read else {
            return Freshness::Live;
        };
        if read.at() != Some(VersionMatch::Latest)
            || request.cache_only.is_some()
            || self.read_only.get()
        {
            return Freshness::Live;
        }
        let program = self.program(request, caller);
        match program.and_then(|program| self.programs.watching(program)) {
            Some(_) if is_for_people(request) => Freshness::LiveIfFound,
            Some(Watching::Now) => Freshness::Current(Instant::now()),
            Some(Watching::Until(end)) => Freshness::AfterWatch(end),
            None => Freshness::LiveIfFound,
        }
    }

    /// `None` for kubectl, whose watch in one terminal says nothing of its reads in another.
    fn program(&self, request: &RequestInfo, caller: Option<&Caller>) -> Option<Program> {
        let agent = request.header(header::USER_AGENT);
        let credential = caller.filter(|caller| !caller.is_anonymous());
        (!is_kubectl(agent)).then(|| {
            self.programs.identify(
                (request.connection.address, product(agent)),
                credential.map(|caller| caller.identity.digest),
            )
        })
    }
}

/// A Table is only ever printed, so k9s keeps its hits although it watches.
fn is_for_people(request: &RequestInfo) -> bool {
    matches!(request.preferred(), Some(Representation::Table(_)))
}
