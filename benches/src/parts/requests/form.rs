//! The forms in which a client can ask for the same pods.

use super::{query::Query, row::Targets};
use crate::server::{Kind, Server};
use informerd_tests::accept;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Form(pub(super) Shape, pub(super) Way);

/// What the answer holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Json,
    Indented,
    Table,
    Protobuf,
    Metadata,
    MetadataProtobuf,
}

/// How the answer gets to the client.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    Plain,
    Http2,
    Gzip,
    Compact,
    NewConnection,
}

impl Form {
    #[rustfmt::skip]
    pub(super) const ALL: [(Self, &str); 15] = [
        (Self(Shape::Json, Way::Plain), "JSON"),
        (Self(Shape::Json, Way::Http2), "JSON over HTTP/2"),
        (Self(Shape::Json, Way::NewConnection), "JSON on a new connection"),
        (Self(Shape::Json, Way::Gzip), "JSON with gzip"),
        (Self(Shape::Json, Way::Compact), "JSON from --compact"),
        (Self(Shape::Indented, Way::Plain), "Indented"),
        (Self(Shape::Indented, Way::Gzip), "Indented with gzip"),
        (Self(Shape::Table, Way::Plain), "Table"),
        (Self(Shape::Table, Way::Gzip), "Table with gzip"),
        (Self(Shape::Protobuf, Way::Plain), "Protobuf"),
        (Self(Shape::Protobuf, Way::Gzip), "Protobuf with gzip"),
        (Self(Shape::Metadata, Way::Plain), "Metadata"),
        (Self(Shape::Metadata, Way::Gzip), "Metadata with gzip"),
        (Self(Shape::MetadataProtobuf, Way::Plain), "Metadata in protobuf"),
        (Self(Shape::MetadataProtobuf, Way::Gzip), "Metadata in protobuf with gzip"),
    ];

    /// `server` on new connections, with this form's headers.
    pub(super) fn asking(self, server: &Server) -> Server {
        let Self(shape, way) = self;
        let server = server.reconnected(way == Way::Http2);
        let accepting = |types: &str| server.with_header("accept", types);
        let server = match shape {
            Shape::Json => accepting(accept::JSON),
            Shape::Indented => server.with_header("user-agent", "curl/8"),
            Shape::Table => accepting(accept::TABLE),
            Shape::Protobuf => accepting(accept::PROTOBUF),
            Shape::Metadata => accepting(&accept::metadata_list(accept::JSON)),
            Shape::MetadataProtobuf => accepting(&accept::metadata_list(accept::PROTOBUF)),
        };
        match way {
            Way::Gzip => server.with_header("accept-encoding", "gzip"),
            _ => server,
        }
    }

    /// Whether `query` is measured in this form. A small answer is never compressed.
    pub(super) fn suits(self, query: &Query) -> bool {
        match self {
            Self(_, Way::NewConnection) => query.is_get(),
            Self(Shape::Json | Shape::Indented, Way::Plain | Way::Http2) => true,
            Self(Shape::Json, _) | Self(_, Way::Plain) => !query.is_get(),
            _ => query.pods >= crate::pod::PER_NAMESPACE,
        }
    }

    /// Whether `kind` of server is measured in this form. nginx would only send other bytes.
    pub(super) fn includes(self, kind: Kind) -> bool {
        kind != Kind::Nginx || !matches!(self.1, Way::Gzip | Way::Compact)
    }

    pub(super) fn targets(self, query: &Query) -> Targets {
        let (less_than_apiserver, of_nginx) = match self {
            Self(_, Way::Compact) => (4.0, None),
            Self(Shape::Indented, _) => (Targets::LESS, None),
            Self(_, Way::NewConnection) => (Targets::LESS, Some(1.0)),
            _ if query.is_get() => (30.0, Some(1.2)),
            Self(Shape::Json, Way::Plain) => (Targets::LESS, Some(0.6)),
            Self(_, Way::Http2) => (Targets::LESS, Some(1.0)),
            _ => (Targets::LESS, Some(1.25)),
        };
        Targets {
            less_than_apiserver: Some(less_than_apiserver),
            of_nginx,
        }
    }
}
