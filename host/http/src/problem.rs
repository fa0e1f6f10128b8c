//! Every error answer: `{"error": {"code", "message"}}`.

use std::borrow::Cow;
use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An error answer, with its status and code. Peers pass it on as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    status: u16,
    code: Cow<'static, str>,
    message: String,
}

impl Problem {
    fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status: status.as_u16(), code: code.into(), message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn unauthorized() -> Self {
        let message = "send `Authorization: Bearer TOKEN`, with the pipeline's `http.token`";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_route", "no such path; see /openapi.json")
    }

    pub fn no_store(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_store", message)
    }

    pub fn no_node(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_node", message)
    }

    pub fn no_deployment(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_deployment", message)
    }

    pub fn read_only() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "read_only", "only GET is served")
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "failed", message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn behind(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "behind", message)
    }

    pub fn starting() -> Self {
        Self::unavailable("waiting for Kafka or for a topic; the log says which")
    }

    pub fn between_owners(partition: u32) -> Self {
        Self::unavailable(format!("partition {partition} is between owners"))
    }

    pub fn crowded() -> Self {
        Self::unavailable("this instance has as many connections as it allows")
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns the body of the answer.
    pub fn body(&self) -> Value {
        json!({ "error": { "code": self.code, "message": self.message } })
    }

    pub fn is_bad_request(&self) -> bool {
        self.status == StatusCode::BAD_REQUEST
    }

    /// Whether another instance, or a later attempt, might do better.
    pub fn is_transient(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<BytesRejection> for Problem {
    fn from(rejection: BytesRejection) -> Self {
        Self::new(rejection.status(), "bad_request", rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self.body())).into_response();
        let header = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
