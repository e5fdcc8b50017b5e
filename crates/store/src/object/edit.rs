//! Copies of an object with other metadata. They count against no limit.

use super::{Object, ObjectId, Payload};
use crate::memory::Reservation;
use informerd_wire::{Encoding, ResourceVersion, annotations, json::Node, protobuf::Message};
use std::{ops::Range, sync::OnceLock};

impl Object {
    /// The same state under another version, as in a DELETED event or a bookmark.
    pub fn with_resource_version(&self, version: ResourceVersion) -> Self {
        let edited = self.with_metadata(|metadata| match self.encoding {
            Encoding::Json => Node::from_bytes(metadata)
                .map(|it| it.with("resourceVersion", Some(&format!("\"{version}\""))))
                .unwrap_or_default(),
            Encoding::Protobuf => Message(metadata).with(6, Some(version.to_string().as_bytes())),
        });
        Self { version, ..edited }
    }

    pub fn without_annotations(&self, keys: &[&str]) -> Self {
        self.with_metadata(|metadata| annotations::without(self.encoding, metadata, keys).into())
    }

    pub fn without_managed_fields(&self) -> Self {
        self.with_metadata(|metadata| match self.encoding {
            Encoding::Json => Node::from_bytes(metadata)
                .map(|it| it.with("managedFields", None))
                .unwrap_or_default(),
            Encoding::Protobuf => Message(metadata).with(17, None),
        })
    }

    fn with_metadata(&self, edit: impl FnOnce(&[u8]) -> Vec<u8>) -> Self {
        let Range { start, end } = self.metadata;
        let (payload, metadata) = self.payload.read(|bytes| {
            let new = edit(&bytes[start..end]);
            match self.encoding {
                Encoding::Json => (
                    [&bytes[..start], &new, &bytes[end..]].concat(),
                    start..start + new.len(),
                ),
                Encoding::Protobuf => {
                    let message = Message(bytes).with(1, Some(&new));
                    let metadata = Message(&message).span_of(1);
                    (message, metadata)
                }
            }
        });
        Self {
            id: ObjectId::next(),
            key: self.key.clone(),
            summary: self.summary.clone(),
            payload: Payload::new(&payload),
            metadata,
            transcoded: OnceLock::new(),
            original: None,
            reservation: Reservation::default(),
            ..*self
        }
    }
}
