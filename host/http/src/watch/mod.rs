//! Subscriptions: a key's or a prefix's rows, and then their changes, as server-sent events.
//!
//! No value is ever pushed. A task only notes which keys its commits have changed. For each store
//! with subscribers, one [`follower`] fetches those [`changes`] from the tasks' owners, and the
//! [`index`] marks the subscriptions that they concern. A marked [`subscription`] makes an ordinary
//! query, at the [`pace`] that all share, and sends what differs from the rows that it has [`sent`].
//!
//! So it has the guarantees of queries through any move or swap. A client that is slow only stays
//! marked for longer, and whatever is in doubt is read again.

mod changes;
mod follower;
mod index;
mod pace;
mod sent;
mod subscription;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::header::CONNECTION;
use axum::http::{HeaderMap, HeaderName};
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use self::index::Index;
use self::pace::Pace;
use self::sent::Budget;
use self::subscription::{Subscription, Wanted};
use crate::listener::Seat;
use crate::parameters::Parameters;
use crate::problem::Problem;
use crate::stores::{Store, StoreAndKey};
use crate::{Service, Shared};

pub use self::changes::{PATH as PEER_PATH, serve as for_peer};

pub const KEY_PARAMETERS: &[&str] = &["start", "end", "after", "access_token", "key"];
pub const PREFIX_PARAMETERS: &[&str] = &["prefix", "start", "end", "after", "access_token"];
/// The longest silence, well within what proxies and `weir query` wait for.
const SILENCE: Duration = Duration::from_secs(15);

/// All subscriptions of one instance.
#[derive(Default)]
pub struct Subscriptions {
    /// The index of each store that has a follower, by the store's label.
    stores: Mutex<HashMap<String, Arc<Mutex<Index>>>>,
    pace: Pace,
    budget: Arc<Budget>,
}

impl Subscriptions {
    pub fn count(&self) -> usize {
        self.stores.lock().values().map(|index| index.lock().len()).sum()
    }
}

pub async fn key(
    State(service): Shared,
    Extension(seat): Extension<Seat>,
    path: StoreAndKey,
    parameters: Parameters,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    parameters.allow(KEY_PARAMETERS)?;
    let Path((store, key)) = path?;
    let wanted = Wanted::Key(parameters.given("key").unwrap_or(&key));
    respond(service, &seat, &store, wanted, &parameters, &headers)
}

pub async fn prefix(
    State(service): Shared,
    Extension(seat): Extension<Seat>,
    store: Store,
    parameters: Parameters,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    parameters.allow(PREFIX_PARAMETERS)?;
    let wanted = Wanted::Prefix(parameters.text("prefix"));
    respond(service, &seat, &store?.0, wanted, &parameters, &headers)
}

fn respond(
    service: Arc<Service>,
    seat: &Seat,
    store: &str,
    wanted: Wanted<'_>,
    parameters: &Parameters,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok());
    let after = last_id.filter(|id| !id.is_empty()).or(parameters.text("after"));
    let starts = (parameters.time("start")?, parameters.time("end")?);
    let events = match Subscription::open(service, store, wanted, starts, after) {
        Ok(_) if !seat.move_to_subscriptions() => {
            return Err(Problem::unavailable(
                "this instance has as many subscriptions as it allows",
            ));
        }
        Ok(subscription) => {
            let batches = stream::unfold(subscription, async |mut subscription| {
                Some((stream::iter(subscription.next().await?), subscription))
            });
            batches.flatten().boxed()
        }
        // An `EventSource` gives up for good on a 503, but comes back after a stream has ended.
        Err(problem) if problem.is_transient() => {
            stream::iter([subscription::waiting(&problem)]).boxed()
        }
        Err(problem) => return Err(problem),
    };
    let events =
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(SILENCE));
    // The connection has left its seat, and nginx would hold events back.
    let headers = [(CONNECTION, "close"), (HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((headers, events).into_response())
}
