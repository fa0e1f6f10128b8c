//! The console's files. They hold nothing of an application, so they need no token.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use crate::problem::Problem;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/console");
/// Were a record ever taken for markup, it could still run nothing and reach nothing.
const POLICY: &str =
    "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";

pub const ASSET_PATH: &str = "/console/{*file}";

pub async fn index() -> Result<Response, Problem> {
    file("index.html")
}

pub async fn asset(name: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    file(&name?)
}

fn file(name: &str) -> Result<Response, Problem> {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => return Err(Problem::no_route()),
    };
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, FILES.get_file(name).ok_or_else(Problem::no_route)?.contents()).into_response())
}
