//! Passes a request on to the apiserver, and its answer back.

mod author;
mod effect;
mod freshness;
mod outgoing;
mod relay;
mod rest_of_watch;
mod scale;
mod shard;
mod tunnel;
mod upload;
mod write;
mod write_back;

pub(crate) use self::outgoing::Outgoing;

use self::upload::MAX_BODY_BYTES;
use crate::{
    admission::Permit,
    auth::{Authorizer, Caller},
    authors::Authors,
    consistency::Freshness,
    limit::{Limit, Quota, QuotaPermit},
    request::{ApiError, Bypass, RequestInfo, Response, WatchEnd},
    scalings::Scalings,
};
use axum::body::Body;
use http::{StatusCode, header};
use informerd_cacher::{Miss, Registry};
use informerd_topology::Topology;
use informerd_upstream::{Error, Upstream, is_hit};
use informerd_wire::{Encoding, options::Read};
use std::sync::Arc;
use tokio::sync::Semaphore;

pub(crate) struct Forwarder {
    pub(crate) upstream: Upstream,
    /// Hears of writes, so that reads wait for them.
    registry: Arc<Registry>,
    /// `None` in shared mode.
    authorizer: Option<Arc<Authorizer>>,
    topology: Option<Arc<Topology>>,
    scalings: Arc<Scalings>,
    authors: Arc<Authors>,
    lists: Quota,
    /// A permit for each byte of request bodies.
    uploads: Arc<Semaphore>,
    /// The permits for credentials that upstream has yet to accept, which anyone can make up.
    unverified_uploads: Arc<Semaphore>,
}

/// Why a request is forwarded, and what it holds meanwhile.
pub(crate) struct Forwarding {
    pub(crate) bypass: Bypass,
    /// Upstream may be another instance, whose caches must meet this too.
    pub(crate) freshness: Freshness,
    pub(crate) watch_end: Option<WatchEnd>,
    pub(crate) permit: Option<Permit>,
}

pub(crate) enum ForwardError {
    /// The request is beyond a limit, and was not sent.
    Refused(ApiError),
    Upstream(Error),
}

impl From<ApiError> for ForwardError {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

impl From<Error> for ForwardError {
    fn from(error: Error) -> Self {
        Self::Upstream(error)
    }
}

impl Forwarder {
    pub(crate) fn new(
        upstream: Upstream,
        registry: Arc<Registry>,
        authorizer: Option<Arc<Authorizer>>,
        topology: Option<Arc<Topology>>,
        scalings: Arc<Scalings>,
        authors: Arc<Authors>,
        max_lists: Limit,
    ) -> Self {
        Self {
            upstream,
            registry,
            authorizer,
            topology,
            scalings,
            authors,
            lists: Quota::new(max_lists),
            uploads: Arc::new(Semaphore::new(4 * MAX_BODY_BYTES)),
            unverified_uploads: Arc::new(Semaphore::new(MAX_BODY_BYTES)),
        }
    }

    pub(crate) async fn forward(
        &self,
        request: &Arc<RequestInfo>,
        body: Body,
        caller: Option<&Caller>,
        forwarding: Forwarding,
    ) -> Result<Response, ForwardError> {
        let Forwarding {
            bypass,
            freshness,
            watch_end,
            permit,
        } = forwarding;
        let shard = shard::of(request, bypass)?;
        let list_permit = self.admit_list(request, bypass)?;
        let reviewed = self.authorizer.as_ref().zip(caller);
        let unverified = reviewed.filter(|(authorizer, caller)| !authorizer.knows(caller));
        let budget = unverified.map_or(&self.uploads, |_| &self.unverified_uploads);
        let (body, upload_permit) = upload::read(body, budget, self.registry.memory()).await?;
        if let Some(topology) = &self.topology {
            write_back::check(topology, request, reviewed, &body).await?;
        }
        let mut outgoing = Outgoing::new(request, caller);
        outgoing.body = body;
        if shard.is_some() {
            outgoing.headers.remove(header::ACCEPT_ENCODING);
        }
        outgoing.repeat_dry_run(request);
        let doubts_absence =
            freshness == Freshness::LiveIfFound && matches!(request.read, Ok(Read::Get(_)));
        let is_strict =
            freshness.is_strict() || (doubts_absence && bypass == Miss::Unproven.into());
        if is_strict && !request.says_no_cache() {
            outgoing.say_no_cache();
        }
        freshness::adjust(&self.registry, request, bypass, &mut outgoing);

        if let Some(effect) = effect::of(request, &outgoing.body) {
            let pending = self.registry.writes().begin(effect);
            let shown = request.path.as_ref().filter(|path| {
                let namespace = path.namespace.as_deref();
                self.registry
                    .find(&path.resource, namespace, Encoding::Json)
                    .is_some()
            });
            let is_scaling = shown.is_some_and(|path| path.subresource.as_deref() == Some("scale"));
            let write = write::Write {
                upstream: self.upstream.clone(),
                request: request.clone(),
                reviewed: reviewed.map(|(authorizer, caller)| (authorizer.clone(), caller.clone())),
                scalings: is_scaling.then(|| self.scalings.clone()),
                authors: shown.map(|_| self.authors.clone()),
                permit,
                _upload_permit: upload_permit,
            };
            // The write goes on if the client leaves, since an unknown outcome would hold reads back.
            let task = request
                .connection
                .tasks
                .spawn(write.send(outgoing, pending));
            let response = task
                .await
                .map_err(|error| Error::Broken(error.to_string()))??;
            if let Some((authorizer, caller)) =
                unverified.filter(|_| response.status().is_success())
            {
                authorizer.note_accepted(caller);
            }
            return Ok(response);
        }
        let mut response = outgoing.send(&self.upstream).await?;
        // Another instance may answer a GET from its cache, but only the apiserver may say 404.
        if doubts_absence
            && !is_strict
            && response.status() == StatusCode::NOT_FOUND
            && is_hit(response.headers())
        {
            outgoing.say_no_cache();
            response = outgoing.send(&self.upstream).await?;
        }
        Ok(match (response.status(), watch_end) {
            (StatusCode::SWITCHING_PROTOCOLS, watch_end) => {
                tunnel::open(request, response, watch_end, permit)
            }
            (StatusCode::OK, Some(end)) => {
                let events = relay::watch(&self.registry, request, response, list_permit, end);
                match shard {
                    Some(shard) => shard::filter(events, shard),
                    None => events,
                }
            }
            _ => relay::body(response, (list_permit, permit)),
        })
    }

    /// Keeps the readers of a cold or broken cache from all listing upstream at once.
    fn admit_list(
        &self,
        request: &RequestInfo,
        bypass: Bypass,
    ) -> Result<Option<QuotaPermit>, ApiError> {
        const FULL: &str =
            "this type's cache isn't ready, and --max-forwarded-lists lists are already upstream";
        let is_limited = bypass.is_stampede() && request.read.as_ref().is_ok_and(Read::lists);
        let acquire = || {
            self.lists
                .try_acquire()
                .ok_or_else(|| ApiError::too_many_requests(FULL))
        };
        is_limited.then(acquire).transpose()
    }
}
