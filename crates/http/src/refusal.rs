//! The answers that we give in place of a route's.

use http::header::RETRY_AFTER;
use http::{HeaderValue, Response, StatusCode};

use crate::Body;
pub(crate) use crate::respond::text as plain;

pub(crate) fn try_later(status: StatusCode, message: &str) -> Response<Body> {
    let mut response = plain(status, message);
    response
        .headers_mut()
        .insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

pub(crate) fn no_route() -> Response<Body> {
    plain(StatusCode::NOT_FOUND, "there is no route at this path")
}
