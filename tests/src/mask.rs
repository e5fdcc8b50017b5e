//! The only bytes in which two right answers may differ: the versions of lists, tokens and
//! bookmarks, which tell when a server last heard from etcd. An object's version is never masked.

use crate::Event;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Envelope<'a> {
    kind: &'a str,
    #[serde(borrow)]
    metadata: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    resource_version: &'a str,
    #[serde(default)]
    r#continue: &'a str,
}

/// The version of the list in `body`, if it holds one in JSON.
pub fn list_version(body: &[u8]) -> Option<&str> {
    let metadata = list_metadata(str::from_utf8(body).ok()?)?;
    let metadata: Metadata = serde_json::from_str(metadata).ok()?;
    Some(metadata.resource_version)
}

/// `body` with the versions of its list and token masked. Anything but a JSON list is unchanged.
pub fn list(body: &[u8]) -> Vec<u8> {
    let masked = str::from_utf8(body)
        .ok()
        .and_then(|text| mask(text, list_metadata(text)?));
    masked.unwrap_or_else(|| body.to_vec())
}

/// The event's line, with the version masked if it is a bookmark.
pub fn event(event: &Event) -> Vec<u8> {
    let version = event.object["metadata"]["resourceVersion"].as_str();
    match (version, str::from_utf8(&event.line)) {
        (Some(version), Ok(line)) if event.is_bookmark() => mask_version(line, version).into(),
        _ => event.line.to_vec(),
    }
}

fn list_metadata(text: &str) -> Option<&str> {
    let Envelope { kind, metadata } = serde_json::from_str(text).ok()?;
    (kind.ends_with("List") || kind == "Table").then(|| metadata.get())
}

/// Rewrites `metadata`, which is a slice of `text`.
fn mask(text: &str, metadata: &str) -> Option<Vec<u8>> {
    let fields: Metadata = serde_json::from_str(metadata).ok()?;
    let version = fields.resource_version;
    let mut masked = mask_version(metadata, version);
    if !fields.r#continue.is_empty() {
        let token = BASE64_URL_SAFE_NO_PAD.decode(fields.r#continue).ok()?;
        // A token with another version than its list's stays unmasked, and so shows up.
        let token = String::from_utf8(token).ok()?;
        let token = token.replace(&format!(r#""rv":{version},"#), r#""rv":*,"#);
        masked = masked.replace(fields.r#continue, &token);
    }
    let start = metadata.as_ptr().addr() - text.as_ptr().addr();
    let (before, after) = (&text[..start], &text[start + metadata.len()..]);
    Some([before, &masked, after].concat().into())
}

fn mask_version(text: &str, version: &str) -> String {
    text.replace(&format!(r#""{version}""#), r#""*""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(list_version: u32, item_version: u32, start: &str) -> Vec<u8> {
        let token = format!(r#"{{"v":"meta.k8s.io/v1","rv":{list_version},"start":"{start}"}}"#);
        let token = BASE64_URL_SAFE_NO_PAD.encode(token);
        let metadata = format!(r#"{{"resourceVersion":"{list_version}","continue":"{token}"}}"#);
        let item = format!(r#"{{"metadata":{{"resourceVersion":"{item_version}"}}}}"#);
        list(format!(r#"{{"kind":"PodList","metadata":{metadata},"items":[{item}]}}"#).as_bytes())
    }

    #[test]
    fn masks_only_the_versions_of_the_list_and_its_token() {
        assert_eq!(page(7, 7, "a"), page(1000, 7, "a"));
        assert_ne!(page(7, 7, "a"), page(8, 8, "a"));
        assert_ne!(page(7, 7, "a"), page(7, 7, "b"));
    }

    #[test]
    fn leaves_an_object_alone() {
        let pod = br#"{"kind":"Pod","metadata":{"resourceVersion":"7"}}"#;
        assert_eq!(list(pod), pod);
    }
}
