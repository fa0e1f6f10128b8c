//! Where a new owner's state comes from: a peer, or failing that the changelog.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;
use weir_test_support::{Instance, Launch, Record, wait_for, wait_until};

use crate::app::{App, query, ready, restores, stop};
use crate::scaling::{await_spread, status};

const TABLE: &str = "nodes: { rows: { table: IN } }";

/// Row N is N, except that every third is deleted afterwards, and the one after it negated.
fn value(row: i64) -> Option<i64> {
    [None, Some(-row), Some(row)][row as usize % 3]
}

fn loaded(app: &App<'_>, launch: &Launch, rows: i64) -> Instance {
    let record = |row: i64, value: Option<i64>| Record {
        value: value.map(|value| value.to_string().into_bytes()),
        ..Record::new(format!("row-{row}"), "")
    };
    let instance = launch.start();
    let changed = (0..rows).filter(|&row| row < 300 && value(row) != Some(row));
    let mut sent = 0;
    // Apart, so that the changelog has both.
    for records in [
        (0..rows).map(|row| record(row, Some(row))).collect::<Vec<_>>(),
        changed.map(|row| record(row, value(row))).collect(),
    ] {
        sent += records.len() as i64;
        app.send_to(&app.input, records);
        wait_until("the rows to be committed", || {
            app.broker.committed_offsets(&app.name, &app.input).iter().flatten().sum::<i64>()
                == sent
        });
    }
    ready(instance)
}

#[track_caller]
fn assert_has_rows(instance: &Instance, rows: i64) {
    for row in (0..30).chain(rows - 10..rows) {
        let path = format!("/v1/stores/rows/keys/row-{row}");
        match if row < 300 { value(row) } else { Some(row) } {
            Some(value) => assert_eq!(query(instance, &path)["value"], json!(value)),
            None => wait_until("a deleted row to be absent", || {
                let status = instance.get(&path).status;
                assert_ne!(status, 200, "row {row} is back");
                status == 404
            }),
        }
    }
}

fn assert_nothing_in_transit(app: &App<'_>) {
    for instance in ["a", "b"] {
        let scratch = app.state_dir(instance).join(&app.name).join("task-scratch");
        wait_until("the copies' files to go", || {
            fs::read_dir(&scratch).into_iter().flatten().next().is_none()
        });
    }
}

/// Has `answer` deal with the first request for a copy, given its path, and refuses the others.
fn impersonate(listener: TcpListener, answer: impl FnOnce(&str, TcpStream) + Send + 'static) {
    thread::spawn(move || {
        let request = listener.incoming().take(10_000).find_map(|connection| {
            let connection = connection.unwrap();
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first()?.split(' ').nth(1)?;
            path.ends_with("/state").then(|| (path.to_owned(), connection))
        });
        drop(listener);
        let (path, connection) = request.unwrap();
        answer(&path, connection);
    });
}

/// The address and the key with which a peer would call the application's only instance.
fn as_peer(app: &App<'_>, instance: &Instance) -> (String, String) {
    (instance.address().to_owned(), app.peer_key(None))
}

/// The whole response, with no chunked encoding.
fn raw_get((address, key): &(String, String), path: &str) -> Vec<u8> {
    let (mut connection, mut response) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(connection, "GET {path} HTTP/1.0\r\nweir-peer-key: {key}\r\n\r\n").unwrap();
    connection.read_to_end(&mut response).unwrap();
    response
}

/// The donor's peers reach `listener` in its place.
fn behind_a_listener(app: &App<'_>, rows: i64) -> (Instance, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (loaded(app, &app.launch("a").arg("--advertise").arg(address), rows), listener)
}

/// Has a newcomer take one task and fail to copy it, then all. Returns its log.
fn fall_back(app: &App<'_>, donor: Instance, rows: i64) -> String {
    let mut heir = app.launch("b").start();
    heir.wait_for_log("cannot copy the state of a peer");
    heir.wait_for_log(" running ");
    assert_nothing_in_transit(app);
    stop(donor);
    await_spread([(&heir, 2)]);
    assert_has_rows(&heir, rows);
    let log = heir.log();
    assert_eq!(
        restores(&log, "rows").iter().filter(|restore| restore.from == 0).count(),
        2,
        "{log}"
    );
    log
}

