//! Unmodified programs, each run once against the apiserver and once through informerd.
//!
//! Every test has a control plane of its own: these programs read the whole cluster, and the
//! controllers change it.

mod aggregated;
mod controllers;
mod helm;
mod hit_rate;
mod kubectl;
mod lag;
mod mock;
mod node;
mod pass_through;
mod program;
mod python;
mod rollout;
mod route;
mod transcript;
mod types;
