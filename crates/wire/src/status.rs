use crate::{
    Document, Encoding, GroupVersionResource, ResourceVersion, json,
    list::ListMeta,
    protobuf::{self, write_bytes, write_integer, write_message},
};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A `Status`: the body of an error, and of some successful writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub message: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Details>>,
    pub code: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u32>,
}

impl Status {
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            reason: reason.to_owned(),
            details: None,
            code,
        }
    }

    /// The 404 of `NewNotFound` in apimachinery's `pkg/api/errors/errors.go`. Returns `None` for a
    /// name that Go would escape.
    pub fn not_found(resource: &GroupVersionResource, name: &str) -> Option<Self> {
        let plain = |c: char| matches!(c, ' '..='~') && !r#""\<>&"#.contains(c);
        let message = format!(r#"{} "{name}" not found"#, resource.qualified());
        let status = Self::new(404, "NotFound", message).about(resource, name);
        name.chars().all(plain).then_some(status)
    }

    /// The apiserver's 403 for one object.
    pub fn forbidden(group: &str, plural: &str, name: &str, cause: &str) -> Self {
        let resource = GroupVersionResource::new(group, "", plural);
        let message = format!("{} {name:?} is forbidden: {cause}", resource.qualified());
        Self::new(403, "Forbidden", message).about(&resource, name)
    }

    fn about(mut self, resource: &GroupVersionResource, name: &str) -> Self {
        self.details = Some(Box::new(Details {
            name: name.to_owned(),
            group: resource.group.clone(),
            kind: resource.plural.clone(),
            ..Details::default()
        }));
        self
    }

    /// The end of a watch that can't go on from `asked`.
    pub fn expired(asked: ResourceVersion, oldest: ResourceVersion) -> Self {
        let message = format!("too old resource version: {asked} ({oldest})");
        Self::new(410, "Expired", message)
    }

    pub fn retry_after(mut self, seconds: u32) -> Self {
        self.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        self
    }

    pub fn retry_after_seconds(&self) -> Option<u32> {
        self.details.as_ref()?.retry_after_seconds
    }

    /// Returns `None` if the document is of another kind.
    pub fn read(document: &Document<'_>) -> Option<Self> {
        match document {
            _ if document.kind() != "Status" => None,
            Document::Json(node) if node.text("apiVersion")? != "v1" => None,
            Document::Json(node) => serde_json::from_str(node.raw()).ok(),
            Document::Protobuf { message, .. } => {
                let text = |it: protobuf::Message<'_>, n| it.string(n).unwrap_or("").to_owned();
                let details = message.get(5).map(|details| Details {
                    name: text(details, 1),
                    group: text(details, 2),
                    kind: text(details, 3),
                    uid: text(details, 6),
                    retry_after_seconds: details
                        .integer(5)
                        .and_then(|seconds| seconds.try_into().ok())
                        .filter(|&seconds| seconds > 0),
                });
                Some(Self {
                    message: text(*message, 3),
                    reason: text(*message, 4),
                    details: details.map(Box::new),
                    code: message.integer(6)?.try_into().ok()?,
                })
            }
        }
    }

    /// Writes this as a failure.
    pub fn encode(&self, encoding: Encoding, out: &mut Vec<u8>) {
        match encoding {
            Encoding::Json => {
                let head =
                    r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","#;
                json::put(out, &[head]);
                out.extend_from_slice(&json::to_vec(self)[1..]);
            }
            Encoding::Protobuf => {
                protobuf::write_envelope(out, "v1", "Status", &self.to_protobuf())
            }
        }
    }

    fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        ListMeta::default().write_protobuf(&mut out);
        write_bytes(&mut out, 2, "Failure");
        write_bytes(&mut out, 3, &self.message);
        write_bytes(&mut out, 4, &self.reason);
        if let Some(details) = &self.details {
            write_message(&mut out, 5, |out| {
                write_bytes(out, 1, &details.name);
                write_bytes(out, 2, &details.group);
                write_bytes(out, 3, &details.kind);
                write_integer(out, 5, details.retry_after_seconds.unwrap_or(0).into());
                write_bytes(out, 6, &details.uid);
            });
        }
        write_integer(&mut out, 6, self.code.into());
        out
    }
}

/// Quoted, so that upstream's text can't pass for a line of the log.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.replace(char::is_control, " ");
        write!(f, "{} ({message})", self.code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_round_trip() {
        let deployments = GroupVersionResource::new("apps", "v1", "deployments");
        let status = Status::not_found(&deployments, "x").unwrap();
        assert_eq!(status.message, r#"deployments.apps "x" not found"#);
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            let mut bytes = Vec::new();
            status.encode(encoding, &mut bytes);
            let document = Document::parse(encoding, &bytes).unwrap();
            assert_eq!(Status::read(&document).as_ref(), Some(&status));
        }
    }
}
