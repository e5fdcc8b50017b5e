//! The HTTP side of informerd.
//!
//! A request goes one way: a listener hands it to the [`Proxy`], which parses it, decides what
//! its caller may do, and then answers it from a cache or forwards it for a named reason.
//!
//! This crate is internal to informerd and has no stable API.

mod admin;
mod app;
mod auth;
mod discovery;
mod forward;
mod middleware;
mod read;
mod request;
mod settings;
mod stats;
mod transport;

pub use self::{
    admin::{STATUS_PATH, Status, Table},
    app::{Proxy, REQUEST_LOG},
    auth::{CREDENTIAL_ID, check_upstream},
    middleware::access_log::ACCESS_LOG,
    settings::{CallerAuth, Consistency, Gzip, Settings},
    transport::{Address, Certificate, Listener, Tls, TlsError, serve},
};

type Response = http::Response<axum::body::Body>;
