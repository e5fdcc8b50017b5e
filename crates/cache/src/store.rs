//! Objects, and the structures that hold them. Nothing here does I/O.

mod history;
mod object;
mod packer;
mod page;
mod payload;
mod query;
mod snapshot;
mod sorted;
mod strings;
mod term;
#[cfg(test)]
pub(crate) mod tests;

pub use self::{history::Change, object::Object, query::Query, snapshot::Snapshot};
pub(crate) use self::{history::History, object::key, packer::Packer, term::Term};
