use super::route::refuse;
use crate::{request::ApiError, visits::ResponseFuture};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::body::Body;
use http::{Request, StatusCode, header};
use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};
use tower::Service;

/// Keeps an instance of `informerd run` to the one command that has its token.
#[derive(Clone)]
pub(crate) struct RequireToken<S> {
    pub(crate) inner: S,
    /// `None` for `informerd serve`.
    pub(crate) token: Option<Arc<str>>,
}

impl<S> Service<Request<Body>> for RequireToken<S>
where
    S: Service<Request<Body>, Error = Infallible, Future = ResponseFuture>,
    ResponseFuture: Future<Output = Result<S::Response, Infallible>>,
{
    type Response = S::Response;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> ResponseFuture {
        match &self.token {
            Some(token) if !presents(&request, token) => refuse(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "this instance serves only the command that `informerd run` has started",
            )),
            _ => self.inner.call(request),
        }
    }
}

fn presents(request: &Request<Body>, token: &str) -> bool {
    let authorization = request.headers().get(header::AUTHORIZATION);
    let words = authorization.and_then(|it| it.to_str().ok()?.split_once(' '));
    words.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && verify_slices_are_equal(given.as_bytes(), token.as_bytes()).is_ok()
    })
}
