use crate::{ResourceVersion, json::Node, protobuf::Message};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Json,
    Protobuf,
}

impl Encoding {
    pub const fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    pub const fn watch_media_type(self) -> &'static str {
        match self {
            Self::Json => self.media_type(),
            Self::Protobuf => "application/vnd.kubernetes.protobuf;stream=watch",
        }
    }

    /// The encoding of a `Content-Type`.
    pub fn of(content_type: &str) -> Option<Self> {
        let media_type = content_type.split(';').next()?;
        let mut encodings = [Self::Json, Self::Protobuf].into_iter();
        encodings.find(|encoding| encoding.media_type() == media_type)
    }
}

/// Upstream sent something that no apiserver sends. It says what, and never quotes the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("upstream sent {0}")]
pub struct Malformed(pub &'static str);

/// An object, list or Status in either encoding.
#[derive(Debug)]
pub enum Document<'a> {
    Json(Node<'a>),
    Protobuf { kind: &'a str, message: Message<'a> },
}

/// The parts of `ObjectMeta` that a cache acts on. An absent string is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Metadata<'a> {
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub version: Option<ResourceVersion>,
    pub labels: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// The object has a `deletionTimestamp`.
    pub deleting: bool,
    /// A finalizer or a grace period keeps a deletion from taking effect at once.
    pub held: bool,
}

impl<'a> Document<'a> {
    pub fn parse(encoding: Encoding, bytes: &'a [u8]) -> Result<Self, Malformed> {
        match encoding {
            Encoding::Json => Node::from_bytes(bytes)
                .map(Self::Json)
                .ok_or(Malformed("JSON that is not UTF-8")),
            Encoding::Protobuf => Message::unwrap_envelope(bytes)
                .map(|(kind, message)| Self::Protobuf { kind, message })
                .ok_or(Malformed("protobuf without an envelope")),
        }
    }

    /// See [`Node::read_ahead`].
    pub fn read_ahead(&self, levels: usize) {
        if let Self::Json(node) = self {
            node.read_ahead(levels);
        }
    }

    pub fn kind(&self) -> Cow<'a, str> {
        match self {
            Self::Json(node) => node.text("kind").unwrap_or_default(),
            Self::Protobuf { kind, .. } => Cow::Borrowed(kind),
        }
    }

    pub fn metadata(&self) -> Result<Metadata<'a>, Malformed> {
        let metadata = match self {
            Self::Json(node) => node.get("metadata").map(Metadata::from_json),
            Self::Protobuf { message, .. } => message.get(1).map(Metadata::from_protobuf),
        };
        metadata.ok_or(Malformed("an object without metadata"))
    }
}

impl<'a> Metadata<'a> {
    fn from_json(metadata: &Node<'a>) -> Self {
        let text = |key| metadata.text(key).unwrap_or_default();
        let labels = metadata.get("labels").map_or(&[][..], Node::members).iter();
        Self {
            namespace: text("namespace"),
            name: text("name"),
            uid: text("uid"),
            version: ResourceVersion::parse(&text("resourceVersion")),
            labels: labels
                .map(|(key, value)| (key.clone(), value.string().unwrap_or_default()))
                .collect(),
            deleting: metadata.get("deletionTimestamp").is_some(),
            held: metadata.each("finalizers").next().is_some()
                || metadata.integer("deletionGracePeriodSeconds") > Some(0),
        }
    }

    fn from_protobuf(metadata: Message<'a>) -> Self {
        let text = |message: Message<'a>, number| Cow::from(message.string(number).unwrap_or(""));
        Self {
            namespace: text(metadata, 3),
            name: text(metadata, 1),
            uid: text(metadata, 5),
            version: ResourceVersion::parse(&text(metadata, 6)),
            labels: metadata
                .each(11)
                .map(|it| (text(it, 1), text(it, 2)))
                .collect(),
            deleting: metadata.get(9).is_some(),
            held: metadata.get(14).is_some() || metadata.integer(10) > Some(0),
        }
    }

    pub fn required_version(&self) -> Result<ResourceVersion, Malformed> {
        self.version
            .ok_or(Malformed("an object without a numeric resourceVersion"))
    }
}
