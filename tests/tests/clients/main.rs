//! Unmodified programs, each run once against the apiserver and once through informerd.
//!
//! Tests that keep to their own namespaces share a control plane. A test has its own if it prints
//! the whole cluster, removes or aggregates an API, or runs the controllers.

mod aggregated;
mod controllers;
mod deletions;
mod helm;
mod hit_rate;
mod kubectl;
mod lag;
mod mock;
mod node;
mod pass_through;
mod program;
mod python;
mod recipes;
mod rollout;
mod target;
mod transcript;
mod types;
