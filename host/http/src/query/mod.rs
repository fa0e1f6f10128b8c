//! Answers a question about a store, wherever its partitions are.
//!
//! A route makes a [`QueriedStore`] and a [`Question`]. [`gather`] puts that to each partition:
//! through [`local`] here, and through [`peer`] and the same [`local`] elsewhere. A peer never
//! forwards.

mod gather;
mod guests;
mod local;
mod peer;
mod position;
mod target;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_engine::query::{Page, Span, base64_bytes};
use weir_runtime::query::View;

use crate::Service;
use crate::problem::Problem;

pub use self::peer::{PATH as PEER_PATH, serve as for_peer};
pub use self::position::Position;
pub use self::target::QueriedStore;

pub const LARGEST_PAGE: usize = 10_000;

/// What a query wants of a store.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Row {
        #[serde(with = "base64_bytes")]
        key: Vec<u8>,
        as_of: Option<i64>,
    },
    Rows {
        span: Span,
        limit: usize,
    },
    /// Only waits until the tasks have come far enough.
    Nothing,
}

/// What each partition is asked, and how fresh its answer must be.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub ask: Ask,
    /// Each task must have reached the offsets that are in its own partitions.
    pub at_least: Position,
}

/// What all parts of one request have in common.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub service: &'a Service,
    pub view: &'a Arc<View>,
    pub target: &'a QueriedStore,
    /// Whether a standby may answer.
    pub stale: bool,
    pub deadline: Instant,
}

/// The rows that some partitions gave, and the partitions that refused.
pub struct Answer {
    pub page: Page,
    /// The partitions that answered. A global table counts as partition 0.
    pub sources: Vec<Responder>,
    refused: Vec<(u32, Problem)>,
}

/// A partition that has answered, and how fresh its answer is.
#[derive(Serialize, Deserialize)]
pub struct Responder {
    pub partition: u32,
    /// The peer that answered, or `None` for this instance.
    #[serde(skip)]
    pub host: Option<String>,
    pub standby: Option<Lag>,
    /// How far the answer reaches, as [`Position`] prints it.
    pub position: String,
}

/// How far a standby is behind.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lag {
    pub records: Option<u64>,
    /// The milliseconds since it last had everything.
    pub ms: u64,
}

impl Answer {
    fn new(ask: &Ask) -> Self {
        let limit = if let Ask::Rows { limit, .. } = ask { *limit } else { 1 };
        Self { page: Page::new(limit.min(LARGEST_PAGE)), sources: Vec::new(), refused: Vec::new() }
    }
}

impl Query<'_> {
    /// Fails unless each of `partitions` answers, having seen all that `seen` names.
    pub async fn ask(
        self,
        ask: Ask,
        partitions: &[u32],
        seen: &Position,
    ) -> Result<Answer, Problem> {
        let at_least = if seen.is_empty() {
            Position::default()
        } else {
            Box::pin(self.follow_to_store(seen, partitions)).await?
        };
        self.gather(&Question { ask, at_least }, partitions).await
    }
}
