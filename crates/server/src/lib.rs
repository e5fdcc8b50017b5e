//! The HTTP side of informerd.
//!
//! A request goes one way: a listener hands it to the [`Proxy`], which parses it, applies the
//! guards, and then answers it from a cache or forwards it for a named reason.
//!
//! This crate is internal to informerd and has no stable API.

mod admin;
mod answer;
mod call;
mod descriptions;
mod forward;
mod guards;
mod outcome;
mod proxy;
mod refusal;
mod settings;
mod transport;

pub use self::{
    proxy::Proxy,
    settings::{Consistency, Gzip, Settings},
    transport::{Address, Listener, Tls, TlsError, serve},
};

type Response = http::Response<axum::body::Body>;
