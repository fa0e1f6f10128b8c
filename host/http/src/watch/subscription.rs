//! One client's stream. It reads only when the connection has room for more, so a slow client
//! costs at most one page of events.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::Event;
use tokio::time::{Instant, sleep};
use weir_engine::query::{Page, RowPosition, Span};
use weir_pipeline::topology::Format;

use super::follower::Registration;
use super::index::{Interest, Outdated};
use super::sent::SentRows;
use crate::Service;
use crate::problem::Problem;
use crate::query::{Ask, Position};
use crate::render::Object;
use crate::stores::Request;

const PAGE_ROWS: usize = 1000;
/// This many rows of a page take about as long as one read.
const ROWS_PER_READ: usize = 16;
const READ_TIME: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// A client hears of trouble that lasts longer than this, which a handover does not.
const QUIET_TROUBLE: Duration = Duration::from_secs(2);
/// How soon a browser comes back after its stream has ended.
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

/// What a client asks for, as it spelled it.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Key(&'a str),
    Prefix(Option<&'a str>),
}

/// A range of rows that is to be read.
struct Part {
    span: Span,
    /// The key, if the range has only one.
    key: Option<Vec<u8>>,
}

/// What the client has been told of its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It had rows with this digest, and hears nothing until it is known whether they still hold.
    Resuming(u64),
    /// It had other rows, which are being replaced.
    Replacing,
    /// It gets rows that it lacks, and then `current`.
    CatchingUp,
    Current,
    Ended,
}

/// The state of one subscription.
pub struct Subscription {
    service: Arc<Service>,
    store: String,
    /// The key format, and whether there are windows. The rest rests on both.
    shape: (Format, bool),
    interest: Interest,
    starts: (i64, i64),
    registration: Registration,
    unread: VecDeque<Part>,
    sent: SentRows,
    /// How far the rows reach, in a global table. Elsewhere, owners answer, who never go back.
    position: String,
    phase: Phase,
    failing_since: Option<Instant>,
    /// Whether the client has heard `waiting` since it last heard `current`.
    has_told_of_trouble: bool,
}

pub fn waiting(problem: &Problem) -> Event {
    Event::default().event("waiting").retry(RECONNECT_AFTER).data(problem.body().to_string())
}

impl Subscription {
    /// Checks the request. `after` is the id of the last event that the client has.
    pub fn open(
        service: Arc<Service>,
        store: &str,
        wanted: Wanted<'_>,
        (start, end): (Option<i64>, Option<i64>),
        after: Option<&str>,
    ) -> Result<Self, Problem> {
        let request = Request::internal(&service, store, Position::default())?;
        let target = &request.target;
        if start.or(end).is_some() && !request.has_windows() {
            return Err(request.refuse("has no windows"));
        }
        let interest = match wanted {
            Wanted::Key(key) => Interest::Key(target.spellings(key)?),
            Wanted::Prefix(text) => {
                Interest::Prefix(text.map_or(Ok(Vec::new()), |it| target.prefix(it))?)
            }
        };
        let (digest, position) = after.map(read_id).transpose()?.unzip();
        let mut subscription = Self {
            store: store.to_owned(),
            shape: (target.spec().key_format, request.has_windows()),
            starts: (start.unwrap_or(i64::MIN), end.unwrap_or(i64::MAX)),
            registration: Registration::new(&service, store, interest.clone()),
            interest,
            unread: VecDeque::new(),
            sent: SentRows::new(Arc::clone(&service.subscriptions.budget)),
            position: position.filter(|_| target.is_global()).unwrap_or_default().to_owned(),
            phase: digest.map_or(Phase::CatchingUp, Phase::Resuming),
            failing_since: None,
            has_told_of_trouble: false,
            service: Arc::clone(&service),
        };
        subscription.plan(Outdated::All);
        Ok(subscription)
    }

