//! Discovery, `/version` and OpenAPI, held for as long as the API is known not to have changed.

mod flights;

use self::flights::Flights;
use crate::{
    admission::Admission,
    auth::Caller,
    copies::Copies,
    counted::counted,
    forward::{ForwardError, Outgoing},
    request::{Bypass, Outcome, RequestInfo, Response, mark_stale},
    settings::Gzip,
};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use informerd_cacher::{ApiDocument, CacheLimits, Catalog, Memory, Registry};
use informerd_task::Instant;
use informerd_upstream::{Error, Upstream, collect};
use std::{sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

/// The documents take this much at most, and no more than an eighth of the memory limit.
const MAX_BYTES: usize = 64 << 20;

/// An aggregated API server can change what it serves without any event to show for it. The
/// bound on a hit's lag shortens this, to 30 s by default.
const LIFETIME: Duration = Duration::from_secs(60);

/// How long upstream gets to answer when there is a stale copy to fall back on.
const STALE_TIMEOUT: Duration = Duration::from_secs(2);

/// An OpenAPI document has megabytes, and is read whole.
const MAX_OPENAPI_FETCHES: usize = 4;

pub(crate) struct DiscoveryCache {
    documents: Copies<Key, Arc<Document>>,
    /// The fetches under way, by their document and by whether their requests say `no-cache`.
    flights: Flights<(Key, bool), LastFetch>,
    openapi_fetches: Semaphore,
    upstream: Upstream,
    catalog: Arc<Catalog>,
    memory: Arc<Memory>,
    /// Only the limits on staleness are read, which no reload changes.
    limits: CacheLimits,
    gzip: Gzip,
}

/// Everything that the apiserver's answer depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    url: String,
    accept: Vec<u8>,
    pretty: bool,
    gzip: bool,
}

#[derive(Default)]
enum LastFetch {
    #[default]
    None,
    Succeeded(Arc<Document>),
    /// Upstream's answer may have been about that one caller.
    Failed,
}

