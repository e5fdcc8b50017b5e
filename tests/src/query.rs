//! Query strings.

/// That of a streaming list.
pub const STREAM: &str =
    "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

/// Appends an encoded parameter to `path`.
pub fn with(path: &str, name: &str, value: &str) -> String {
    let separator = if path.contains('?') { '&' } else { '?' };
    let value: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    format!("{path}{separator}{name}={value}")
}

pub fn labels(path: &str, selector: &str) -> String {
    with(path, "labelSelector", selector)
}

pub fn fields(path: &str, selector: &str) -> String {
    with(path, "fieldSelector", selector)
}

/// The first value of a parameter, unless that is empty.
pub(crate) fn value(path: &str, name: &str) -> Option<String> {
    let (_, query) = path.split_once('?')?;
    let (_, value) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name)?;
    (!value.is_empty()).then(|| value.into_owned())
}

/// Drops the named parameters, leaving the others as they were written.
pub(crate) fn without(path: &str, names: &[&str]) -> String {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let named = |pair: &str| names.contains(&pair.split('=').next().unwrap_or(pair));
    let kept: Vec<_> = query.split('&').filter(|pair| !named(pair)).collect();
    format!("{path}?{}", kept.join("&"))
}
