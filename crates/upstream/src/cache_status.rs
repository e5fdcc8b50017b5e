//! `Cache-Status` (RFC 9211), to which each instance on a response's way adds an entry.

use http::{HeaderMap, HeaderName};

pub const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");
pub const HIT: &str = "informerd; hit";

/// Whether an instance that is upstream of this one has answered from its cache.
pub fn is_hit(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(CACHE_STATUS).into_iter();
    let mut entries = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    entries.any(|entry| entry.trim_ascii() == HIT.as_bytes())
}
