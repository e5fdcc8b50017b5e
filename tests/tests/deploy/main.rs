//! The files in deploy/, and the guides to them.
//!
//! No container engine is needed: each of Compose's containers runs as a process, in a mount
//! namespace that holds its volumes. The pods run in tests/tests/node.

mod chart;
mod compose;
mod container;
mod generated;
mod image;
mod laptop;
mod monitoring;
mod packages;
mod packaging;
mod ports;
mod sidecar;

use informerd_tests::{shell, source};
