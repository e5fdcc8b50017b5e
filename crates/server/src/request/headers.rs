//! The parts of headers.

use http::{HeaderMap, HeaderName, header};

/// A WebSocket subprotocol with this prefix carries a token, since browsers can't set headers.
pub(crate) const BEARER_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The elements of a header that is a comma-separated list.
pub(crate) fn elements(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

/// The WebSocket subprotocols that a client offers, without the one that is a token.
pub(crate) fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    elements(headers, header::SEC_WEBSOCKET_PROTOCOL)
        .filter(|protocol| !protocol.starts_with(BEARER_PROTOCOL))
}

/// The name that a `User-Agent` begins with. The controller manager has an agent for each of its
/// controllers, and all begin alike.
pub(crate) fn product(agent: &[u8]) -> &[u8] {
    let mut words = agent.split(|byte| matches!(byte, b'/' | b' '));
    words.next().unwrap_or_default()
}

/// A plugin has the name of its own file, such as `kubectl-tree`.
pub(crate) fn is_kubectl(agent: &[u8]) -> bool {
    matches!(product(agent), b"kubectl" | b"kubectl.exe")
}
