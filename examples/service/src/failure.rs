//! toolrack's errors as HTTP responses.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use toolrack::{Error, ErrorKind};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.kind() {
            ErrorKind::AgentNotFound | ErrorKind::ApprovalNotFound => StatusCode::NOT_FOUND,
            ErrorKind::InvalidConfig | ErrorKind::InvalidName => StatusCode::BAD_REQUEST,
            ErrorKind::ServerUnavailable | ErrorKind::ModelError => StatusCode::BAD_GATEWAY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self.0)).into_response()
    }
}
