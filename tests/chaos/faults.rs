//! The faults that several scenarios cause. Each leaves three instances at work.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;

use weir_test_support::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use weir_test_support::{PATIENCE, Process, wait_for};

use crate::rig::Api::{AddOffsetsToTxn, EndTxn, Produce};
use crate::rig::Point::{After, Before};
use crate::rig::{Caught, Cluster, PARTITIONS, Point, count_in};
use crate::workloads::{KEYS, key};

/// What a broker says to a request from a producer that has been replaced.
pub const INVALID_PRODUCER_EPOCH: i16 = 47;

/// A stranger's open transaction, which keeps readers from all that is written after it.
pub struct Blocker(BaseProducer);

impl Blocker {
    pub fn in_topic(cluster: &Cluster, topic: &str) -> Self {
        let mut config = cluster.broker.client_config();
        config.set("transactional.id", format!("blocker-of-{topic}"));
        config.set("transaction.timeout.ms", (4 * PATIENCE).as_millis().to_string());
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        for partition in 0..PARTITIONS.into() {
            let record = BaseRecord::to(topic).key("k0").payload("0").partition(partition);
            producer.send(record).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        Self(producer)
    }

    pub fn release(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}

/// Stops the instance's next commit there.
#[track_caller]
pub fn catch_commit(cluster: &Cluster, instance: usize, point: Point) -> Caught {
    let naming = if matches!(point, Before(Produce) | After(Produce)) { ".changelog" } else { "" };
    cluster.links[instance].trap(point, naming).wait()
}

/// The others take over. Only then does the dead instance's last request reach the broker.
#[track_caller]
pub fn kill_in_commit(cluster: &mut Cluster, victim: usize, point: Point) {
    let caught = catch_commit(cluster, victim, point);
    cluster.kill(victim);
    let last_request = caught.cut();
    cluster.catch_up();
    if matches!(point, Before(_)) {
        last_request.arrive();
    }
    cluster.start_all();
}

/// Cuts the connection with EndTxn, or its answer, on the way.
#[track_caller]
pub fn lose_end_txn(cluster: &mut Cluster, victim: usize, point: Point) {
    let caught = catch_commit(cluster, victim, point);
    let sent_again = cluster.links[victim].trap(Before(EndTxn), "");
    drop(caught);
    sent_again.wait().pass();
    cluster.await_commits();
}

/// KAFKA-17754: the client sends EndTxn again, and the first copy arrives in the middle of the next
/// transaction, whose records are written and whose offsets are not. Then the instance dies.
#[track_caller]
pub fn delay_end_txn(cluster: &mut Cluster, victim: usize) {
    let caught = catch_commit(cluster, victim, Before(EndTxn));
    let next_commit = cluster.links[victim].trap(Before(AddOffsetsToTxn), "");
    let (first_copy, next_commit) = (caught.cut(), next_commit.wait());
    assert_eq!(first_copy.arrive(), INVALID_PRODUCER_EPOCH, "half a transaction was committed");
    cluster.kill(victim);
    drop(next_commit);
    cluster.start_all();
}

#[track_caller]
pub fn freeze_in_commit(cluster: &mut Cluster, victim: usize, point: Point) {
    freeze_during(cluster, victim, point, |_| {});
}

/// Freezes an instance until the others have counted on, and has queries waiting when it wakes.
#[track_caller]
pub fn freeze_during(cluster: &mut Cluster, victim: usize, point: Point, wait: fn(&mut Cluster)) {
    let caught = catch_commit(cluster, victim, point);
    freeze(cluster.instance(victim));
    let (logged, commits) = (cluster.instance(victim).log().len(), cluster.links[victim].commits());
    caught.pass();

    wait(cluster);
    let inherited = counts(cluster, victim);
    let floors = wait_for("the others to count on", || {
        let now = counts(cluster, victim);
        now.iter().zip(&inherited).all(|(now, inherited)| now > inherited).then_some(now)
    });
    assert_eq!(cluster.links[victim].commits(), commits, "it was not frozen in its commit");

    let address = cluster.instance(victim).address().to_owned();
    let queries: Vec<_> = (0..KEYS).map(|number| ask(&address, number)).collect();
    cluster.instance(victim).signal(libc::SIGCONT);
    for (mut query, floor) in queries.into_iter().zip(floors) {
        let mut answer = String::new();
        query.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        let count = count_in(head.split(' ').nth(1).unwrap().parse().unwrap(), body);
        assert!(count.is_none_or(|count| count >= floor), "{body}, after {floor}");
    }
    cluster.instance(victim).wait_for("it to learn of its eviction", |process| {
        let log = &process.log()[logged..];
        (log.contains("a commit failed") && log.contains("evicted")).then_some(())
    });
    cluster.await_commits();
}

/// Returns once every thread has stopped.
pub fn freeze(process: &mut Process) {
    process.signal(libc::SIGSTOP);
    let (mut info, options) =
        (MaybeUninit::uninit(), libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT);
    // SAFETY: the call writes only to `info`, and leaves the child unreaped.
    assert_eq!(unsafe { libc::waitid(libc::P_PID, process.id(), info.as_mut_ptr(), options) }, 0);
}

/// Every key's count, from the instances that are not frozen.
fn counts(cluster: &mut Cluster, frozen: usize) -> Vec<u64> {
    let count = |number| {
        let path = format!("/v1/stores/counts/keys/{}", key(number));
        cluster.wait_for(&path, |cluster| {
            let others = cluster.running().filter(|&(at, _)| at != frozen);
            let mut answers = others.filter_map(|(_, instance)| instance.try_get(&path));
            answers.find_map(|answer| count_in(answer.status, &answer.body))
        })
    };
    (0..KEYS).map(count).collect()
}

/// The kernel takes the request even for a frozen process.
fn ask(address: &str, number: usize) -> TcpStream {
    let mut query = TcpStream::connect(address).unwrap();
    query.set_read_timeout(Some(PATIENCE)).unwrap();
    let path = format!("/v1/stores/counts/keys/{}", key(number));
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    query.write_all(request.as_bytes()).unwrap();
    query
}
