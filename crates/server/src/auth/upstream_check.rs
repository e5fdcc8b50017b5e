//! In front of `kubectl proxy`, or of an informerd in shared mode, every caller would pass.

use super::{identity::Identity, question::Question, review};
use crate::refusal::Refusal;
use informerd_cache::{Upstream, upstream::Error};
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

const RETRY: Duration = Duration::from_secs(1);

/// `None` until the first attempt has ended.
pub(crate) struct UpstreamCheck(watch::Receiver<Option<Result<(), Unproven>>>);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unproven {
    #[error(
        "upstream doesn't check who is calling, so --auth caller serves nothing. The kubeconfig must lead to the apiserver, not to a proxy that lends its own identity"
    )]
    Lax,
    #[error("upstream has yet to show that it checks tokens")]
    Unreached,
    #[error("upstream has yet to tell its version, which decides whom a certificate names")]
    CertificatesUnknown,
}

impl UpstreamCheck {
    pub(super) fn start(upstream: Upstream) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            loop {
                let result = check_upstream(&upstream).await;
                let before = sender.send_replace(Some(result.clone()));
                match result {
                    Ok(()) => return,
                    Err(cause) if before != Some(Err(cause.clone())) => tracing::warn!("{cause}"),
                    Err(_) => {}
                }
                sleep(RETRY).await;
            }
        });
        Self(receiver)
    }

    pub(crate) async fn passed(&self) -> Result<(), Refusal> {
        if let Some(result) = &*self.0.borrow() {
            return Ok(result.clone()?);
        }
        let _ = Box::pin(timeout(RETRY, self.0.clone().wait_for(Option::is_some))).await;
        let state = self.0.borrow().clone();
        Ok(state.unwrap_or(Err(Unproven::Unreached))?)
    }
}

/// Whether upstream tells one caller from another.
pub async fn check_upstream(upstream: &Upstream) -> Result<(), Unproven> {
    let inconclusive = |error: &Error| error.is_outage() || error.code().is_none();
    match review::username(upstream, &Identity::rejected()).await {
        Err(error) if error.code() == Some(401) => {}
        Err(error) if inconclusive(&error) => return Err(Unproven::Unreached),
        _ => return Err(Unproven::Lax),
    }
    // Some proxies pass a token on, and lend their own to a request that has none. Few clusters
    // let an anonymous caller review itself.
    let anonymous = Identity::anonymous();
    match review::own_access(
        upstream,
        &anonymous,
        &Question::page("/").review(&anonymous),
    )
    .await
    {
        Err(error) if matches!(error.code(), Some(401 | 403)) => return Ok(()),
        Err(error) if inconclusive(&error) => return Err(Unproven::Unreached),
        _ => {}
    }
    match review::username(upstream, &anonymous).await {
        Ok(name) if name == review::ANONYMOUS => Ok(()),
        Err(error) if inconclusive(&error) => Err(Unproven::Unreached),
        _ => Err(Unproven::Lax),
    }
}
