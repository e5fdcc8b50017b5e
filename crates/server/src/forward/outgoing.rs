use crate::{
    Proxy,
    call::{Call, elements},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header,
    uri::PathAndQuery,
};
use hyper::body::Incoming;
use informerd_cache::upstream::{Body, Error};
use std::collections::HashSet;

/// What a WebSocket subprotocol begins with that carries a token, since browsers can't set headers.
const BEARER_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// A client's request as upstream gets it: without anything that says who is calling.
pub(crate) struct Outgoing {
    method: Method,
    pub(super) target: PathAndQuery,
    pub(crate) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Outgoing {
    pub(crate) fn new(call: &Call<'_>) -> Self {
        let original = &call.head.headers;
        let mut headers = end_to_end(original, |name| {
            let name = name.as_str();
            matches!(
                name,
                "authorization" | "content-length" | "expect" | "host" | "sec-websocket-protocol"
            ) || name.starts_with("x-remote-")
                || name.starts_with("impersonate-")
        });
        if call.upgrades() {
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
            method: call.head.method.clone(),
            target: call
                .head
                .uri
                .path_and_query()
                .cloned()
                .unwrap_or(PathAndQuery::from_static("/")),
            headers,
            body: Bytes::new(),
        }
    }

    pub(crate) async fn send(&self, proxy: &Proxy) -> Result<Response<Incoming>, Error> {
        let mut response = proxy.upstream.forward(self.request()).await?;
        // That made upstream reload the credentials, which may have been rotated.
        if response.status() == StatusCode::UNAUTHORIZED {
            response = proxy.upstream.forward(self.request()).await?;
        }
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
        request
    }
}

/// The WebSocket subprotocols that a client offers, without the one that is a token.
pub(crate) fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    elements(headers, header::SEC_WEBSOCKET_PROTOCOL).filter(|it| !it.starts_with(BEARER_PROTOCOL))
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