    /// Waits for the next events. Returns `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Vec<Event>> {
        let mut events = Vec::new();
        while events.is_empty() {
            let outcome = match self.phase {
                Phase::Ended => return None,
                // Its future is large, and most subscriptions only wait.
                _ if !self.unread.is_empty() => Box::pin(self.read(&mut events)).await,
                Phase::Current => {
                    self.registration.marks.wait().await;
                    self.take_turn().await;
                    self.plan(self.registration.marks.take());
                    Ok(())
                }
                _ => self.conclude(&mut events),
            };
            match outcome {
                Ok(()) => self.failing_since = None,
                Err(problem) if problem.is_transient() => self.bear(&problem, &mut events).await,
                Err(problem) => {
                    self.phase = Phase::Ended;
                    events.push(Event::default().event("failed").data(problem.body().to_string()));
                }
            }
        }
        Some(events)
    }

    async fn take_turn(&self) {
        self.service.subscriptions.pace.turn(|| self.service.recorder.is_busy()).await;
    }

    fn plan(&mut self, outdated: Outdated) {
        let of_key = |key: Vec<u8>| Part {
            span: Span::new(&[], &key, Some(&key), self.starts),
            key: Some(key),
        };
        self.unread = match (outdated, &self.interest) {
            (Outdated::Keys(keys), _) => keys.into_iter().map(of_key).collect(),
            (Outdated::All, Interest::Key(spellings)) => {
                spellings.iter().cloned().map(of_key).collect()
            }
            (Outdated::All, Interest::Prefix(prefix)) => {
                [Part { span: Span::new(prefix, &[], None, self.starts), key: None }].into()
            }
        };
    }

    /// Whether the client follows one row, as a lookup would give it.
    fn is_one_row(&self) -> bool {
        matches!(self.interest, Interest::Key(_)) && !self.shape.1
    }

    fn request<'a>(&self, service: &'a Service) -> Result<Request<'a>, Problem> {
        let request =
            Request::internal(service, &self.store, self.position.parse().unwrap_or_default())?;
        if self.shape != (request.target.spec().key_format, request.has_windows()) {
            return Err(request.refuse("has other keys since a deployment: subscribe again"));
        }
        Ok(request)
    }

    /// Reads a page of the first part, and tells how it differs from what the client has.
    async fn read(&mut self, events: &mut Vec<Event>) -> Result<(), Problem> {
        let service = Arc::clone(&self.service);
        let mut request = self.request(&service)?;
        let target = request.target.clone();
        let Some(Part { span, key }) = self.unread.front() else { return Ok(()) };
        let partitions = match key {
            Some(key) => target.place(key, None, request.deadline).await?,
            None => target.chosen(None)?,
        };
        let peer_turn = match request.is_local(&partitions) {
            true => None,
            false => service.subscriptions.pace.at_peers.acquire().await.ok(),
        };
        request.deadline = Instant::now() + READ_TIME;
        // Otherwise a key may have a row in each partition.
        let is_unique = self.is_one_row() || target.spec().partitioner.is_some();
        let ask = match key {
            Some(key) if is_unique && !request.has_windows() => {
                Ask::Row { key: key.clone(), as_of: None }
            }
            _ => Ask::Rows { span: span.clone(), limit: PAGE_ROWS },
        };
        let has_pages = matches!(ask, Ask::Rows { .. });
        let answer = match request.ask(ask, &partitions).await {
            // The table has other topics than when the position was taken.
            Err(problem) if problem.is_bad_request() && !self.position.is_empty() => {
                self.position.clear();
                return Ok(());
            }
            answer => answer?,
        };
        drop(peer_turn);
        if let Some(source) = answer.sources.first().filter(|_| target.is_global()) {
            self.position.clone_from(&source.position);
        }
        let span = span.clone();
        let cut = answer.page.cut().filter(|_| has_pages);
        match cut.zip(self.unread.front_mut()) {
            Some((cut, part)) => part.span.from = cut.clone(),
            None => drop(self.unread.pop_front()),
        }
        // A row that moves to another partition is still the same row.
        let identify = |spot: &RowPosition| RowPosition {
            partition: if is_unique { 0 } else { spot.partition },
            ..spot.clone()
        };
        self.compare(&request, &span, cut.map(identify), &answer.page, identify, events)?;
        let further_reads = partitions.len().saturating_sub(1)
            + usize::from(!self.unread.is_empty())
            + answer.page.rows().count() / ROWS_PER_READ;
        service.subscriptions.pace.charge(further_reads, service.recorder.is_busy());
        Ok(())
    }

    /// Tells of each difference between `page` and what the client has of `span` before `cut`.
    fn compare(
        &mut self,
        request: &Request<'_>,
        span: &Span,
        cut: Option<RowPosition>,
        page: &Page,
        identify: impl Fn(&RowPosition) -> RowPosition,
        events: &mut Vec<Event>,
    ) -> Result<(), Problem> {
        let present: BTreeSet<_> = page.rows().map(|(spot, _)| identify(spot)).collect();
        let is_covered = |spot: &&RowPosition| {
            (span.before.is_empty() || spot.key < span.before)
                && cut.as_ref().is_none_or(|cut| *spot < cut)
        };
        let first = identify(&span.from);
        let covered = self.sent.starting_at(&first).take_while(is_covered);
        let gone: Vec<_> = covered.filter(|spot| !present.contains(spot)).cloned().collect();
        let has_partition = !self.is_one_row()
            && !request.target.is_global()
            && request.target.spec().partitioner.is_none();
        for spot in gone {
            self.sent.remove(&spot);
            events.push(self.event().data(deletion(request, &spot, has_partition)));
        }
        for (spot, held) in page.rows() {
            if self.sent.put(identify(spot), held)? && !matches!(self.phase, Phase::Resuming(_)) {
                let mut object = Object::new();
                request.write_row(&mut object, (spot, held));
                events.push(self.event().data(object.into_line()));
            }
        }
        Ok(())
    }

    /// Goes on to the next phase, once all rows have been read.
    fn conclude(&mut self, events: &mut Vec<Event>) -> Result<(), Problem> {
        match (self.phase, &self.interest) {
            (Phase::Resuming(digest), _) if digest != self.sent.digest() => {
                self.sent = SentRows::new(Arc::clone(&self.service.subscriptions.budget));
                self.plan(Outdated::All);
                self.phase = Phase::Replacing;
                // The digest does not tell which rows have gone, unless there is only one.
                events.extend((!self.is_one_row()).then(|| self.event().event("reset").data("{}")));
                return Ok(());
            }
            (Phase::Replacing, Interest::Key(spellings))
                if self.is_one_row() && self.sent.is_empty() =>
            {
                let request = self.request(&self.service)?;
                let spots = spellings.iter().take(1).map(|key| RowPosition::new(key, None, 0));
                events
                    .extend(spots.map(|spot| self.event().data(deletion(&request, &spot, false))));
            }
            _ => {}
        }
        (self.phase, self.has_told_of_trouble) = (Phase::Current, false);
        events.push(self.event().event("current").retry(RECONNECT_AFTER).data("{}"));
        Ok(())
    }

    /// Waits before another attempt, or tells the client that its rows may be out of date.
    async fn bear(&mut self, problem: &Problem, events: &mut Vec<Event>) {
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        if since.elapsed() > QUIET_TROUBLE
            && !std::mem::replace(&mut self.has_told_of_trouble, true)
        {
            if self.phase == Phase::Current {
                self.phase = Phase::CatchingUp;
            }
            events.push(waiting(problem));
        } else {
            sleep(RETRY_AFTER).await;
            self.take_turn().await;
        }
    }

    /// Starts an event whose id stands for the rows that the client then has.
    fn event(&self) -> Event {
        let separator = if self.position.is_empty() { "" } else { "@" };
        Event::default().id(format!("{:016x}{separator}{}", self.sent.digest(), self.position))
    }
}

/// Reads an event's id as its digest and its position.
fn read_id(id: &str) -> Result<(u64, &str), Problem> {
    let (digest, position) = id.split_once('@').unwrap_or((id, ""));
    let is_position = |text: &str| {
        text.is_empty()
            || (text.bytes().all(|it| it.is_ascii_graphic()) && text.parse::<Position>().is_ok())
    };
    let digest = u64::from_str_radix(digest, 16).ok().filter(|_| is_position(position));
    let foreign = || Problem::bad_request("`after` or `Last-Event-ID` is not the id of an event");
    Ok((digest.ok_or_else(foreign)?, position))
}

fn deletion(request: &Request<'_>, spot: &RowPosition, has_partition: bool) -> String {
    let mut object = Object::new();
    request.write_key(&mut object, spot);
    if let Some((start, end)) = spot.window {
        object.field("start", start).field("end", end);
    }
    object.field("value", ()).field("deleted", true);
    if has_partition {
        object.field("partition", spot.partition);
    }
    object.into_line()
}
