//! What is broken, and what it touches: `/informerd/problems` and `/informerd/inspect`.
//!
//! Both are scans of the server's query service, which settles what the caller may see. `health.rs`
//! has the rules for one object, and `relations.rs` the table of references between objects.
//!
//! This crate is internal to informerd and has no stable API.

pub mod answer;
mod diagnosis;
mod events;
mod health;
mod inspect;
mod kind;
mod objects;
mod pages;
mod problems;
mod relations;
mod routes;
mod templates;

pub use self::routes::Triage;
