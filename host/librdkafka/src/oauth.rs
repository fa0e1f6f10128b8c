//! Fetches OAUTHBEARER tokens by OAuth 2's client-credentials grant (RFC 6749, section 4.4).
//!
//! librdkafka has this too, under the same property names, but only when it is linked with curl.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rdkafka::bindings as sys;
use reqwest::blocking::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use serde_json::Value;
use weir_kafka::KafkaError;

use crate::codes::OK;
use crate::native::{c_string, text};

const METHOD: &str = "sasl.oauthbearer.method";
const GRANT: &str = "sasl.oauthbearer.grant.type";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const ID: [&str; 2] =
    ["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
const SECRET: [&str; 2] =
    ["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const CA_FILE: &str = "https.ca.location";
const CA_TEXT: &str = "https.ca.pem";
/// The properties that this module reads. librdkafka would refuse them, so it never sees them.
pub const PROPERTIES: [&str; 11] =
    [METHOD, GRANT, URL, ID[0], ID[1], SECRET[0], SECRET[1], SCOPE, EXTENSIONS, CA_FILE, CA_TEXT];

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a failed request is remembered, so that clients that queue for a token do not each wait
/// for a failure of their own.
const FAILURE_SERVES_FOR: Duration = Duration::from_secs(1);
const LARGEST_ANSWER: u64 = 1 << 20;
/// The longest life of a token, which keeps its expiry within what librdkafka can count.
const LONGEST_LIFE_MS: f64 = 365.0 * 24.0 * 3600.0 * 1000.0;

/// A mistake in an OAuth property of the `kafka` section. It never shows a value.
#[derive(Debug, thiserror::Error)]
#[error("the Kafka property `{property}` {problem}")]
pub struct PropertyError {
    pub property: &'static str,
    problem: String,
}

/// Fetches tokens from the endpoint. One token at a time serves all clients.
pub struct TokenProvider {
    url: Url,
    id: String,
    secret: String,
    scope: Option<String>,
    /// The SASL extensions, as names and values in turn.
    extensions: Vec<CString>,
    authorities: Vec<Certificate>,
    latest: Mutex<Option<(Result<Token, KafkaError>, Instant)>>,
}

#[derive(Clone)]
struct Token {
    value: CString,
    expires_at_ms: i64,
    life: Duration,
}

impl TokenProvider {
    /// Reads the OAuth properties. Returns `None` unless they choose OAUTHBEARER with a token
    /// endpoint.
    pub fn new(properties: &BTreeMap<String, String>) -> Result<Option<Self>, PropertyError> {
        let get = |name: &str| properties.get(name).filter(|value| !value.is_empty()).cloned();
        let is = |name: &str, wanted: &str| {
            get(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
        };
        let invalid = |property, problem: &str| PropertyError { property, problem: problem.into() };
        let mut mechanisms = ["sasl.mechanism", "sasl.mechanisms"].into_iter();
        let uses_sasl =
            is("security.protocol", "sasl_ssl") || is("security.protocol", "sasl_plaintext");
        let Some(mechanism) = mechanisms.find(|name| uses_sasl && is(name, "OAUTHBEARER")) else {
            return Ok(None);
        };
        if get(URL).is_none() && is("enable.sasl.oauthbearer.unsecure.jwt", "true") {
            return Ok(None);
        }
        for (name, only) in [(METHOD, "oidc"), (GRANT, "client_credentials")] {
            if get(name).is_some() && !is(name, only) {
                return Err(invalid(name, &format!("can only be `{only}`")));
            }
        }
        let require = |names: &[&str]| {
            let missing = || invalid(mechanism, &format!("also needs `{}`", names[0]));
            names.iter().find_map(|name| get(name)).ok_or_else(missing)
        };
        let url = Url::parse(&require(&[URL])?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let extensions = parse_extensions(&get(EXTENSIONS).unwrap_or_default());
        Ok(Some(Self {
            url: url.ok_or_else(|| invalid(URL, "must start with https:// or http://"))?,
            id: require(&ID)?,
            secret: require(&SECRET)?,
            scope: get(SCOPE),
            extensions: extensions.ok_or_else(|| invalid(EXTENSIONS, "must be like a=1,b=2"))?,
            authorities: authorities(get(CA_FILE), get(CA_TEXT))?,
            latest: Mutex::default(),
        }))
    }

    /// Returns the latest token until half of its life is over, and then fetches another.
    /// librdkafka asks again when a fifth is left, and so gets a new one.
    fn current(&self) -> Result<Token, KafkaError> {
        let mut latest = self.latest.lock();
        let serves = |(outcome, at): &(Result<Token, KafkaError>, Instant)| {
            at.elapsed() < outcome.as_ref().map_or(FAILURE_SERVES_FOR, |token| token.life / 2)
        };
        let kept = latest.take().filter(serves);
        latest.insert(kept.unwrap_or_else(|| (self.request(), Instant::now()))).0.clone()
    }

    fn request(&self) -> Result<Token, KafkaError> {
        // The rest of the URL may hold a secret.
        let endpoint = format!("the token endpoint at {}", self.url.origin().ascii_serialization());
        let (status, answer) = self.post().map_err(|error| {
            let reason = format!("{error:#}");
            if reason.contains("certificate verify failed") {
                let cause = format!("the certificate of {endpoint} is untrusted");
                return KafkaError::Fatal(format!("{cause}; check `{CA_FILE}` ({reason})"));
            }
            KafkaError::Retriable(format!("{endpoint} does not answer: {reason}"))
        })?;
        if status.is_success() {
            let token = read_token(&answer, jiff::Timestamp::now().as_millisecond());
            return token.map_err(|flaw| KafkaError::Fatal(format!("{endpoint} {flaw}")));
        }
        // Free text from the server could repeat what it was sent.
        let is_code = |code: &&str| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        let code = answer["error"].as_str().filter(is_code).unwrap_or("no reason given");
        let is_passing =
            matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        if status.is_server_error() || is_passing {
            return Err(KafkaError::Retriable(format!("{endpoint} answered {status}")));
        }
        Err(KafkaError::Fatal(format!(
            "{endpoint} refused this client ({status}, {code}); check `{}`, `{}`, the scope and \
             the URL",
            ID[0], SECRET[0]
        )))
    }

    fn post(&self) -> anyhow::Result<(StatusCode, Value)> {
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if matches!(self.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        if !self.authorities.is_empty() {
            client = client.tls_certs_only(self.authorities.clone());
        }
        let mut form = String::from("grant_type=client_credentials");
        if let Some(scope) = &self.scope {
            form += "&scope=";
            form.extend(utf8_percent_encode(scope, NON_ALPHANUMERIC));
        }
        let client = client.build()?;
        let request = (client.post(self.url.clone()))
            .basic_auth(&self.id, Some(&self.secret))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let response = request.body(form).send().map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let mut body = Vec::new();
        response.take(LARGEST_ANSWER).read_to_end(&mut body).context("its answer broke off")?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}

fn parse_extensions(list: &str) -> Option<Vec<CString>> {
    let mut parts = Vec::new();
    for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=')?;
        parts.extend([CString::new(name.trim()).ok()?, CString::new(value.trim()).ok()?]);
    }
    Some(parts)
}

/// Returns the certificate authorities to trust. An empty list stands for those of the system.
fn authorities(
    file: Option<String>,
    text: Option<String>,
) -> Result<Vec<Certificate>, PropertyError> {
    let (property, pem) = match (file, text) {
        (Some(path), _) if path != "probe" => (CA_FILE, fs::read(path)),
        (_, Some(text)) => (CA_TEXT, Ok(text.into_bytes())),
        _ => return Ok(Vec::new()),
    };
    let invalid = |problem| PropertyError { property, problem };
    let pem = pem.map_err(|error| invalid(format!("names no readable file: {error}")))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| invalid("gives no certificate in PEM form".into()))
}

/// Reads the endpoint's answer. The token ends at the earlier of `expires_in` and, if it is a JWT,
/// its `exp`.
fn read_token(answer: &Value, now_ms: i64) -> Result<Token, &'static str> {
    let value = answer["access_token"].as_str().ok_or("gave no `access_token`")?;
    // Some servers put the number in quotes.
    let ms = |seconds: &Value| {
        Some(1000.0 * seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?)
    };
    let claims = value.split('.').nth(1).and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok());
    let claims: Value = serde_json::from_slice(&claims.unwrap_or_default()).unwrap_or_default();
    let lives = [ms(&answer["expires_in"]), ms(&claims["exp"]).map(|end| end - now_ms as f64)];
    let life_ms = lives.into_iter().flatten().reduce(f64::min);
    let life_ms = life_ms.ok_or("did not say when its token expires")?.min(LONGEST_LIFE_MS) as i64;
    if life_ms <= 0 {
        return Err("gave a token that has expired by this machine's clock");
    }
    Ok(Token {
        value: CString::new(value).map_err(|_| "gave a token with a zero byte")?,
        expires_at_ms: now_ms + life_ms,
        life: Duration::from_millis(life_ms.unsigned_abs()),
    })
}

/// Gives a client the current token, which is fetched first if need be.
///
/// # Safety
/// `client` is live.
pub unsafe fn set_token(
    client: *mut sys::rd_kafka_t,
    tokens: &TokenProvider,
) -> Result<(), KafkaError> {
    let token = tokens.current()?;
    let mut extensions: Vec<_> = tokens.extensions.iter().map(|part| part.as_ptr()).collect();
    let principal = c_string(&tokens.id)?;
    let mut reason = [0; 512];
    // SAFETY: the caller's promise. All is copied, and the buffer stays terminated.
    unsafe {
        let code = sys::rd_kafka_oauthbearer_set_token(
            client,
            token.value.as_ptr(),
            token.expires_at_ms,
            principal.as_ptr(),
            extensions.as_mut_ptr(),
            extensions.len(),
            reason.as_mut_ptr(),
            reason.len(),
        );
        if code == OK { Ok(()) } else { Err(KafkaError::Fatal(text(reason.as_ptr()))) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_ends_at_the_earlier_of_the_times_given() {
        let jwt = format!("x.{}.y", URL_SAFE_NO_PAD.encode(r#"{"exp":160}"#));
        let end = |answer| read_token(&answer, 100_000).map(|token| token.expires_at_ms);
        assert_eq!(end(json!({ "access_token": "opaque", "expires_in": "30" })), Ok(130_000));
        assert_eq!(end(json!({ "access_token": jwt })), Ok(160_000));
        assert_eq!(end(json!({ "access_token": jwt, "expires_in": 3600 })), Ok(160_000));
        assert_eq!(end(json!({ "access_token": jwt, "expires_in": 10 })), Ok(110_000));
        assert!(end(json!({ "access_token": "x", "expires_in": 1e300 })).unwrap() < 1 << 40);
        for flawed in [
            json!({ "access_token": "x" }),
            json!({ "access_token": "x", "expires_in": -1 }),
            json!([]),
        ] {
            assert!(end(flawed).is_err());
        }
    }
}
