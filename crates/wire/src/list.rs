//! The envelope around the items of a list.

use crate::{
    Document, Malformed, ResourceVersion, TypeOrigin,
    json::{Node, put, write_each},
    protobuf::{self, write_bytes, write_integer, write_message},
    shard::Shard,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListMeta {
    pub version: Option<ResourceVersion>,
    /// The encoded `continue` token, or nothing on the last page.
    pub token: String,
    pub remaining: Option<usize>,
    /// The shard that the items were selected by. It is written, and never read.
    pub shard: Option<Shard>,
}

/// The bytes before and after a list's items.
#[derive(Debug, Default)]
pub struct ListEnvelope {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
}

impl ListMeta {
    /// The metadata mostly comes before the items, which are then not read.
    pub fn read(list: &Document<'_>) -> Self {
        let (version, token, remaining) = match list {
            Document::Json(list) => {
                let metadata = Node::find(list.raw(), "metadata").unwrap_or(Node::new(""));
                let remaining = metadata.integer("remainingItemCount");
                (
                    metadata.text("resourceVersion"),
                    metadata.text("continue"),
                    remaining,
                )
            }
            Document::Protobuf { message, .. } => {
                let text = |number| message.get(1)?.string(number).map(Into::into);
                let remaining = message.get(1).and_then(|metadata| metadata.integer(4));
                (text(2), text(3), remaining)
            }
        };
        Self {
            version: version.and_then(|version| ResourceVersion::parse(&version)),
            token: token.unwrap_or_default().into_owned(),
            remaining: remaining.and_then(|count| count.try_into().ok()),
            shard: None,
        }
    }

    pub fn required_version(&self) -> Result<ResourceVersion, Malformed> {
        self.version
            .ok_or(Malformed("a list without a numeric resourceVersion"))
    }

    pub(crate) fn write_json(&self, origin: TypeOrigin, out: &mut Vec<u8>) {
        let version = self
            .version
            .map(|it| format!(r#""resourceVersion":"{it}""#));
        let remaining = self
            .remaining
            .map(|it| format!(r#""remainingItemCount":{it}"#));
        let token = (origin == TypeOrigin::Custom || !self.token.is_empty())
            .then(|| format!(r#""continue":"{}""#, self.token));
        let shard = self
            .shard
            .as_ref()
            .map(|it| format!(r#""shardInfo":{{"selector":"{it}"}}"#));
        let members = match origin {
            TypeOrigin::BuiltIn => [version, token, remaining, shard],
            TypeOrigin::Custom => [token, remaining, version, shard],
        };
        put(out, &[r#""metadata":{"#]);
        write_each(out, members.iter().flatten(), |out, it| put(out, &[it]));
        out.push(b'}');
    }

    pub(crate) fn write_protobuf(&self, out: &mut Vec<u8>) {
        write_message(out, 1, |out| {
            write_bytes(out, 1, "");
            write_bytes(
                out,
                2,
                self.version.map(|it| it.to_string()).unwrap_or_default(),
            );
            write_bytes(out, 3, &self.token);
            if let Some(remaining) = self.remaining {
                write_integer(out, 4, remaining as i64);
            }
            if let Some(shard) = &self.shard {
                write_message(out, 5, |out| write_bytes(out, 1, shard.to_string()));
            }
        });
    }
}

impl ListEnvelope {
    /// The envelope of a JSON list. The caller writes the array of items, with its brackets.
    pub fn json(origin: TypeOrigin, api_version: &str, kind: &str, meta: &ListMeta) -> Self {
        let Self { mut head, mut tail } = Self::default();
        match origin {
            TypeOrigin::BuiltIn => {
                write_type_header(&mut head, api_version, kind);
                meta.write_json(origin, &mut head);
                put(&mut head, &[r#","items":"#]);
            }
            TypeOrigin::Custom => {
                put(
                    &mut head,
                    &[r#"{"apiVersion":""#, api_version, r#"","items":"#],
                );
                put(&mut tail, &[r#","kind":""#, kind, r#"","#]);
                meta.write_json(origin, &mut tail);
            }
        }
        put(&mut tail, &["}\n"]);
        Self { head, tail }
    }

    /// A whole empty list of a built-in kind that leaves `items` out.
    pub fn without_items(api_version: &str, kind: &str, meta: &ListMeta) -> Self {
        let mut head = Vec::new();
        write_type_header(&mut head, api_version, kind);
        meta.write_json(TypeOrigin::BuiltIn, &mut head);
        let tail = b"}\n".to_vec();
        Self { head, tail }
    }

    /// The envelope of a protobuf list whose items, each written as field 2, take `items_length`
    /// bytes.
    pub fn protobuf(api_version: &str, kind: &str, meta: &ListMeta, items_length: usize) -> Self {
        let (mut head, mut first_field) = (Vec::new(), Vec::new());
        meta.write_protobuf(&mut first_field);
        protobuf::begin_envelope(
            &mut head,
            api_version,
            kind,
            first_field.len() + items_length,
        );
        head.extend(first_field);
        let tail = protobuf::ENVELOPE_END.to_vec();
        Self { head, tail }
    }
}

/// Opens a built-in object. What follows is the rest of the object as it stands in a list.
pub fn write_type_header(out: &mut Vec<u8>, api_version: &str, kind: &str) {
    put(
        out,
        &[
            r#"{"kind":""#,
            kind,
            r#"","apiVersion":""#,
            api_version,
            r#"","#,
        ],
    );
}

/// How many items a list has from this page on, if the page says so.
pub fn count(page: Document<'_>) -> Option<usize> {
    let meta = ListMeta::read(&page);
    let remaining = meta.token.is_empty().then_some(0).or(meta.remaining)?;
    items(page).ok()?.len().checked_add(remaining)
}

/// The items of a list.
pub fn items(list: Document<'_>) -> Result<Vec<Document<'_>>, Malformed> {
    Ok(match list {
        // Text that isn't JSON must not pass for an empty list.
        Document::Json(list) if list.members().is_empty() => {
            return Err(Malformed("a list that can't be read"));
        }
        Document::Json(list) => {
            let items = list
                .into_member("items")
                .into_iter()
                .flat_map(Node::into_items);
            items.map(Document::Json).collect()
        }
        Document::Protobuf { message, .. } => {
            let items = message.each(2);
            items
                .map(|message| Document::Protobuf { kind: "", message })
                .collect()
        }
    })
}
