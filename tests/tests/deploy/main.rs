//! The files in deploy/, and the guides to them.
//!
//! A real apiserver and controller manager admit the pods. No container engine is needed: each
//! container runs as a process, in a mount namespace that holds its volumes.

mod chart;
mod cluster;
mod compose;
mod container;
mod generated;
mod image;
mod laptop;
mod monitoring;
mod packages;
mod packaging;
mod pod;
mod ports;
mod sidecar;

use informerd_tests::{shell, source};
