//! Who may call which route: tokens, the key that peers share, and the name that a request uses.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use openssl::ssl::SslAcceptor;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use weir_pipeline::config::Http;

use crate::client::{PEER_KEY, PeerClient};
use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::{Shared, tls};

/// A pipeline's `http` section, with its files read.
#[derive(Clone)]
pub struct Access {
    token: Option<String>,
    read_token: Option<String>,
    /// The origins whose pages may read stores.
    pub(super) cors: Vec<String>,
    /// Whether requests must name a known host. That is so when only loopback guards the server,
    /// which a web page can reach under a name of its own.
    checks_host: bool,
    pub(super) acceptor: Option<SslAcceptor>,
    /// The client with which this instance calls its peers.
    pub peers: Arc<PeerClient>,
}

impl Access {
    /// Reads the section's files, and checks that it guards the address `listen` unless `insecure`
    /// is set.
    pub fn new(http: &Http, listen: Option<SocketAddr>, insecure: bool) -> Result<Self, String> {
        let Http { token, read_token, cors, .. } = http.clone();
        let exposed = listen.filter(|address| !address.ip().to_canonical().is_loopback());
        if let Some(address) = exposed.filter(|_| token.is_none() && !insecure) {
            return Err(format!(
                "anyone who can reach {address} could read all state: set `http.token` in the \
                 pipeline, or pass --insecure"
            ));
        }
        if read_token.is_some() && (token.is_none() || token == read_token) {
            return Err("`http.read_token` needs an `http.token` that differs from it".into());
        }
        if token.is_none() && cors.iter().any(|origin| origin == "*") {
            return Err("with `*` in `http.cors`, any web page could read all state: name the \
                        origins, or set `http.token`"
                .into());
        }
        let (acceptor, trust) = http.tls.as_ref().map(tls::load).transpose()?.unzip();
        let peers = Arc::new(PeerClient::new(token.clone(), trust));
        let checks_host = token.is_none() && exposed.is_none();
        Ok(Self { token, read_token, cors, checks_host, acceptor, peers })
    }

    /// Whether the request may do more than read.
    fn authorize(&self, request: &Request) -> Result<bool, Problem> {
        let Some(token) = &self.token else { return Ok(true) };
        let offered = (request.headers().get(AUTHORIZATION))
            .and_then(|header| header.as_bytes().split_at_checked("Bearer ".len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        let is_offered = |token: &String| offered.is_some_and(|(_, it)| is_same(it, token));
        match (is_offered(token), self.read_token.as_ref().is_some_and(is_offered)) {
            (false, false) => Err(Problem::unauthorized()),
            (is_full, _) => Ok(is_full),
        }
    }

    fn authorize_fully(&self, request: &Request) -> Result<(), Problem> {
        let refusal = || Problem::forbidden("this needs `http.token`, and not `http.read_token`");
        self.authorize(request)?.then_some(()).ok_or_else(refusal)
    }
}

/// Compares digests, so that the time taken does not even tell the secret's length.
fn is_same(offered: &[u8], secret: &str) -> bool {
    Sha256::digest(offered)[..].ct_eq(&Sha256::digest(secret)[..]).into()
}

pub async fn either_token(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    service.access.authorize(&request)?;
    Ok(next.run(request).await)
}

/// Also takes `read_token` in the URL, since a browser's `EventSource` can set no header. URLs end
/// up in proxies' logs, so `token` itself is not taken there.
pub async fn subscriber(
    State(service): Shared,
    parameters: Parameters,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let offered = parameters.text("access_token").zip(service.access.read_token.as_deref());
    if !offered.is_some_and(|(offered, token)| is_same(offered.as_bytes(), token)) {
        service.access.authorize(&request)?;
    }
    Ok(next.run(request).await)
}

pub async fn full_token(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    service.access.authorize_fully(&request)?;
    Ok(next.run(request).await)
}

/// Admits only peers. Their key also tells them if this address has passed to another process.
pub async fn peers_alone(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    service.access.authorize_fully(&request)?;
    let offered = request.headers().get(PEER_KEY);
    if !offered.is_some_and(|it| is_same(it.as_bytes(), service.handle.roster().key())) {
        return Err(Problem::forbidden("only the application's instances may use this route"));
    }
    Ok(next.run(request).await)
}

pub async fn known_host(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // A browser always names the host.
    if let Some(host) = request.headers().get(HOST).filter(|_| service.access.checks_host)
        && !is_known(host.as_bytes(), &service.host)
    {
        return Err(Problem::forbidden(
            "without `http.token`, only `localhost`, a loopback address or the advertised name may \
             stand in the Host header",
        ));
    }
    Ok(next.run(request).await)
}

/// Whether `host` is a name of this instance. Ports are left aside, since a tunnel changes them.
fn is_known(host: &[u8], advertised: &str) -> bool {
    let name = |text: &[u8]| Some(Authority::try_from(text).ok()?.host().to_ascii_lowercase());
    name(host).is_some_and(|host| {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|it| it.to_canonical().is_loopback())
            || host.rsplit('.').next() == Some("localhost")
            || Some(host) == name(advertised.as_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_takes_a_token_or_consent() {
        let [local, open] = ["127.0.0.1:1", "0.0.0.0:1"].map(|address| address.parse().ok());
        let with_token = Http { token: Some("secret".into()), ..Http::default() };
        let refusal = |http, listen, insecure| Access::new(http, listen, insecure).err();
        let without = Http::default();
        assert_eq!(refusal(&without, local, false), None);
        assert!(refusal(&without, open, false).unwrap().contains("--insecure"));
        assert_eq!(refusal(&without, open, true), None);
        assert_eq!(refusal(&with_token, open, false), None);
    }

    #[test]
    fn a_read_token_needs_another_token_above_it() {
        let is_taken = |token: Option<&str>| {
            let token = token.map(Into::into);
            let read_token = Some("read".into());
            Access::new(&Http { token, read_token, ..Http::default() }, None, false).is_ok()
        };
        assert_eq!([None, Some("read"), Some("all")].map(is_taken), [false, false, true]);
    }

    #[test]
    fn any_origin_is_allowed_only_behind_a_token() {
        let open = Http { cors: vec!["*".into()], ..Http::default() };
        assert!(Access::new(&open, None, false).err().unwrap().contains("any web page"));
        assert!(Access::new(&Http { token: Some("secret".into()), ..open }, None, false).is_ok());
    }

    #[test]
    fn only_loopback_names_and_the_advertised_one_are_known() {
        let is_known = |host: &str| is_known(host.as_bytes(), "weir-0.weir:7080");
        let known =
            ["localhost", "LOCALHOST:1", "a.localhost", "127.0.0.2:9", "[::1]:1", "weir-0.weir"];
        assert!(known.into_iter().all(is_known));
        let others =
            ["", "example.test", "localhost.example.test", "127.0.0.1.example.test", "10.0.0.1"];
        assert!(!others.into_iter().any(is_known));
    }
}
