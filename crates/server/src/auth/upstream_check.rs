//! Checks that upstream authenticates callers itself.
//!
//! In front of `kubectl proxy`, or of an informerd in shared mode, every caller would pass.

use super::{
    attributes::{ANONYMOUS, Attributes},
    identity::Identity,
    review,
};
use informerd_task::{RESTART_PAUSE, supervise};
use informerd_upstream::{Error, Upstream};
use std::time::Duration;
use tokio::{sync::watch, time::timeout};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The result of the last attempt, which is `None` until the first has ended.
pub(super) struct UpstreamCheck(watch::Receiver<Option<Result<(), UpstreamUnchecked>>>);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UpstreamUnchecked {
    #[error(
        "upstream doesn't check who is calling, so --auth caller serves nothing. The kubeconfig must lead to the apiserver, not to a proxy that lends its own identity"
    )]
    AcceptsAnyCaller,
    #[error(
        "callers' tokens would leave this host without TLS, so --auth caller serves nothing. The server in the kubeconfig must begin with https://"
    )]
    Exposed,
    #[error("upstream has yet to show that it checks tokens")]
    Unreached,
}

impl UpstreamCheck {
    pub(super) fn start(upstream: Upstream) -> Self {
        let (sender, receiver) = watch::channel(None);
        let check = move || check_until_passed(upstream.clone(), sender.clone());
        tokio::spawn(supervise("check of upstream", RESTART_PAUSE, check));
        Self(receiver)
    }

    pub(super) async fn passed(&self) -> Result<(), UpstreamUnchecked> {
        if let Some(result) = &*self.0.borrow() {
            return result.clone();
        }
        let _ = Box::pin(timeout(
            RETRY_INTERVAL,
            self.0.clone().wait_for(Option::is_some),
        ))
        .await;
        self.0
            .borrow()
            .clone()
            .unwrap_or(Err(UpstreamUnchecked::Unreached))
    }
}

async fn check_until_passed(
    upstream: Upstream,
    sender: watch::Sender<Option<Result<(), UpstreamUnchecked>>>,
) {
    loop {
        let result = check_upstream(&upstream).await;
        let before = sender.send_replace(Some(result.clone()));
        match result {
            Ok(()) => return,
            Err(cause) if before != Some(Err(cause.clone())) => tracing::warn!("{cause}"),
            Err(_) => {}
        }
        // The receiver goes when the context stops.
        if timeout(RETRY_INTERVAL, sender.closed()).await.is_ok() {
            return;
        }
    }
}

/// Whether upstream can be given callers' tokens, and tells one caller from another.
pub async fn check_upstream(upstream: &Upstream) -> Result<(), UpstreamUnchecked> {
    if upstream.is_exposed() {
        return Err(UpstreamUnchecked::Exposed);
    }
    let inconclusive = |error: &Error| error.is_outage() || error.code().is_none();
    match review::username(upstream, &Identity::rejected()).await {
        Err(error) if error.code() == Some(401) => {}
        Err(error) if inconclusive(&error) => return Err(UpstreamUnchecked::Unreached),
        _ => return Err(UpstreamUnchecked::AcceptsAnyCaller),
    }
    // Some proxies pass a token on, and lend their own to a request that has none. Few clusters
    // let an anonymous caller review itself.
    let anonymous = Identity::anonymous();
    match review::own_access(upstream, &anonymous, &Attributes::page("/").review(true)).await {
        Err(error) if matches!(error.code(), Some(401 | 403)) => return Ok(()),
        Err(error) if inconclusive(&error) => return Err(UpstreamUnchecked::Unreached),
        _ => {}
    }
    match review::username(upstream, &anonymous).await {
        Ok(name) if name == ANONYMOUS => Ok(()),
        Err(error) if inconclusive(&error) => Err(UpstreamUnchecked::Unreached),
        _ => Err(UpstreamUnchecked::AcceptsAnyCaller),
    }
}
