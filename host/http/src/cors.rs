//! Lets the pages of the origins in `http.cors` read stores, and nothing else.

use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ORIGIN, VARY,
};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Shared;

pub async fn allow(State(service): Shared, request: Request, next: Next) -> Response {
    let origins = &service.access.cors;
    if origins.is_empty() || !request.uri().path().starts_with("/v1/stores") {
        return next.run(request).await;
    }
    let is_listed = |origin: &&HeaderValue| origins.iter().any(|it| it == "*" || it == *origin);
    let origin = request.headers().get(ORIGIN).filter(is_listed).cloned();
    // A browser asks first whether it may send a token, and sends none with that question.
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        let allowed = [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET"),
            (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, last-event-id"),
            (ACCESS_CONTROL_MAX_AGE, "600"),
        ];
        (StatusCode::NO_CONTENT, allowed).into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.append(VARY, HeaderValue::from_static("origin"));
    if let Some(origin) = origin {
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
    }
    response
}
