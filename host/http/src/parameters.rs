//! A request's query string. A misspelt parameter is refused, since ignoring it would answer
//! another question than was asked.

use std::str::FromStr;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use weir_pipeline::suggest;

use crate::problem::Problem;

/// The names and values of a query string.
pub struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(Query::try_from_uri(&parts.uri)?.0))
    }
}

impl Parameters {
    pub fn allow(&self, known: &[&str]) -> Result<(), Problem> {
        self.0.iter().enumerate().try_for_each(|(index, (name, _))| {
            if !known.contains(&name.as_str()) {
                let help = if known.is_empty() {
                    "leave it out".into()
                } else {
                    suggest::instead_of(name, known)
                };
                return Err(Problem::bad_request(format!(
                    "there is no parameter `{name}` here; {help}"
                )));
            }
            if self.0[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Problem::bad_request(format!("`{name}` is given twice")));
            }
            Ok(())
        })
    }

    /// Returns a parameter's value, even if that is empty.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.given(name).filter(|value| !value.is_empty())
    }

    /// Parses a parameter's value. `expected` completes "it must be ...".
    pub fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, Problem> {
        let parsed = self.text(name).map(str::parse).transpose();
        parsed.map_err(|_| Problem::bad_request(format!("`{name}` must be {expected}")))
    }

    pub fn time(&self, name: &str) -> Result<Option<i64>, Problem> {
        self.parsed(name, "a time in epoch milliseconds")
    }
}
