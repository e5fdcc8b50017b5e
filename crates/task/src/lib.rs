//! What informerd's tasks have in common: back-off between attempts, supervision, and yielding in long work.
//!
//! This crate is internal to informerd and has no stable API.

mod backoff;
mod blocking;
mod supervise;
mod yielding;

pub use self::{
    backoff::Backoff,
    blocking::run_blocking,
    supervise::{RESTART_PAUSE, restarts, supervise},
    yielding::{YieldBudget, yield_now},
};
