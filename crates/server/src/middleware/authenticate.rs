use super::{Authenticated, Next, Parsed, Reply, ReplyFuture};
use crate::auth::{Authenticator, Credentials};
use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};
use tower::{Service, ServiceExt};

/// Finds out who is calling on one connection.
#[derive(Clone)]
pub(crate) struct Authenticate<S> {
    pub(crate) inner: S,
    /// `None` in shared mode.
    pub(crate) authenticator: Option<Arc<Authenticator>>,
    pub(crate) credentials: Arc<Credentials>,
}

impl<S: Next<Authenticated>> Service<Parsed> for Authenticate<S> {
    type Response = Reply;
    type Error = Infallible;
    type Future = ReplyFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, Parsed { info, body }: Parsed) -> ReplyFuture {
        let Some(authenticator) = self.authenticator.clone() else {
            return self.inner.call(Authenticated {
                info,
                body,
                caller: None,
            });
        };
        let credentials = self.credentials.clone();
        let inner = self.inner.clone();
        Box::pin(async move {
            let caller = match authenticator
                .identify(&credentials, &info.head.headers)
                .await
            {
                Ok(caller) => Some(caller),
                Err(_) if info.is_probe() => None,
                Err(error) => return Ok(Reply::refused(error)),
            };
            let request = Authenticated {
                info,
                body,
                caller: caller.clone(),
            };
            Ok(Reply {
                caller,
                ..inner.oneshot(request).await?
            })
        })
    }
}
