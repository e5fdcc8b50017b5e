//! The files in deploy/, and the guides to them. The program `node` runs their pods.

mod chart;
mod compose;
mod generated;
mod laptop;
mod monitoring;
mod packages;
mod packaging;
mod sidecar;

use informerd_tests::{shell, source};
