//! An OAuth server's token endpoint, with TLS. Its tokens are unsigned JWTs, whose expiry and
//! scope the broker checks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::json;
use weir_test_support::{Identity, PATIENCE};

use super::{PASSWORD, TRUSTED};

const MOST_REQUESTS: usize = 1000;

pub struct TokenEndpoint {
    pub url: String,
    /// Each with its end.
    issued: Arc<Mutex<Vec<(String, SystemTime)>>>,
}

impl TokenEndpoint {
    /// Answers 503 to its first `outage` requests.
    pub fn start(identity: &Identity, life: Duration, outage: usize) -> Self {
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_private_key_file(&identity.key, SslFiletype::PEM).unwrap();
        tls.set_certificate_chain_file(&identity.certificate).unwrap();
        let (tls, listener) = (tls.build(), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("https://{}/token", listener.local_addr().unwrap());
        let endpoint = Self { url, issued: Arc::default() };
        let issued = Arc::clone(&endpoint.issued);
        thread::spawn(move || {
            for (number, stream) in listener.incoming().take(MOST_REQUESTS).flatten().enumerate() {
                stream.set_read_timeout(Some(PATIENCE)).unwrap();
                let Ok(mut stream) = tls.accept(stream) else { continue };
                let Ok((head, form)) = read_request(&mut stream) else { continue };
                let (status, body) = match scope(&head, &form) {
                    _ if number < outage => (503, json!({})),
                    // As careless servers do, it repeats what it was sent.
                    None => (401, json!({ "error": "invalid_client", "error_description": head })),
                    Some(scope) => {
                        let end = SystemTime::now() + life;
                        issued.lock().unwrap().push((token(&scope, end), end));
                        (
                            200,
                            json!({ "access_token": token(&scope, end), "expires_in": life.as_secs() }),
                        )
                    }
                };
                let body = body.to_string();
                let length = body.len();
                let _ =
                    write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}");
            }
        });
        endpoint
    }

    pub fn issued(&self) -> Vec<(String, SystemTime)> {
        self.issued.lock().unwrap().clone()
    }
}

pub fn basic_credentials(secret: &str) -> String {
    STANDARD.encode(format!("{TRUSTED}:{secret}"))
}

fn read_request(stream: impl Read) -> io::Result<(String, String)> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let form = io::read_to_string(stream.take(length.unwrap_or(0)))?;
    Ok((head, form))
}

/// `None` unless it is the client-credentials grant, for the one known client.
fn scope(head: &str, form: &str) -> Option<String> {
    let is_known =
        head.contains(&format!("authorization: Basic {}\r", basic_credentials(PASSWORD)));
    let scope = form.strip_prefix("grant_type=client_credentials&scope=")?;
    (is_known && head.starts_with("POST /token ")).then(|| scope.replace("%20", " "))
}

fn token(scope: &str, end: SystemTime) -> String {
    let exp = end.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
    let scopes: Vec<_> = scope.split(' ').collect();
    let parts = [json!({ "alg": "none" }), json!({ "sub": TRUSTED, "exp": exp, "scope": scopes })];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
