//! The static image on a real node, deployed as the guides say.

#![cfg(target_os = "linux")]

mod chart;
mod edge;
mod harness;
mod image;
mod replicas;
mod sidecar;
mod triage;
