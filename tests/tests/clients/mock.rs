//! The servers that stand behind the apiserver, on loopback.

pub(crate) mod kubelet;
pub(crate) mod metrics;
mod spdy;
