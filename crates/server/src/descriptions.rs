//! Discovery, `/version` and OpenAPI, held for as long as the API is known not to have changed.

use crate::{
    Proxy, Response,
    call::Call,
    forward,
    outcome::{Bypass, Outcome, mark_stale},
    proxy::Handled,
    refusal::Refusal,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use informerd_cacher::Registry;
use informerd_upstream as upstream;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

const CAPACITY: u64 = 64 << 20;

/// An aggregated API server can change what it serves without any event to show for it.
const LIFETIME: Duration = Duration::from_secs(60);

/// How long upstream gets to answer when there is a stale copy to fall back on.
const STALE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Descriptions(moka::sync::Cache<Key, Arc<Description>>);

/// All that the apiserver's answer depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    url: String,
    accept: Vec<u8>,
    pretty: bool,
    gzip: bool,
}

struct Description {
    requested: Instant,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Descriptions {
    pub(crate) fn new() -> Self {
        let weigh = |key: &Key, it: &Arc<Description>| {
            let size = 1024 + key.url.len() + key.accept.len() + it.body.len();
            size.try_into().unwrap_or(u32::MAX)
        };
        Self(
            moka::sync::Cache::builder()
                .max_capacity(CAPACITY)
                .weigher(weigh)
                .build(),
        )
    }

    pub(crate) async fn answer(&self, proxy: &Proxy, call: &Call<'_>) -> Handled {
        let registry = &proxy.registry;
        let key = Key::new(proxy, call);
        let held = self.0.get(&key).filter(|_| !call.says_no_cache());
        if let Some(held) = held.as_ref().filter(|it| it.is_current(registry)) {
            return (Outcome::Hit, Ok(held.respond(call)));
        }
        let fallback = held.filter(|it| it.age(registry) < registry.limits().serve_stale);
        let fetch = Description::fetch(proxy, call, key.gzip);
        let fetched = match fallback {
            Some(_) if !registry.watches_api() => {
                let fetched = timeout(STALE_TIMEOUT, fetch).await;
                fetched.unwrap_or(Err(upstream::Error::Timeout.into()))
            }
            _ => fetch.await,
        };
        let outage = match &fetched {
            Ok(fetched) => fetched.status.is_server_error() && !registry.watches_api(),
            Err(refusal) => matches!(refusal, Refusal::Upstream(error) if error.is_outage()),
        };
        if let Some(stale) = fallback.filter(|_| outage) {
            let mut response = stale.respond(call);
            mark_stale(&mut response, stale.age(registry));
            return (Outcome::Hit, Ok(response));
        }
        let response = match fetched {
            Ok(fetched) => {
                let response = fetched.respond(call);
                self.keep(key, fetched);
                Ok(response)
            }
            Err(refusal) => Err(refusal),
        };
        (Outcome::Forwarded(Bypass::Description), response)
    }

    fn keep(&self, key: Key, fetched: Description) {
        // An `Age` is a chained instance's word that its copy is stale.
        if fetched.status == StatusCode::OK && !fetched.headers.contains_key(header::AGE) {
            self.0.insert(key, Arc::new(fetched.without_traces()));
        } else if fetched.status == StatusCode::NOT_FOUND {
            self.0.invalidate(&key);
        }
    }
}

impl Key {
    fn new(proxy: &Proxy, call: &Call<'_>) -> Self {
        let mut query = call.query.clone();
        query.remove("timeout");
        Self {
            url: query.url(call.head.uri.path()),
            accept: call.header(header::ACCEPT).to_vec(),
            pretty: call.wants_pretty(),
            gzip: call.takes_gzip(proxy.settings.gzip),
        }
    }
}

impl Description {
    async fn fetch(proxy: &Proxy, call: &Call<'_>, gzip: bool) -> Result<Self, Refusal> {
        let requested = Instant::now();
        let mut request = forward::Outgoing::new(call);
        // Others will get this answer, so upstream sees no header that the key doesn't cover.
        request.headers.clear();
        for name in [header::ACCEPT, header::USER_AGENT, header::CACHE_CONTROL] {
            request
                .headers
                .extend(call.head.headers.get(&name).map(|it| (name, it.clone())));
        }
        for hop in call.head.headers.get_all(header::VIA) {
            request.headers.append(header::VIA, hop.clone());
        }
        if gzip {
            request
                .headers
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let (head, body) = request.send(&proxy.upstream).await?.into_parts();
        Ok(Self {
            requested,
            status: head.status,
            headers: head.headers,
            body: upstream::collect(body).await?.into(),
        })
    }

    /// Drops the headers that are about one request.
    fn without_traces(mut self) -> Self {
        for name in ["audit-id", "cache-status", "date"] {
            self.headers.remove(name);
        }
        self
    }

    fn is_current(&self, registry: &Registry) -> bool {
        registry.watches_api()
            && self.requested.elapsed() < LIFETIME
            && registry
                .api_unchanged()
                .is_some_and(|it| it.start <= self.requested)
    }

    /// How long ago it was last known to be right.
    fn age(&self, registry: &Registry) -> Duration {
        let unchanged = registry
            .api_unchanged()
            .filter(|it| it.start <= self.requested);
        unchanged
            .map_or(self.requested, |it| it.end.max(self.requested))
            .elapsed()
    }

    fn respond(&self, call: &Call<'_>) -> Response {
        let mut response = Response::new(self.body.clone().into());
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers.clone();
        let etag = self.headers.get(header::ETAG);
        if self.status == StatusCode::OK
            && etag.is_some_and(|it| it == call.header(header::IF_NONE_MATCH))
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
