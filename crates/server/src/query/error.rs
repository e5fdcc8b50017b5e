use crate::request::{ApiError, Response};
use axum::response::IntoResponse;
use http::StatusCode;
use informerd_wire::Status;
use std::fmt::Display;

/// Why a query has no answer.
#[derive(Debug)]
pub struct QueryError(pub(super) ApiError);

impl QueryError {
    pub fn not_found(message: impl Display) -> Self {
        Self(ApiError::new(StatusCode::NOT_FOUND, message))
    }
}

impl From<ApiError> for QueryError {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<QueryError> for Status {
    fn from(error: QueryError) -> Self {
        error.0.into()
    }
}

impl IntoResponse for QueryError {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}
