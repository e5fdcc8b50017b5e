//! The answer to `countBy`.

use super::QueryPath;
use crate::{
    TypeOrigin,
    json::{self, put},
    list::{ListEnvelope, ListMeta},
    table,
    value::Value,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::cmp::Reverse;

/// How many objects have one value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// `None` for the objects that have no value.
    pub value: Option<String>,
    pub count: usize,
}

/// A [`Count`] in the order of an answer: the largest first, and equal ones by their values.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankedCount {
    count: Reverse<usize>,
    lacks_value: bool,
    meaning: Option<Value>,
    value: Option<String>,
}

impl From<RankedCount> for Count {
    fn from(ranked: RankedCount) -> Self {
        Self {
            value: ranked.value,
            count: ranked.count.0,
        }
    }
}

impl Count {
    /// `path` is the one that was counted by.
    pub fn ranked(self, path: &QueryPath) -> RankedCount {
        RankedCount {
            count: Reverse(self.count),
            lacks_value: self.value.is_none(),
            meaning: self.value.as_deref().and_then(|it| path.value(it)),
            value: self.value,
        }
    }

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
