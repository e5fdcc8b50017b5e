//! What informerd's tasks have in common: back-off between attempts, and yielding in long work.
//!
//! This crate is internal to informerd and has no stable API.

mod backoff;
mod yielding;

pub use self::{
    backoff::Backoff,
    yielding::{YieldBudget, yield_now},
};
