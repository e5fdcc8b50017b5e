//! What informerd's tasks have in common: a clock, back-off between attempts, supervision, and ways to
//! do long work that hold up no other task.
//!
//! This crate is internal to informerd and has no stable API.

mod backoff;
mod blocking;
mod clock;
mod cpu_pool;
mod single_flight;
mod supervise;
mod yielding;

#[cfg(feature = "test-util")]
pub use self::clock::simulate_suspend;
pub use self::{
    backoff::{Backoff, SlowBackoff},
    blocking::run_blocking,
    clock::{Awake, Instant, sleep_until},
    cpu_pool::{Busy, CpuPool, Queue, Share, Turn},
    single_flight::{Flight, SingleFlight},
    supervise::{RESTART_PAUSE, restarts, supervise},
    yielding::{YieldBudget, yield_now},
};
