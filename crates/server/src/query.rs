//! The queries across types: search, tree and changes. They are calls of the [`QueryService`], and
//! `routes.rs` is one front end to that.
//!
//! A query settles which types it is about and which of them its caller may list (`access.rs`),
//! takes a snapshot of each (`coverage.rs`), and then looks through those in the pool that also runs
//! `where` and `sortBy`. It is never forwarded.

mod access;
pub mod answer;
mod changes;
mod coverage;
mod diff;
mod error;
mod gist;
mod items;
mod manager;
mod owned_types;
mod parameters;
pub mod question;
mod routes;
mod scan;
mod search;
mod service;
mod tree;

pub(crate) use self::routes::{is_query, routes};
pub use self::{
    coverage::Source,
    error::QueryError,
    parameters::QueryParameters,
    scan::{Query, Scan, Survey},
    service::{Answered, Asker, Extension, QueryService},
};
