//! OpenYurt's service topology, in which a node sees only the endpoints on itself or in its pool.
//!
//! [`adapter`] is this crate's API. The rest is public only for informerd's other crates, and may
//! change in any release.

#[warn(missing_docs)]
pub mod adapter;
mod filter;
mod inputs;
mod names;
mod objects;
mod rules;
mod table;
mod trigger;
mod versions;
mod view;
mod write_back;

#[doc(hidden)]
pub use self::{
    table::has_table,
    trigger::{TriggerError, trigger},
    view::{Topology, filters, wants},
    write_back::spares_endpoints,
};
