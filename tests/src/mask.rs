//! The only bytes in which two right answers may differ: the versions of lists, tokens and
//! bookmarks, which tell when a server last heard from etcd, and the ages in Tables, which tell
//! when it answered. An object's version is never masked.

use crate::{Event, protobuf};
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    #[serde(borrow)]
    column_definitions: &'a RawValue,
    #[serde(borrow)]
    rows: Vec<Row<'a>>,
}

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct TableEvent<'a> {
    #[serde(borrow)]
    object: Table<'a>,
}

/// The version of the list in `body`, if it holds one.
pub fn list_version(body: &[u8]) -> Option<&str> {
    if protobuf::is_enveloped(body) {
        let is_list = protobuf::text(body, protobuf::KIND)?.ends_with("List");
        return protobuf::text(body, protobuf::LIST_VERSION).filter(|_| is_list);
    }
    let metadata = list_metadata(str::from_utf8(body).ok()?)?;
    let metadata: Metadata = serde_json::from_str(metadata).ok()?;
    Some(metadata.resource_version)
}

/// `body` with the versions of its list and token masked. Anything but a list is unchanged.
pub fn list(body: &[u8]) -> Vec<u8> {
    list_of_release(body, 34)
}

/// Like [`list`]. Before Kubernetes 1.34 the key in a token has no leading slash, and both servers
/// take either form.
pub(crate) fn list_of_release(body: &[u8], minor: u32) -> Vec<u8> {
    let masked = if protobuf::is_enveloped(body) {
        protobuf_list(body, minor)
    } else {
        str::from_utf8(body)
            .ok()
            .and_then(|text| json_list(text, minor))
    };
    masked.unwrap_or_else(|| body.to_vec())
}

/// `body` with each age in seconds or minutes masked, if it holds a Table or a Table event.
pub fn ages(body: &[u8]) -> Vec<u8> {
    let Some((text, table)) = table(body) else {
        return body.to_vec();
    };
    let cells = table.rows.iter().flat_map(|row| &row.cells);
    let edits = cells.map(|cell| (cell.get(), mask_ages(cell.get())));
    splice(text, edits)
}

/// The event's line, with its ages masked, and its version if it is a bookmark.
pub fn event(event: &Event) -> Vec<u8> {
    let version = event.object["metadata"]["resourceVersion"].as_str();
    let Some(version) = version.filter(|_| event.is_bookmark()) else {
        return ages(&event.line);
    };
    let path = [protobuf::EVENT_OBJECT, protobuf::VERSION].concat();
    protobuf::replace(&event.line, &path, b"*")
        .unwrap_or_else(|| mask_version(&String::from_utf8_lossy(&event.line), version).into())
}

/// A Table event's line as it is when the columns have been sent before.
pub(crate) fn without_columns(line: &[u8]) -> Vec<u8> {
    match table(line) {
        Some((text, table)) => splice(text, [(table.column_definitions.get(), "null".into())]),
        None => line.to_vec(),
    }
}

fn list_metadata(text: &str) -> Option<&str> {
    let Envelope { kind, metadata } = serde_json::from_str(text).ok()?;
    (kind.ends_with("List") || kind == "Table").then(|| metadata.get())
}

fn json_list(text: &str, minor: u32) -> Option<Vec<u8>> {
    let metadata = list_metadata(text)?;
    let fields: Metadata = serde_json::from_str(metadata).ok()?;
    let (version, token) = (fields.resource_version, fields.r#continue);
    let mut masked = mask_version(metadata, version);
    if !token.is_empty() {
        masked = masked.replace(token, &mask_token(token, version, minor)?);
    }
    Some(splice(text, [(metadata, masked)]))
}

fn protobuf_list(body: &[u8], minor: u32) -> Option<Vec<u8>> {
    let token = protobuf::text(body, protobuf::LIST_TOKEN)?;
    let token = mask_token(token, list_version(body)?, minor)?;
    let body = protobuf::replace(body, protobuf::LIST_TOKEN, token.as_bytes())?;
    protobuf::replace(&body, protobuf::LIST_VERSION, b"*")
}

/// A token with another version than its list's stays unmasked, and so shows up.
fn mask_token(token: &str, version: &str, minor: u32) -> Option<String> {
    let mut token = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    if minor < 34 {
        token = token.replace(r#""start":"/"#, r#""start":""#);
    }
    Some(token.replace(&format!(r#""rv":{version},"#), r#""rv":*,"#))
}

fn table(body: &[u8]) -> Option<(&str, Table<'_>)> {
    let text = str::from_utf8(body).ok()?;
    let head = text.lines().take(2).collect::<String>();
    if !head.contains(r#""Table""#) {
        return None;
    }
    let in_event = || serde_json::from_str(text).map(|event: TableEvent| event.object);
    Some((
        text,
        serde_json::from_str(text).or_else(|_| in_event()).ok()?,
    ))
}

fn mask_ages(cell: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        let units = word.replace(|c: char| c.is_ascii_digit(), "");
        if word.starts_with(|c: char| c.is_ascii_digit()) && matches!(&*units, "s" | "ms" | "m") {
            piece.replacen(word, "*", 1)
        } else {
            piece.to_owned()
        }
    };
    cell.split_inclusive(is_separator).map(mask).collect()
}

/// Replaces slices of `text`, which must come in order.
fn splice<'a>(text: &'a str, edits: impl IntoIterator<Item = (&'a str, String)>) -> Vec<u8> {
    let mut out = String::new();
    let mut done = 0;
    for (old, new) in edits {
        let start = old.as_ptr().addr() - text.as_ptr().addr();
        out.extend([&text[done..start], &new]);
        done = start + old.len();
    }
    (out + &text[done..]).into()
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
    fn masks_only_young_ages_and_only_in_cells() {
        let table = |cells: &str| {
            let row = format!(r#"{{"cells":{cells},"object":{{"period":"5s"}}}}"#);
            format!(r#"{{"kind":"Table","columnDefinitions":null,"rows":[{row}]}}"#).into_bytes()
        };
        assert_eq!(
            ages(&table(r#"["s","7s","2 (3m5s ago)","5d3h",12]"#)),
            table(r#"["s","*","2 (* ago)","5d3h",12]"#)
        );
    }

    #[test]
    fn masks_only_the_version_of_a_protobuf_list() {
        let pods = |version: &str, item: &str| {
            let blank = b"k8s\0\x0a\x09\x12\x07PodList\x12\x08\x0a\x04\x12\0\x1a\0\x12\0";
            let pods = protobuf::replace(blank, protobuf::LIST_VERSION, version.as_bytes());
            list(&protobuf::replace(&pods.unwrap(), &[2, 2], item.as_bytes()).unwrap())
        };
        assert_eq!(pods("7", "a"), pods("1000", "a"));
        assert_ne!(pods("7", "a"), pods("7", "b"));
    }

    #[test]
    fn leaves_an_object_alone() {
        let pod = br#"{"kind":"Pod","metadata":{"resourceVersion":"7"}}"#;
        assert_eq!(list(pod), pod);
    }
}
