//! The test harness: a real etcd and kube-apiserver, the informerd binary in front of them, and the
//! means to hold one's answers against the other's.
//!
//! Nothing here links to informerd's own crates, so a mistake in them can't cancel itself out.

pub mod accept;
mod audit;
mod chromium;
mod client;
mod control_plane;
mod differential;
pub mod edge;
pub mod families;
pub mod fault_run;
pub mod faults;
pub mod fixture;
pub mod image;
mod informerd;
mod json;
mod kubeconfig;
pub mod mask;
mod nginx;
#[cfg(target_os = "linux")]
pub mod node;
pub mod other_user;
mod pki;
mod process;
mod protobuf;
pub mod query;
pub mod rbac;
mod response;
pub mod samples;
pub mod server;
pub mod shell;
mod slow_link;
pub mod source;
mod tcp_fault_proxy;
mod tools;
mod wait;
mod watch;

pub use self::{
    audit::{Audit, AuditEvent, AuditObject, AuditUser},
    chromium::chromium,
    client::{Client, ClientBuilder},
    control_plane::{ControlPlane, ControlPlaneBuilder, User},
    differential::{Differential, WatchPair, same_bytes, same_event},
    informerd::{Informerd, InformerdBuilder, Ran},
    json::{array, text},
    kubeconfig::{Credentials, Kubeconfig},
    nginx::nginx,
    pki::{Authority, Identity},
    process::{Process, Scratch, free_port},
    response::Response,
    tcp_fault_proxy::TcpFaultProxy,
    tools::{kubectl, tool},
    wait::{OrWait, WAIT_TIMEOUT, eventually, with_timeout},
    watch::{Event, Watch},
};

/// A name that nothing else in this process has, for sharing a control plane.
pub fn unique(prefix: &str) -> String {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(0);
    // A fixed width keeps one name from being a prefix of another.
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// The `metadata.resourceVersion` of an object or list.
///
/// # Panics
///
/// If it has none.
pub fn version(object: &serde_json::Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version
        .and_then(|version| version.parse().ok())
        .unwrap_or_else(|| panic!("no resourceVersion in {object}"))
}
