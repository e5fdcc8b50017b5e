//! The HTTP side of informerd.
//!
//! A request goes one way: a listener hands it to the [`Proxy`], which parses it, decides what
//! its caller may do, and then answers it from a cache or forwards it for a named reason.
//!
//! This crate is internal to informerd and has no stable API.

mod access_log;
mod admin;
mod answer;
mod auth;
mod call;
mod descriptions;
mod extension;
mod forward;
mod guards;
mod outcome;
mod proxy;
mod refusal;
mod settings;
mod traffic;
mod transport;

pub use self::{
    access_log::ACCESS_LOG,
    admin::{STATUS_PATH, Status, Table},
    auth::{CREDENTIAL_ID, check_upstream},
    proxy::{Proxy, REQUEST_LOG},
    settings::{CallerAuth, Consistency, Gzip, Settings},
    transport::{Address, Certificate, Listener, Tls, TlsError, serve},
};

type Response = http::Response<axum::body::Body>;
