//! Helpers for the tests of this program.

pub(crate) mod expect;
mod metrics;
mod socket;

pub(crate) use self::{metrics::metric, socket::Socket};
pub(crate) use informerd_tests::{
    TcpFaultProxy,
    faults::*,
    query::STREAM,
    server::{Server, json_response},
};
