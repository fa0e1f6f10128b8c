//! Every error answer: `{"error": {"code", "message"}}`.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::runtime::view::Unavailable;

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Problem {
    fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn unauthorized() -> Self {
        let message = "send `Authorization: Bearer TOKEN`, with the pipeline's `http.token`";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_route", "no such path; see /v1/stores")
    }

    pub fn no_store(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_store", message)
    }

    pub fn no_key(store: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_key", format!("store `{store}` has no such key"))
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

    pub fn starting() -> Self {
        Self::unavailable("waiting for Kafka or for a topic; the log says which")
    }

    /// `partition` is absent for a global table.
    pub fn cannot_answer(partition: Option<u32>, why: Unavailable) -> Self {
        let Some(partition) = partition else {
            return Self::unavailable("global tables are still loading");
        };
        let why = match why {
            Unavailable::NotHere => "is restoring, or belongs to another instance",
            Unavailable::LeaseLapsed => {
                "may have moved: this instance is out of touch with its group"
            }
            Unavailable::Committing => "is waiting for Kafka to confirm a commit",
        };
        Self::unavailable(format!("partition {partition} {why}"))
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

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": { "code": self.code, "message": self.message } }));
        let mut response = (self.status, body).into_response();
        let header = match self.status {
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
