//! Answers in any format, reduced to which versions of which objects they hold.

use crate::{Client, protobuf};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Table,
    Metadata,
    Protobuf,
}

/// One version of one object.
#[derive(Clone, Default, PartialEq)]
pub struct Item {
    /// `NAMESPACE/NAME`.
    pub key: String,
    pub uid: String,
    pub version: u64,
    /// A hash of the metadata without the version, where the format shows it as JSON.
    pub metadata: Option<u64>,
    /// A hash of everything but the metadata, where the format shows that as JSON.
    pub content: Option<u64>,
}

#[derive(Debug)]
pub struct Listing {
    pub version: u64,
    pub items: Vec<Item>,
    pub token: Option<String>,
}

impl Listing {
    /// Fails unless both have the same versions of the same objects. Their content may differ, since
    /// the apiserver applies today's defaults to a list of the past.
    pub(crate) fn has_the_objects_of(&self, truth: &Self) -> Result<()> {
        let is_same = |(a, b): (&Item, &Item)| a.key == b.key && a.version == b.version;
        let mut pairs = self.items.iter().zip(&truth.items);
        anyhow::ensure!(
            self.items.len() == truth.items.len() && pairs.all(is_same),
            "a wrong hit: expected {truth:?}, found {self:?}"
        );
        Ok(())
    }
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Json, Self::Table, Self::Metadata, Self::Protobuf];

    /// The formats in which the apiserver serves the collection at `path`.
    pub fn all_for(path: &str) -> &'static [Self] {
        let custom = path.ends_with("/widgets");
        &Self::ALL[..if custom { 3 } else { 4 }]
    }

    /// `client`, asking for this format and no other in gets and watches.
    pub fn for_objects(self, client: &Client) -> Client {
        let accept = match self {
            Self::Json => "application/json",
            Self::Table => "application/json;as=Table;g=meta.k8s.io;v=v1",
            Self::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        };
        client.with_header("accept", accept)
    }

    pub fn for_lists(self, client: &Client) -> Client {
        let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        match self {
            Self::Metadata => client.with_header("accept", metadata),
            _ => self.for_objects(client),
        }
    }

    pub fn object(self, body: &[u8]) -> Result<Item> {
        match self {
            Self::Protobuf => Item::from_protobuf(unwrap_envelope(body)?),
            _ => self.json_object(serde_json::from_slice(body)?),
        }
    }

    pub(super) fn json_object(self, mut object: Value) -> Result<Item> {
        match self {
            Self::Table => self.json_item(object["rows"][0].take()),
            _ => self.json_item(object),
        }
    }

    pub fn list(self, body: &[u8]) -> Result<Listing> {
        let token = |token: &str| (!token.is_empty()).then(|| token.to_owned());
        if self == Self::Protobuf {
            let items = protobuf::repeated(unwrap_envelope(body)?, 2).context("a garbled list")?;
            let version = protobuf::text(body, protobuf::LIST_VERSION).context("no version")?;
            let items = items.into_iter().map(Item::from_protobuf);
            return Ok(Listing {
                version: version.parse()?,
                items: items.collect::<Result<_>>()?,
                token: protobuf::text(body, protobuf::LIST_TOKEN).and_then(token),
            });
        }
        let mut list: Value = serde_json::from_slice(body)?;
        let items = match list[if self == Self::Table { "rows" } else { "items" }].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        let items = items.into_iter().map(|item| self.json_item(item));
        Ok(Listing {
            version: version(&list["metadata"])?,
            items: items.collect::<Result<_>>()?,
            token: list["metadata"]["continue"].as_str().and_then(token),
        })
    }

    fn json_item(self, mut item: Value) -> Result<Item> {
        if self == Self::Table {
            item = item["object"].take();
        }
        let mut item = Item::from_json(item)?;
        item.content = item.content.filter(|_| self == Self::Json);
        Ok(item)
    }
}

impl Item {
    pub fn from_json(mut object: Value) -> Result<Self> {
        let mut metadata = object["metadata"].take();
        let version = version(&metadata)?;
        metadata["resourceVersion"].take();
        // The items of built-in lists lack these.
        object["kind"].take();
        object["apiVersion"].take();
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Ok(Self {
            key: format!("{}/{}", text("namespace"), text("name")),
            uid: text("uid").to_owned(),
            version,
            metadata: Some(hasher.hash_one(&metadata)),
            content: Some(hasher.hash_one(&object)),
        })
    }

    fn from_protobuf(object: &[u8]) -> Result<Self> {
        let metadata = protobuf::find(object, &[1]).context("no metadata")?;
        let text = |number| protobuf::text(metadata, &[number]).unwrap_or_default();
        Ok(Self {
            key: format!("{}/{}", text(3), text(1)),
            uid: text(5).to_owned(),
            version: text(6).parse()?,
            metadata: None,
            content: None,
        })
    }

    /// Whether this item agrees with `whole` in everything that its format shows.
    pub fn shows(&self, whole: &Self) -> bool {
        (&self.key, &self.uid, self.version) == (&whole.key, &whole.uid, whole.version)
            && (self.metadata.is_none() || self.metadata == whole.metadata)
            && (self.content.is_none() || self.content == whole.content)
    }

    pub fn all_show(items: &[Self], wholes: &[Self]) -> bool {
        items.len() == wholes.len() && items.iter().zip(wholes).all(|(a, b)| a.shows(b))
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.key, self.version)
    }
}

fn unwrap_envelope(body: &[u8]) -> Result<&[u8]> {
    ensure!(protobuf::is_enveloped(body), "no envelope");
    protobuf::find(body, protobuf::OBJECT).context("a garbled envelope")
}

fn version(metadata: &Value) -> Result<u64> {
    let version = metadata["resourceVersion"].as_str();
    Ok(version
        .with_context(|| format!("no version in {metadata}"))?
        .parse()?)
}
