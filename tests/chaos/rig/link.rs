//! A loopback proxy between one process and the broker, which can stop a chosen request or answer.
//!
//! It puts its own port in place of the broker's in every answer, so the process knows no other way.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use memchr::memmem;
use parking_lot::Mutex;
use weir_test_support::PATIENCE;

/// By their numbers in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Heartbeat = 12,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// The client has sent the request, and the broker has not seen it.
    Before(Api),
    /// The broker has done what was asked, and the client has not heard.
    After(Api),
}

pub struct Link {
    shared: Arc<Shared>,
}

struct Shared {
    address: SocketAddr,
    broker: SocketAddr,
    traps: Mutex<Vec<Snare>>,
    fetch_delay: Mutex<Duration>,
    commits: AtomicUsize,
    /// By the number of their API.
    requests: Mutex<HashMap<i16, usize>>,
    closed: AtomicBool,
}

struct Snare {
    point: Point,
    naming: String,
    spared: usize,
    catch: Sender<Caught>,
}

pub struct Trap {
    point: Point,
    catch: Receiver<Caught>,
}

/// A message that waits in the link, and holds up those behind it. Dropping it cuts its connection.
pub struct Caught {
    request: Request,
    broker: SocketAddr,
    pass: Sender<()>,
}

/// A request that its sender has given up, and that is still in the network.
pub struct Stray {
    request: Request,
    broker: SocketAddr,
}

/// With its length in front, like every frame here.
#[derive(Clone)]
struct Request(Arc<Vec<u8>>);

impl Link {
    pub fn to(broker: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared = Arc::new(Shared {
            address: listener.local_addr().unwrap(),
            broker: broker.parse().unwrap(),
            traps: Mutex::default(),
            fetch_delay: Mutex::default(),
            commits: AtomicUsize::new(0),
            requests: Mutex::default(),
            closed: AtomicBool::new(false),
        });
        let link = Self { shared: Arc::clone(&shared) };
        thread::spawn(move || {
            let is_open = |_: &_| !shared.closed.load(Ordering::Relaxed);
            for client in listener.incoming().take_while(is_open).flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.serve(&client));
            }
        });
        link
    }

    pub fn address(&self) -> String {
        self.shared.address.to_string()
    }

    /// Catches the next message at `point` whose request holds the text `naming`.
    pub fn trap(&self, point: Point, naming: &str) -> Trap {
        self.trap_later(point, naming, 0)
    }

    /// The same, after letting `spared` of them through.
    pub fn trap_later(&self, point: Point, naming: &str, spared: usize) -> Trap {
        let (sender, catch) = mpsc::channel();
        self.shared.traps.lock().push(Snare {
            point,
            naming: naming.into(),
            spared,
            catch: sender,
        });
        Trap { point, catch }
    }

    /// Only those that bring entries, so that instances still start quickly.
    pub fn delay_fetches(&self, delay: Duration) {
        *self.shared.fetch_delay.lock() = delay;
    }

    pub fn requests(&self, api: Api) -> usize {
        self.shared.requests.lock().get(&(api as i16)).copied().unwrap_or(0)
    }

    /// How many transactions the broker has agreed to end.
    pub fn commits(&self) -> usize {
        self.shared.commits.load(Ordering::Relaxed)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::Relaxed);
        let _wake_the_listener = TcpStream::connect(self.shared.address);
    }
}

