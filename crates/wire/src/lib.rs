//! The Kubernetes read API as plain values, without I/O.
//!
//! Parsers here accept only what the apiserver is known to accept with the same meaning. They
//! don't explain a refusal, because such a request is forwarded and gets the apiserver's own error.
//!
//! This crate is internal to informerd and has no stable API.

pub mod accept;
pub mod annotations;
mod document;
pub mod event;
pub mod fields;
#[cfg(test)]
mod fuzz;
mod hint;
pub mod json;
pub mod json_path;
pub mod labels;
pub mod list;
pub mod list_query;
pub mod options;
pub mod parameters;
pub mod partial;
pub mod path;
pub mod pretty;
pub mod projection;
pub mod proof;
pub mod protobuf;
pub mod read_defaults;
mod resource;
mod segment;
pub mod selectable;
pub mod shape;
pub mod shard;
mod status;
pub mod table;
mod token;
pub mod value;
mod version;

pub use self::{
    document::{Document, Encoding, Malformed, Metadata},
    hint::did_you_mean,
    resource::{CRDS, DEFINING, GroupVersionResource, TypeOrigin},
    status::Status,
    token::ContinueToken,
    version::ResourceVersion,
};
