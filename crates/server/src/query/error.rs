use crate::{
    frame::error_page,
    request::{ApiError, Response},
};
use axum::response::IntoResponse;
use http::StatusCode;
use informerd_wire::Status;
use maud::Markup;
use std::fmt::Display;

/// Why a query has no answer.
#[derive(Debug)]
pub struct QueryError(pub(super) ApiError);

impl QueryError {
    pub fn not_found(message: impl Display) -> Self {
        Self(ApiError::new(StatusCode::NOT_FOUND, message))
    }

    /// The response with the page that `around` makes of the error's explanation.
    pub fn into_page(self, around: impl FnOnce(&Markup) -> Markup) -> Response {
        error_page(self.0, around)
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