impl Shared {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let broker = &TcpStream::connect(self.broker)?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let unanswered = &Mutex::new(VecDeque::new());
        let hang_up = |_| [client, broker].map(|side| side.shutdown(Shutdown::Both).is_ok());
        thread::scope(|scope| {
            scope.spawn(|| hang_up(self.carry_requests(client, broker, unanswered)));
            hang_up(self.carry_answers(broker, client, unanswered));
        });
        Ok(())
    }

    fn carry_requests(
        &self,
        client: &TcpStream,
        mut broker: &TcpStream,
        unanswered: &Mutex<VecDeque<Request>>,
    ) -> io::Result<()> {
        loop {
            let request = Request(Arc::new(read_frame(client)?));
            *self.requests.lock().entry(number_at(&request.0, 4)).or_default() += 1;
            self.spring(&request, |point| matches!(point, Point::Before(api) if request.is(api)))?;
            unanswered.lock().push_back(request.clone());
            broker.write_all(&request.0)?;
        }
    }

    fn carry_answers(
        &self,
        broker: &TcpStream,
        mut client: &TcpStream,
        unanswered: &Mutex<VecDeque<Request>>,
    ) -> io::Result<()> {
        let [real, own] = [self.broker, self.address].map(endpoint);
        loop {
            let mut answer = read_frame(broker)?;
            let request = unanswered.lock().pop_front().expect("answers follow requests");
            if request.error_in(&answer) == 0 {
                self.commits.fetch_add(request.is(Api::EndTxn).into(), Ordering::Relaxed);
                self.spring(
                    &request,
                    |point| matches!(point, Point::After(api) if request.is(api)),
                )?;
            }
            if request.is(Api::Fetch) && memmem::find(&answer, br#"{"n":"#).is_some() {
                let delay = *self.fetch_delay.lock();
                thread::sleep(delay);
            }
            while let Some(at) = memmem::find(&answer, &real) {
                answer[at..at + own.len()].copy_from_slice(&own);
            }
            client.write_all(&answer)?;
        }
    }

    /// Waits while the message is caught, and fails if it is not to go on.
    fn spring(&self, request: &Request, is_here: impl Fn(Point) -> bool) -> io::Result<()> {
        let springs = |snare: &mut Snare| {
            is_here(snare.point)
                && memmem::find(&request.0, snare.naming.as_bytes()).is_some()
                && snare.spared.checked_sub(1).inspect(|&left| snare.spared = left).is_none()
        };
        let (pass, passed) = mpsc::channel();
        let catches = |snare: Snare| {
            let caught =
                Caught { request: request.clone(), broker: self.broker, pass: pass.clone() };
            snare.catch.send(caught).is_ok()
        };
        // A trap that nobody waits for any more must not take the place of a later one.
        if !self.traps.lock().extract_if(.., springs).any(catches) {
            return Ok(());
        }
        drop(pass);
        passed.recv().map_err(io::Error::other)
    }
}

impl Trap {
    #[track_caller]
    pub fn wait(self) -> Caught {
        let Ok(caught) = self.catch.recv_timeout(PATIENCE) else {
            panic!("nothing came to {:?}", self.point);
        };
        caught
    }

    pub fn poll(&self) -> Option<Caught> {
        self.catch.try_recv().ok()
    }
}

impl Caught {
    pub fn pass(self) {
        self.pass.send(()).expect("the connection waits");
    }

    pub fn cut(self) -> Stray {
        Stray { request: self.request, broker: self.broker }
    }
}

impl Stray {
    /// Returns the broker's error code.
    pub fn arrive(self) -> i16 {
        let mut broker = TcpStream::connect(self.broker).unwrap();
        broker.set_read_timeout(Some(PATIENCE)).unwrap();
        broker.write_all(&self.request.0).unwrap();
        self.request.error_in(&read_frame(&broker).unwrap())
    }
}

impl Request {
    fn is(&self, api: Api) -> bool {
        number_at(&self.0, 4) == api as i16
    }

    /// The last error code in a transaction's answer, in the versions that librdkafka speaks.
    /// Other answers count as 0.
    fn error_in(&self, answer: &[u8]) -> i16 {
        let (plain, version) = (
            [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn, Api::EndTxn].map(|api| self.is(api)),
            number_at(&self.0, 6),
        );
        if plain.contains(&true) {
            assert!(version <= 1, "the proxy does not know this version");
            number_at(answer, answer.len() - 2)
        } else if self.is(Api::TxnOffsetCommit) {
            assert_eq!(version, 3, "the proxy does not know this version");
            // The partition, its topic and the answer each end with an empty list of tags.
            number_at(answer, answer.len() - 5)
        } else {
            0
        }
    }
}

fn number_at(frame: &[u8], at: usize) -> i16 {
    i16::from_be_bytes([frame[at], frame[at + 1]])
}

/// A host and a port, as answers name a broker.
fn endpoint(address: SocketAddr) -> Vec<u8> {
    [address.ip().to_string().as_bytes(), &i32::from(address.port()).to_be_bytes()].concat()
}

fn read_frame(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; length.len() + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    from.read_exact(&mut frame[4..]).map(|()| frame)
}
