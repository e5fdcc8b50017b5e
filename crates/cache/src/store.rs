//! Objects, and the structures that hold them. Nothing here does I/O.

mod compressor;
mod history;
mod index_key;
mod object;
mod page;
mod payload;
mod query;
mod ranked_set;
mod snapshot;
mod strings;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::{
    compressor::Compressor, history::History, index_key::IndexHash, object::key,
};
pub use self::{history::Change, object::Object, query::Query, snapshot::Snapshot};
