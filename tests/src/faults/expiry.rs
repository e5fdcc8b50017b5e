//! The apiserver's answer to a watch from a version that it has forgotten. A real one gives it only
//! after minutes, or after thousands of changes.

use crate::server::{Body, body};
use anyhow::Result;
use http::{Response, header};
use serde_json::json;

const MESSAGE: &str = "too old resource version";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

pub(super) fn watch(accept: &str) -> Result<Response<Body>> {
    let (content_type, event) = match accept.starts_with(PROTOBUF) {
        true => (format!("{PROTOBUF};stream=watch"), protobuf_event()),
        false => ("application/json".to_owned(), json_event()),
    };
    Ok(Response::builder()
        .header(header::CONTENT_TYPE, content_type)
        .body(body(event))?)
}

fn json_event() -> Vec<u8> {
    let status = json!({
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "message": MESSAGE,
        "reason": "Expired",
        "code": 410,
    });
    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}

fn protobuf_event() -> Vec<u8> {
    const CODE_410: &[u8] = b"\x30\x9a\x03";
    // Everything here is shorter than 128 bytes, so a length takes one.
    let field = |number: u8, value: &[u8]| [&[number << 3 | 2, value.len() as u8], value].concat();
    let status = [
        &field(3, MESSAGE.as_bytes()),
        &field(4, b"Expired"),
        CODE_410,
    ]
    .concat();
    let kind = [field(1, b"v1"), field(2, b"Status")].concat();
    let envelope = [&b"k8s\0"[..], &field(1, &kind), &field(2, &status)].concat();
    let event = [field(1, b"ERROR"), field(2, &field(1, &envelope))].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}
