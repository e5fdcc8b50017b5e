//! The informerd binary against a real control plane.
//!
//! This is one program, with a module for each topic, so that its tests can share a control plane.

mod testbed;
