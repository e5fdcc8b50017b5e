//! The prefix `/informerd/at/TIME`, under which the API is as it was at that time.

use super::ApiError;
use http::Uri;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use std::time::SystemTime;

pub const AT_PATH: &str = "/informerd/at/";

/// Takes the prefix off `uri`, if it has one, and returns its time.
pub(super) fn take(uri: &mut Uri) -> Result<Option<SystemTime>, ApiError> {
    let Some(path) = uri.path().strip_prefix(AT_PATH) else {
        return Ok(None);
    };
    let (text, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let time: Timestamp = percent_decode_str(text)
        .decode_utf8_lossy()
        .parse()
        .map_err(|_| {
            ApiError::bad_request(format_args!(
                "\"{text:.100}\" is no time like 2026-03-01T12:00:00Z"
            ))
        })?;
    *uri = with_path(uri, rest);
    Ok(Some(time.into()))
}

/// `path` must be a part of the URI's own path.
pub(crate) fn with_path(uri: &Uri, path: &str) -> Uri {
    let mut target = if path.is_empty() { "/" } else { path }.to_owned();
    target.extend(uri.query().into_iter().flat_map(|query| ["?", query]));
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(target.try_into().expect("it was valid with the prefix"));
    Uri::from_parts(parts).expect("only the path is new")
}
