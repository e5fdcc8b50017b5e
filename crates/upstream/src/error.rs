use crate::connect_error::{ConnectError, causes};
use informerd_wire::{Malformed, Status};
use kube::config::InClusterError;
use std::{error::Error as _, time::Duration};

/// No message quotes the kubeconfig, which holds secrets.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("can't use the kubeconfig {file}: {cause}")]
    Kubeconfig { file: String, cause: String },
    #[error("the kubeconfig has no context {name:?}{hint}")]
    UnknownContext { name: String, hint: String },
    #[error("the kubeconfig has no current context; name one with --context")]
    NoContext,
    #[error("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod ({0})")]
    NoCluster(InClusterError),
    #[error(
        "the cluster has a certificate authority, which insecure-skip-tls-verify would ignore; remove one of the two"
    )]
    UnusedAuthority,
    #[error("can't use the cluster's credentials: {0}")]
    Credentials(String),
}

/// A request to the apiserver that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request was not sent.
    #[error("can't get credentials for the apiserver: {0}")]
    Credentials(String),
    /// The request was not sent.
    #[error("can't connect to the apiserver: {0}")]
    Connect(ConnectError),
    #[error("the connection to the apiserver broke: {0}")]
    Broken(String),
    /// The answer can't be parsed, as when a server that speaks TLS is sent plain HTTP.
    #[error("the connection to the apiserver broke: {0}")]
    NotHttp(String),
    #[error("the apiserver didn't answer in time")]
    Timeout,
    #[error("the apiserver answered {0}")]
    Status(Status),
    /// A list may still be read in shorter pages.
    #[error("upstream sent a response larger than any object")]
    TooLarge,
    /// The type's Table has changed since it was described, as after an edit of its CRD.
    #[error("upstream sent a Table with other columns than before")]
    OtherColumns,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Upstream may ask for a pause, but not for one that looks like a hang.
const MAX_RETRY_AFTER: u32 = 30;

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_outage(&self) -> bool {
        match self {
            Self::Connect(_) | Self::Broken(_) | Self::NotHttp(_) | Self::Timeout => true,
            Self::Status(status) => matches!(status.code, 429 | 500..=504),
            Self::Credentials(_) | Self::TooLarge | Self::OtherColumns | Self::Malformed(_) => {
                false
            }
        }
    }

    /// Whether the apiserver may have acted on the request.
    pub fn may_have_arrived(&self) -> bool {
        !matches!(self, Self::Credentials(_) | Self::Connect(_))
    }

    pub fn retry_after(&self) -> Duration {
        let seconds = match self {
            Self::Status(status) => status.retry_after_seconds().unwrap_or(0),
            _ => 0,
        };
        Duration::from_secs(seconds.min(MAX_RETRY_AFTER).into())
    }
}

impl From<hyper_util::client::legacy::Error> for Error {
    fn from(error: hyper_util::client::legacy::Error) -> Self {
        let cause = error.source().unwrap_or(&error);
        match cause.downcast_ref::<hyper::Error>() {
            _ if error.is_connect() => Self::Connect(ConnectError::new(cause)),
            Some(cause) => cause.into(),
            None => Self::Broken(causes(cause)),
        }
    }
}

impl From<&hyper::Error> for Error {
    fn from(error: &hyper::Error) -> Self {
        match error.is_parse() && !error.is_parse_too_large() {
            true => Self::NotHttp(causes(error)),
            false => Self::Broken(causes(error)),
        }
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        Self::from(&error)
    }
}

impl From<h2::Error> for Error {
    fn from(error: h2::Error) -> Self {
        Self::Broken(causes(&error))
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}
