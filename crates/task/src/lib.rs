//! What informerd's tasks have in common: back-off between attempts, supervision, and ways to do long
//! work that hold up no other task.
//!
//! This crate is internal to informerd and has no stable API.

mod backoff;
mod blocking;
mod query;
mod supervise;
mod yielding;

pub use self::{
    backoff::Backoff,
    blocking::run_blocking,
    query::{Busy, Cancellation, run_query},
    supervise::{RESTART_PAUSE, restarts, supervise},
    yielding::{YieldBudget, yield_now},
};