#[test]
fn a_newcomer_copies_from_the_former_owner_with_the_token() {
    const ROWS: i64 = 4000;
    let app = App::new(2, &format!("http: {{ token: '${{TOKEN}}' }}\n{TABLE}"));
    let donor = loaded(&app, &app.launch("a").env("TOKEN", "sesame"), ROWS);
    assert_eq!(donor.get("/v1/peer/tasks/0/state").status, 401);
    let mut heir = app.launch("b").env("TOKEN", "sesame").start();
    heir.wait_for_log(" running ");
    let log = heir.log();
    assert!(log.contains("copied the state of a peer"), "{log}");
    assert!(restores(&log, "rows").iter().all(|it| it.from > 0 && it.records == 0), "{log}");
    assert_nothing_in_transit(&app);

    // The copy is now the heir's own state.
    stop(heir);
    stop(donor);
    let text = fs::read_to_string(app.file()).unwrap();
    fs::write(app.file(), text.replace("http: { token: '${TOKEN}' }", "")).unwrap();
    let heir = ready(app.launch("b").start());
    assert_has_rows(&heir, ROWS);
    assert_eq!(restores(&heir.log(), "rows").iter().filter(|it| it.records == 0).count(), 1);
}

#[test]
fn a_damaged_copy_gives_way_to_a_restore_in_bulk() {
    const ROWS: i64 = 210_000;
    let app = App::new(2, &format!("cache_memory: 64MiB\n{TABLE}"));
    let (donor, listener) = behind_a_listener(&app, ROWS);
    let address = as_peer(&app, &donor);
    impersonate(listener, move |path, mut connection| {
        let mut response = raw_get(&address, path);
        let middle = response.len() / 2;
        response[middle] ^= 1;
        drop(connection.write_all(&response));
    });
    let log = fall_back(&app, donor, ROWS);
    assert!(log.contains("does not match its checksum"), "{log}");
}

#[test]
fn a_copy_of_another_topics_state_is_refused() {
    const ROWS: i64 = 4000;
    let [app, other] = [(); 2].map(|()| App::new(2, TABLE));
    let (donor, listener) = behind_a_listener(&app, ROWS);
    let stranger = loaded(&other, &other.launch("a"), ROWS);
    let address = as_peer(&other, &stranger);
    impersonate(listener, move |path, mut to| drop(to.write_all(&raw_get(&address, path))));
    let log = fall_back(&app, donor, ROWS);
    assert!(log.contains("another cluster, or another topic"), "{log}");
}

#[test]
fn a_slow_copy_shows_its_progress_holds_up_no_other_task_and_may_break_off() {
    const ROWS: i64 = 8000;
    let app = App::new(4, TABLE);
    let (donor, listener) = behind_a_listener(&app, ROWS);
    let (address, (break_off, told)) = (as_peer(&app, &donor), mpsc::channel::<()>());
    impersonate(listener, move |path, mut connection| {
        let response = raw_get(&address, path);
        let (first_half, rest) = response.split_at(response.len() / 2);
        connection.write_all(first_half).unwrap();
        // Often enough not to count as stalled.
        let pause = || told.recv_timeout(Duration::from_millis(100));
        for &byte in rest.iter().take_while(|_| pause() == Err(RecvTimeoutError::Timeout)) {
            connection.write_all(&[byte]).unwrap();
        }
    });
    let mut heir = app.launch("b").start();
    let restore = wait_for("one task to run while the other is copied", || {
        let (all, id) = status(&heir);
        all.iter().find(|task| task["instance"] == id && task["phase"] == "running")?;
        let restore = heir.get("/v1/status").json()["moves"][0]["restore"].clone();
        restore["source"].as_str()?.starts_with("the peer at ").then_some(restore)
    });
    assert!(restore["done"].as_u64().unwrap() < restore["total"].as_u64().unwrap(), "{restore}");

    drop(break_off);
    heir.wait_for("both tasks to run", |it| {
        (it.log().matches(" running ").count() > 1).then_some(())
    });
    stop(donor);
    await_spread([(&heir, 4)]);
    assert_has_rows(&heir, ROWS);
    assert_nothing_in_transit(&app);
}
