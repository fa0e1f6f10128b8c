//! Tests of the limits on connections.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use openssl::ssl::SslAcceptor;
use tokio::runtime::Runtime;
use weir_pipeline::config::Tls;
use weir_test_support::{Authority, PATIENCE as LONG, wait_until};

use super::{HEAD_BYTES, Limits, Listener};
use crate::tls;

const SHORT: Duration = Duration::from_millis(200);

/// With room for one connection, and one spare.
fn server(idle_timeout: Duration, acceptor: Option<SslAcceptor>) -> (Runtime, SocketAddr) {
    let runtime = Runtime::new().unwrap();
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let listener = Listener {
        router: Router::new()
            .route("/large", get(async || vec![0_u8; 64 << 20]))
            .fallback("served"),
        when_crowded: Router::new().fallback("crowded"),
        acceptor,
        limits: Limits {
            connections: 1,
            spare_connections: 1,
            subscriptions: 1,
            idle_timeout,
            spare_timeout: idle_timeout,
        },
    };
    runtime.block_on(async { listener.spawn(socket) }).unwrap();
    (runtime, address)
}

fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(LONG)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn ask(address: SocketAddr, header: &str) -> String {
    let mut answer = Vec::new();
    let request = format!("GET / HTTP/1.1\r\nconnection: close\r\nx: {header}\r\n\r\n");
    // A server that has not read it all resets the connection after its answer.
    drop(send(address, &request).read_to_end(&mut answer));
    String::from_utf8(answer).unwrap()
}

#[test]
fn a_head_may_be_only_so_large() {
    let (_runtime, address) = server(LONG, None);
    assert!(ask(address, &"x".repeat(HEAD_BYTES - 100)).starts_with("HTTP/1.1 200"));
    assert!(ask(address, &"x".repeat(HEAD_BYTES)).starts_with("HTTP/1.1 431"));
}

#[test]
fn connections_beyond_the_limit_are_told_so() {
    let (_runtime, address) = server(LONG, None);
    let first = send(address, "");
    assert!(ask(address, "").ends_with("crowded"));
    drop(first);
    wait_until("its seat to be free", || ask(address, "").ends_with("served"));
}

#[test]
fn a_client_that_stops_sending_is_dropped() {
    let authority = Authority::new();
    let issued = authority.issue("server");
    let files = Tls { cert: issued.certificate.clone(), key: issued.key.clone(), ca: None };
    let acceptor = tls::load(&files).unwrap().0;
    for (acceptor, text) in
        [(None, ""), (None, "GET / HT"), (None, "GET / HTTP/1.1\r\n\r\n"), (Some(acceptor), "")]
    {
        let (_runtime, address) = server(SHORT, acceptor);
        send(address, text).read_to_end(&mut Vec::new()).expect("the server to hang up");
    }
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let (_runtime, address) = server(5 * SHORT, None);
    let mut stalled = send(address, "GET /large HTTP/1.1\r\n\r\n");
    stalled.read_exact(&mut [0]).unwrap();
    wait_until("its seat to be free", || ask(address, "").ends_with("served"));
}
