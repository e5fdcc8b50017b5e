//! Objects, and the structures that hold them. Nothing here waits or does I/O.

mod history;
mod object;
mod page;
mod query;
mod snapshot;
mod term;
#[cfg(test)]
mod tests;

pub use self::{history::Change, object::Object, query::Query, snapshot::Snapshot};
pub(crate) use self::{history::History, object::key, term::Term};
