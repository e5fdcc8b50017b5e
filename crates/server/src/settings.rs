use crate::{request::RequestInfo, tunables::Tunables};
use std::{sync::Arc, time::Duration};

/// How requests are answered. Only `app.rs` reads these, and gives each part its own.
#[derive(Clone)]
pub struct Settings {
    /// `None` in shared mode, where the guards apply instead.
    pub caller_auth: Option<CallerAuth>,
    pub access_log: bool,
    pub allow_secrets: bool,
    pub allow_writes: bool,
    /// `--allow-writes-to` names a type.
    pub allow_some_writes: bool,
    pub consistency: Consistency,
    /// Built-in types are also cached in protobuf.
    pub protobuf: bool,
    pub gzip: Gzip,
    /// The bearer token that every request must have.
    pub token: Option<Arc<str>>,
    pub writes_kubeconfig: bool,
    pub tunables: Tunables,
    /// Counts the lines that the log had no room for.
    pub dropped_log_lines: Arc<dyn Fn() -> usize + Send + Sync>,
}

#[derive(Clone, Copy, Debug)]
pub struct CallerAuth {
    /// How long a decision lasts.
    pub ttl: Duration,
    /// How often an open watch is reviewed again.
    pub reauthorize_watches: Duration,
}

/// How fresh a read without a resourceVersion is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    /// Strict for the reads with which a controller checks before it deletes, and otherwise live.
    Auto,
    /// As fresh as an informer, and never behind a write made through this instance.
    Live,
    /// Linearizable: prove the cache current, or forward.
    Strict,
}

/// For which clients large answers are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gzip {
    /// For clients on other hosts.
    Remote,
    /// For every client that asks.
    Always,
    /// For none.
    Never,
}

impl Gzip {
    pub(crate) fn applies_to(self, request: &RequestInfo) -> bool {
        let is_offered = match self {
            Self::Remote => !request.connection.is_local(),
            Self::Always => true,
            Self::Never => false,
        };
        is_offered && request.accepts_gzip()
    }
}
