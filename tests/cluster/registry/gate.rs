//! Stands before the registry, as a proxy with TLS and a password would, and fails on request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use parking_lot::Mutex;
use weir_test_support::{Authority, PATIENCE};

use super::Registry;

pub const PASSWORD: &str = "c0rrect-h0rse";

#[derive(Clone, Copy)]
pub enum Mode {
    Open,
    HangsUp,
    /// With a status and a body.
    Answers(u16, &'static str),
}

pub struct Gate {
    port: u16,
    authority: Authority,
    state: Arc<Mutex<State>>,
}

struct State {
    mode: Mode,
    paths: Vec<String>,
}

impl Gate {
    /// Its thread ends with the test binary.
    pub fn start() -> Self {
        let authority = Authority::new();
        let identity = authority.issue("registry");
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_certificate_chain_file(identity.certificate).unwrap();
        tls.set_private_key_file(identity.key, SslFiletype::PEM).unwrap();
        let (tls, listener) = (tls.build(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State { mode: Mode::Open, paths: Vec::new() }));
        let (shared, registry) = (Arc::clone(&state), Registry::shared());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                serve(&tls, connection, &shared, registry);
            }
        });
        Self { port, authority, state }
    }

    /// The pipeline's `schema_registry`. Its first URL leads nowhere.
    pub fn settings(&self) -> String {
        let (dead, ca) = (weir_test_support::free_port(), self.authority.certificate());
        let urls = format!("https://127.0.0.1:{dead},https://127.0.0.1:{}", self.port);
        format!(
            "schema_registry: {{ url: '{urls}', username: me, password: {PASSWORD}, ca: {ca:?} }}"
        )
    }

    pub fn set(&self, mode: Mode) {
        self.state.lock().mode = mode;
    }

    /// How many requests it has passed on whose path has this ending.
    pub fn passed(&self, ending: &str) -> usize {
        self.state.lock().paths.iter().filter(|path| path.ends_with(ending)).count()
    }
}

fn serve(
    tls: &SslAcceptor,
    connection: TcpStream,
    state: &Mutex<State>,
    registry: &Registry,
) -> Option<()> {
    connection.set_read_timeout(Some(PATIENCE)).ok()?;
    let mut stream = BufReader::new(tls.accept(connection).ok()?);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").map_or(0, |size| size.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ');
    let (method, path) = (words.next()?, words.next()?);

    let credentials = STANDARD.encode(format!("me:{PASSWORD}"));
    let mode = state.lock().mode;
    let (status, answer) = match mode {
        Mode::HangsUp => return None,
        _ if header("authorization: Basic ") != Some(&credentials) => (401, String::new()),
        Mode::Answers(status, answer) => (status, answer.to_owned()),
        Mode::Open => {
            state.lock().paths.push(path.to_owned());
            let request =
                registry.http.request(method.parse().ok()?, format!("{}{path}", registry.url));
            let request = request.header("content-type", header("content-type: ").unwrap_or("*/*"));
            let response = request.body(body).send().ok()?;
            (response.status().as_u16(), response.text().ok()?)
        }
    };
    let head =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}", answer.len());
    write!(stream.get_mut(), "{head}\r\n\r\n{answer}").ok()
}
