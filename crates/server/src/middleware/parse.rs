use super::Parsed;
use crate::request::{ConnectionInfo, RequestInfo, Unparsable};
use axum::body::Body;
use http::Request;
use std::{
    sync::Arc,
    task::{Context, Poll},
};
use tower::Service;

/// Turns the requests of one connection into [`RequestInfo`]s.
#[derive(Clone)]
pub(crate) struct Parse<S> {
    pub(crate) inner: S,
    pub(crate) connection: Arc<ConnectionInfo>,
    pub(crate) has_topology: bool,
}

impl<S: Service<Result<Parsed, Box<Unparsable>>>> Service<Request<Body>> for Parse<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (head, body) = request.into_parts();
        let info = RequestInfo::parse(head, self.connection.clone(), self.has_topology);
        self.inner.call(info.map(|info| Parsed {
            info: Arc::new(info),
            body,
        }))
    }
}
