//! The HTTP side of informerd.
//!
//! A request goes one way: it is parsed, observed, authenticated and authorized, and then a cache
//! answers it or it is forwarded for a named reason. `app.rs` wires those steps together.
//!
//! This crate is internal to informerd and has no stable API.

mod admin;
mod admission;
mod app;
mod auth;
mod counted;
mod discovery;
mod dispatch;
mod forward;
mod middleware;
mod pressure;
mod read;
mod request;
mod settings;
mod stats;
mod transport;

pub use self::{
    admin::{STATUS_PATH, Status, Table, VERIFY_PATH, Verified, VerifyResult},
    app::{Cluster, serve},
    auth::{CREDENTIAL_ID, check_upstream},
    middleware::{ACCESS_LOG, REQUEST_LOG},
    settings::{CallerAuth, Consistency, Gzip, Settings},
    transport::{Address, Certificate, Listener, Listeners, Tls, TlsError},
};
