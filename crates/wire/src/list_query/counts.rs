//! The answer to `countBy`.

use crate::{
    TypeOrigin,
    json::{self, put},
    list::{ListEnvelope, ListMeta},
    table,
};
use serde::Serialize;
use serde_json::json;

/// How many objects have one value.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Count {
    /// `None` for the objects that have no value.
    pub value: Option<String>,
    pub count: usize,
}

impl Count {
    /// About the length of its JSON.
    pub fn length(&self) -> usize {
        self.value.as_ref().map_or(0, String::len) + 40
    }
}

/// The JSON around and for each [`Count`].
#[derive(Clone, Debug)]
pub enum CountsForm {
    Plain,
    /// With this name for the column of the values.
    Table(String),
}

impl CountsForm {
    /// Goes around the counts, which have commas between them. Plain counts have `metadata` only
    /// if another page follows.
    pub fn envelope(&self, meta: &ListMeta) -> ListEnvelope {
        let mut envelope = match self {
            Self::Plain => {
                let mut head = vec![b'{'];
                if !meta.token.is_empty() {
                    meta.write_json(TypeOrigin::BuiltIn, &mut head);
                    head.push(b',');
                }
                put(&mut head, &[r#""counts":"#]);
                let tail = b"}\n".to_vec();
                ListEnvelope { head, tail }
            }
            Self::Table(name) => {
                let column = |name, kind, description| json!({"name": name, "type": kind, "format": "", "description": description, "priority": 0});
                let columns = json!([
                    column(name.as_str(), "string", "A value at the path of countBy."),
                    column("Count", "integer", "How many objects have the value."),
                ]);
                table::envelope(meta, &columns.to_string())
            }
        };
        envelope.head.push(b'[');
        envelope.tail.insert(0, b']');
        envelope
    }

    pub fn put(&self, count: &Count, out: &mut Vec<u8>) {
        out.extend(match self {
            Self::Plain => json::to_vec(count),
            Self::Table(_) => {
                let value = count.value.as_deref().unwrap_or("<none>");
                json::to_vec(&json!({"cells": [value, count.count], "object": null}))
            }
        });
    }
}
