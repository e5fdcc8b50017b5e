use crate::{
    auth::{Caller, Identity},
    request::{ALL_STAGES, DRY_RUN, RequestInfo, dry_run_of, elements, subprotocols},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header,
    uri::PathAndQuery,
};
use hyper::body::Incoming;
use informerd_upstream::{Body, Error, LongRunning, Purpose, RequestIdentity, Upstream};
use std::{collections::HashSet, sync::Arc};

/// A client's request as upstream gets it. Only `identity` says who is calling.
pub(crate) struct Outgoing {
    /// `None` to send the request as informerd.
    identity: Option<Arc<Identity>>,
    method: Method,
    pub(super) target: PathAndQuery,
    pub(crate) headers: HeaderMap,
    pub(super) body: Bytes,
    is_long_running: bool,
}

impl Outgoing {
    pub(crate) fn new(request: &RequestInfo, caller: Option<&Caller>) -> Self {
        let original = &request.head.headers;
        let mut headers = end_to_end(original, |name| {
            let name = name.as_str();
            matches!(
                name,
                "authorization" | "content-length" | "expect" | "host" | "sec-websocket-protocol"
            ) || name.starts_with("x-remote-")
                || name.starts_with("impersonate-")
        });
        if request.upgrades() {
            headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
            headers.extend(
                original
                    .get(header::UPGRADE)
                    .map(|it| (header::UPGRADE, it.clone())),
            );
            let protocols = subprotocols(original).collect::<Vec<_>>().join(", ");
            let protocols = HeaderValue::try_from(protocols)
                .ok()
                .filter(|it| !it.is_empty());
            headers.extend(protocols.map(|it| (header::SEC_WEBSOCKET_PROTOCOL, it)));
        }
        Self {
            identity: caller.map(|caller| caller.identity.clone()),
            method: request.head.method.clone(),
            target: request
                .head
                .uri
                .path_and_query()
                .cloned()
                .unwrap_or(PathAndQuery::from_static("/")),
            headers,
            body: Bytes::new(),
            is_long_running: is_long_running(request),
        }
    }

    /// Makes the read a strict one, if upstream is another instance.
    pub(super) fn say_no_cache(&mut self) {
        let no_cache = HeaderValue::from_static("no-cache");
        self.headers.append(header::CACHE_CONTROL, no_cache);
        let purpose = HeaderValue::from_static(Purpose::Forward.name());
        self.headers.insert(Purpose::HEADER, purpose);
    }

    /// Asks for a body that informerd can read: neither compressed nor over a WebSocket.
    pub(super) fn ask_for_plain_body(&mut self) {
        for name in [header::ACCEPT_ENCODING, header::CONNECTION, header::UPGRADE] {
            self.headers.remove(name);
        }
    }

    /// Some gateways drop the body of a DELETE, which would make a dry run a real one.
    pub(super) fn repeat_dry_run(&mut self, request: &RequestInfo) {
        if request.query.get(DRY_RUN).is_none() && dry_run_of(request, &self.body).is_some() {
            let mut query = request.query.clone();
            query.set(DRY_RUN, ALL_STAGES);
            if let Ok(target) = query.url(self.target.path()).try_into() {
                self.target = target;
            }
        }
    }

    pub(crate) async fn send(&self, upstream: &Upstream) -> Result<Response<Incoming>, Error> {
        let sender = self
            .identity
            .as_deref()
            .map_or(RequestIdentity::Informerd, Identity::sender);
        let mut response = upstream.forward(self.request(), sender).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            *response.headers_mut() = end_to_end(response.headers(), |_| false);
        }
        Ok(response)
    }

    fn request(&self) -> Request<Body> {
        let mut request = Request::new(Body::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = Uri::from(self.target.clone());
        *request.headers_mut() = self.headers.clone();
        if self.is_long_running {
            request.extensions_mut().insert(LongRunning);
        }
        request
    }
}

/// Whether the apiserver would wait any time for a kubelet, a Service or a profile.
fn is_long_running(request: &RequestInfo) -> bool {
    match &request.path {
        Some(path) => matches!(
            path.subresource.as_deref(),
            Some("attach" | "exec" | "log" | "portforward" | "proxy")
        ),
        None => request.head.uri.path().starts_with("/debug/pprof/"),
    }
}

/// The headers that aren't about one connection, less the `unwanted`.
fn end_to_end(headers: &HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    const HOP_BY_HOP: [&str; 9] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let hop_by_hop: HashSet<_> = elements(headers, header::CONNECTION)
        .chain(HOP_BY_HOP)
        .map(str::to_ascii_lowercase)
        .collect();
    let kept = headers
        .iter()
        .filter(|(name, _)| !unwanted(name) && !hop_by_hop.contains(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