#[derive(Clone)]
struct Document {
    requested: Instant,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl DiscoveryCache {
    pub(crate) fn new(upstream: Upstream, registry: Arc<Registry>, gzip: Gzip) -> Self {
        let documents = Copies::new(registry.memory().limit(), |memory_limit| {
            let weigh = |key: &Key, it: &Arc<Document>| {
                let size = 1024 + key.url.len() + key.accept.len() + it.body.len();
                size.try_into().unwrap_or(u32::MAX)
            };
            moka::sync::Cache::builder()
                .max_capacity(MAX_BYTES.min(memory_limit / 8) as u64)
                .weigher(weigh)
        });
        Self {
            documents,
            flights: Flights::new(),
            openapi_fetches: Semaphore::new(MAX_OPENAPI_FETCHES),
            upstream,
            catalog: registry.catalog().clone(),
            memory: registry.memory().clone(),
            limits: registry.limits(),
            gzip,
        }
    }

    pub(crate) fn clear(&self) {
        self.documents.clear();
    }

    pub(crate) fn set_memory_limit(&self, memory_limit: usize) {
        self.documents.set_memory_limit(memory_limit);
    }

    pub(crate) async fn answer(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        admission: &Admission,
    ) -> Result<(Outcome, Response), ForwardError> {
        let catalog = &self.catalog;
        let key = Key::new(request, self.gzip);
        let cached = self.cached(&key, request);
        if let Some(cached) = cached.as_ref().filter(|it| self.is_current(it)) {
            return Ok((Outcome::Hit, cached.respond(request)));
        }
        let fallback = self.fallback(request, cached).await;
        let fetch = self.share_or_fetch(&key, request, caller, admission);
        let fetched = match fallback {
            Some(_) if !catalog.watches_api() => tokio::select! {
                biased;
                () = self.upstream.outage() => Err(Error::Timeout.into()),
                fetched = timeout(STALE_TIMEOUT, fetch) => {
                    fetched.unwrap_or(Err(Error::Timeout.into()))
                }
            },
            _ => fetch.await,
        };
        let outage = match &fetched {
            Ok((_, fetched)) => fetched.status.is_server_error() && !catalog.watches_api(),
            Err(ForwardError::Upstream(error)) => error.is_outage(),
            Err(ForwardError::Refused(_)) => false,
        };
        if let Some((stale, age)) = fallback.filter(|_| outage) {
            let mut response = stale.respond(request);
            mark_stale(&mut response, age);
            return Ok((Outcome::Hit, response));
        }
        fetched.map(|(outcome, document)| (outcome, document.respond(request)))
    }

    /// Whether [`Self::answer`] would be a hit.
    pub(crate) fn holds(&self, request: &RequestInfo) -> bool {
        let cached = self.cached(&Key::new(request, self.gzip), request);
        cached.is_some_and(|it| self.is_current(&it))
    }

    /// Upstream's own answer, under `--bypass`. A copy that is still right is left to age, as it
    /// would if it had answered.
    pub(crate) async fn bypass(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        admission: &Admission,
    ) -> Result<Response, ForwardError> {
        let key = Key::new(request, self.gzip);
        let _permit = admission.forward(request, caller).await?;
        let fetched = self.fetch(&key, request, caller).await?;
        let cached = self.cached(&key, request);
        if !cached.is_some_and(|it| self.is_current(&it) && it.body == fetched.body) {
            self.keep(&key, &fetched);
        }
        Ok(fetched.respond(request))
    }

    fn cached(&self, key: &Key, request: &RequestInfo) -> Option<Arc<Document>> {
        let cached = self.documents.cache().get(key);
        cached.filter(|_| !must_fetch(request))
    }

    fn is_current(&self, document: &Document) -> bool {
        self.catalog.watches_api()
            && document.requested.elapsed() < LIFETIME.min(self.limits.max_lag())
            && self.catalog.is_unchanged_since(document.requested)
    }

    /// The document to answer with in an outage, and its age. It is the one that this client was
    /// last given, or the catalog's if that is newer.
    async fn fallback(
        &self,
        request: &RequestInfo,
        cached: Option<Arc<Document>>,
    ) -> Option<(Arc<Document>, Duration)> {
        let serve_stale = self.limits.serve_stale;
        if serve_stale.is_zero() || request.says_no_cache() {
            return None;
        }
        let accept = str::from_utf8(request.header(header::ACCEPT)).ok()?;
        let kept = self
            .catalog
            .api_document(request.head.uri.path().trim_end_matches('/'), accept)
            .await;
        let kept = kept.and_then(|(document, age)| Some((Arc::new(Document::of(document)?), age)));
        let cached =
            cached.map(|document| (document.clone(), self.catalog.age_of(document.requested)));
        let newest = cached
            .into_iter()
            .chain(kept)
            .min_by_key(|(_, age)| age.as_secs());
        newest.filter(|(_, age)| *age < serve_stale)
    }

    /// Fetches a document, unless a request that came a moment earlier brings one that will do.
    async fn share_or_fetch(
        &self,
        key: &Key,
        request: &RequestInfo,
        caller: Option<&Caller>,
        admission: &Admission,
    ) -> Result<(Outcome, Arc<Document>), ForwardError> {
        let (arrived, no_cache) = (Instant::now(), must_fetch(request));
        let flight = self.flights.enter((key.clone(), no_cache)).await;
        if let LastFetch::Succeeded(document) = &*flight
            && (document.requested >= arrived || (!no_cache && self.is_current(document)))
        {
            return Ok((Outcome::Hit, document.clone()));
        }
        // After a failure each request goes by itself, or an outage's timeouts would add up.
        let flight = Some(flight).filter(|flight| !matches!(**flight, LastFetch::Failed));
        let _permit = admission.forward(request, caller).await?;
        let fetched = self.fetch(key, request, caller).await;
        let kept = fetched
            .as_ref()
            .ok()
            .and_then(|fetched| self.keep(key, fetched));
        if let Some(mut flight) = flight {
            *flight = kept.map_or(LastFetch::Failed, LastFetch::Succeeded);
        }
        Ok((Outcome::Forwarded(Bypass::Discovery), fetched?.into()))
    }

    async fn fetch(
        &self,
        key: &Key,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Document, Error> {
        let is_openapi = key.url.starts_with("/openapi/");
        let (memory, readers) = (&self.memory, is_openapi.then_some(&self.openapi_fetches));
        Document::fetch(&self.upstream, memory, readers, request, caller, key.gzip).await
    }

    /// Returns the document as others may have it, if they may.
    fn keep(&self, key: &Key, fetched: &Document) -> Option<Arc<Document>> {
        if fetched.status == StatusCode::NOT_FOUND {
            self.documents.cache().invalidate(key);
        }
        // An `Age` header means that upstream is another informerd, and that its copy is stale.
        if fetched.status != StatusCode::OK || fetched.headers.contains_key(header::AGE) {
            return None;
        }
        let document = Arc::new(fetched.clone().without_traces());
        self.documents.cache().insert(key.clone(), document.clone());
        Some(document)
    }
}

/// Another instance says `no-cache` only to rule out a stale copy.
fn must_fetch(request: &RequestInfo) -> bool {
    request.says_no_cache() && request.purpose.is_none()
}

impl Key {
    fn new(request: &RequestInfo, gzip: Gzip) -> Self {
        let mut query = request.query.clone();
        query.remove("timeout");
        Self {
            url: query.url(request.head.uri.path()),
            accept: request.header(header::ACCEPT).to_vec(),
            pretty: request.wants_pretty(),
            gzip: gzip.applies_to(request),
        }
    }
}

impl Document {
    fn of(document: ApiDocument) -> Option<Self> {
        Some(Self {
            requested: Instant::now(),
            status: StatusCode::OK,
            headers: HeaderMap::from_iter([(
                header::CONTENT_TYPE,
                document.content_type.try_into().ok()?,
            )]),
            body: document.body.into(),
        })
    }

    async fn fetch(
        upstream: &Upstream,
        memory: &Memory,
        readers: Option<&Semaphore>,
        request: &RequestInfo,
        caller: Option<&Caller>,
        gzip: bool,
    ) -> Result<Self, Error> {
        let requested = Instant::now();
        let mut outgoing = Outgoing::new(request, caller);
        // Others will get this answer, so upstream sees no header that the key doesn't cover.
        outgoing.headers.clear();
        for name in [header::ACCEPT, header::USER_AGENT, header::CACHE_CONTROL] {
            outgoing
                .headers
                .extend(request.head.headers.get(&name).map(|it| (name, it.clone())));
        }
        for hop in request.head.headers.get_all(header::VIA) {
            outgoing.headers.append(header::VIA, hop.clone());
        }
        if gzip {
            outgoing
                .headers
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let (head, body) = outgoing.send(upstream).await?.into_parts();
        // An upstream that never answers must not keep other documents from being read.
        let _reading = OptionFuture::from(readers.map(Semaphore::acquire)).await;
        let mut body = collect(body).await?;
        body.shrink_to_fit();
        Ok(Self {
            requested,
            status: head.status,
            headers: head.headers,
            body: counted(body, memory),
        })
    }

    /// Drops the headers that are about one request.
    fn without_traces(mut self) -> Self {
        for name in ["audit-id", "cache-status", "date"] {
            self.headers.remove(name);
        }
        self
    }

    fn respond(&self, request: &RequestInfo) -> Response {
        let mut response = Response::new(self.body.clone().into());
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers.clone();
        let etag = self.headers.get(header::ETAG);
        if self.status == StatusCode::OK
            && etag.is_some_and(|it| it == request.header(header::IF_NONE_MATCH))
        {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            *response.body_mut() = Default::default();
            for name in [
                header::CONTENT_TYPE,
                header::CONTENT_LENGTH,
                header::CONTENT_ENCODING,
            ] {
                response.headers_mut().remove(name);
            }
        }
        response
    }
}
