//! The options by which a command reaches a running instance.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use reqwest::blocking::{Client, ClientBuilder, Response};
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;
use weir_common::Error;
use weir_http::client::{self, Trust};

/// Longer than an instance takes over any request.
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The options by which a command reaches an instance.
#[derive(clap::Args)]
#[group(id = "remote")]
#[command(next_help_heading = "Connection")]
pub struct Options {
    /// Any instance of the application
    #[arg(long, env = "WEIR_URL", hide_env_values = true, default_value = "http://127.0.0.1:7080")]
    url: String,
    /// The pipeline's `http.token`. Prefer the variable: other users can see arguments
    #[arg(long, env = "WEIR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The certificates to trust, in PEM form [default: the system's]
    #[arg(long, env = "WEIR_CA", hide_env_values = true, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// How long to keep asking while a partition moves or restores
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    wait: u32,
}

/// A client of one running instance.
pub struct Remote {
    client: Client,
    base: Url,
    wait: Duration,
}

impl Options {
    pub fn connect(self) -> Result<Remote, Error> {
        let has_scheme = self.url.contains("://");
        let scheme = if self.ca.is_some() { "https" } else { "http" };
        let url = if has_scheme { self.url } else { format!("{scheme}://{}", self.url) };
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password(), url.query()) == ("", None, None)
        };
        // The text is not repeated, since it may hold a password.
        let base = (Url::parse(&url).ok().filter(is_plain)).ok_or_else(|| {
            Error::invalid("--url must be like http://HOST:PORT or https://HOST:PORT")
        })?;
        if self.ca.is_some() && base.scheme() == "http" {
            return Err(Error::invalid("--ca needs a --url that starts with https://"));
        }
        let trust =
            self.ca.map(|ca| Trust::only(&ca, "--ca")).transpose().map_err(Error::invalid)?;
        let token = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let builder = ClientBuilder::from(client::builder(token, trust).map_err(Error::invalid)?);
        let client =
            builder.timeout(TIMEOUT).build().map_err(|error| anyhow!(client::cause(&error)))?;
        Ok(Remote { client, base, wait: Duration::from_secs(self.wait.into()) })
    }
}

impl Remote {
    /// Returns how long to keep asking.
    pub fn patience(&self) -> Duration {
        self.wait
    }

    /// Makes a request, and returns its 200 answer with the body yet to be read.
    pub fn open(&self, path: &[&str], query: &[(&str, String)]) -> Result<Response, Error> {
        let mut url = self.base.clone();
        let give_up_at = Instant::now() + self.wait;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        loop {
            let response = self.client.get(url.clone()).query(query).send();
            let response = response.map_err(|error| self.unreachable(&error))?;
            let status = response.status();
            if status == StatusCode::OK {
                return Ok(response);
            }
            let body = response.bytes().unwrap_or_default();
            let reason = client::refusal(status, &body);
            let is_about_key = serde_json::from_slice::<serde_json::Value>(&body)
                .is_ok_and(|body| body["error"]["code"] == "no_such_key");
            match status {
                StatusCode::SERVICE_UNAVAILABLE if Instant::now() < give_up_at => {
                    thread::sleep(RETRY_AFTER)
                }
                StatusCode::UNAUTHORIZED => {
                    return Err(Error::invalid(
                        "set WEIR_TOKEN or --token to the pipeline's `http.token`",
                    ));
                }
                _ if status.is_client_error() && !is_about_key => {
                    return Err(Error::invalid(reason));
                }
                _ => return Err(anyhow!(reason).into()),
            }
        }
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<T, Error> {
        let body = self.open(path, query)?.bytes().map_err(|error| self.unreachable(&error))?;
        let foreign = |_| anyhow!("{} does not answer as an instance of weir does", self.base);
        Ok(serde_json::from_slice(&body).map_err(foreign)?)
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let help = match (error.is_connect(), self.base.scheme()) {
            _ if error.is_timeout() => "",
            (true, "http") => "; is `weir run` there? If not, give --url",
            (true, _) => "; check --url and --ca",
            (false, "http") => "; if the pipeline has `http.tls`, use https://",
            (false, _) => "",
        };
        anyhow!("cannot ask {}: {}{help}", self.base, client::cause(error)).into()
    }
}
