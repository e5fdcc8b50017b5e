//! The HTTP side of informerd.
//!
//! A request goes one way: it is routed to its cluster, parsed, observed, authenticated and authorized, and then a cache
//! answers it or it is forwarded for a named reason. `app.rs` wires those steps together.
//!
//! This crate is internal to informerd and has no stable API.

mod admin;
mod admission;
mod app;
mod auth;
mod authors;
mod cluster;
mod consistency;
mod contexts;
mod copies;
mod counted;
mod discovery;
mod dispatch;
mod forward;
mod frame;
mod lazy;
mod limit;
mod middleware;
mod moment;
mod past;
mod prefix;
mod pressure;
mod query;
mod query_pool;
mod read;
mod request;
mod scalings;
mod settings;
mod stats;
mod switch;
mod transport;
mod tunables;
mod visits;

pub use self::{
    admin::{
        CONTEXTS_PATH, ContextInfo, Contexts, STATUS_PATH, Status, Table, VERIFY_PATH, Verified,
        VerifyResult,
    },
    app::serve,
    auth::{CREDENTIAL_ID, check_upstream},
    cluster::{Cluster, Clusters, ContextSet},
    frame::{Frame, Tab},
    middleware::{ACCESS_LOG, REQUEST_LOG},
    prefix::{cluster_prefix, cluster_prefixes},
    query::{
        Answered, Asker, Extension, Query, QueryError, QueryParameters, QueryService, Scan, Source,
        Survey, answer, question,
    },
    request::AT_PATH,
    settings::{CallerAuth, Consistency, Gzip, Settings},
    transport::{Address, Certificate, Listener, Listeners, Tls, TlsError},
    tunables::{ServerLimits, Tunables},
};
