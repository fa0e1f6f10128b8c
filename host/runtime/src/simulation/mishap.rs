//! What can go wrong, and where. A mishap is armed at some time, and strikes the first instance to
//! reach its step, so that it lands in the middle of things far more often than chance would have it.

use super::coverage::listed;
use crate::sys::simulated::{one_in, pick};

listed! {
    Harm {
        /// SIGKILL.
        Crash,
        /// A crash that also loses the stores' latest writes.
        PowerCut,
        /// A crash that loses the state directory.
        DiskLoss,
        /// SIGTERM, and a new start later.
        Restart,
        /// SIGSTOP, often for longer than the group waits.
        Pause,
        /// The instance runs on, but cannot reach Kafka.
        CutOff,
        /// No instance can.
        Outage,
        /// One thread is held up, while heartbeats go on.
        Stall,
        LostRequest,
        /// The request takes effect, and its sender never hears.
        LostAnswer,
        /// The sender gives up, and the request arrives afterwards.
        LateRequest,
        /// A commit succeeds, and a second copy of its request arrives later (KAFKA-17754).
        RepeatedCommit,
        /// Some of a commit's markers take seconds.
        SlowMarkers,
        /// Someone else starts a producer with the same transactional id.
        Fence,
        Rebalance,
        ExpiredOffsets,
        /// The store refuses everything until it is opened again.
        BrokenStore,
    }
}

listed! {
    Step {
        Connect,
        Produce,
        SendOffsets,
        Commit,
        WriteStore,
        StableOffsets,
        Watermarks,
        Fetch,
        Join,
        Heartbeat,
        Renew,
        Census,
        Copy,
        Append,
        Administer,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before,
    /// The step has taken effect.
    After,
}

#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    pub harm: Harm,
    pub moment: Moment,
    pub step: Step,
}

const OF_A_COMMIT: &[Step] = &[Step::Produce, Step::SendOffsets, Step::Commit, Step::Commit];

impl Mishap {
    pub fn random() -> Self {
        use Harm::*;
        // A pause leaves two owners alive, which is where most can go wrong.
        let harm = if one_in(5) { Pause } else { pick(Harm::ALL) };
        let anywhere = pick(if one_in(2) { OF_A_COMMIT } else { Step::ALL });
        let is_request = !matches!(anywhere, Step::WriteStore | Step::Fetch);
        let (moment, step) = match harm {
            LostRequest | LostAnswer if is_request => (Moment::Before, anywhere),
            LateRequest if anywhere == Step::Append => (Moment::Before, anywhere),
            LostRequest | LostAnswer | LateRequest | Fence => (Moment::Before, pick(OF_A_COMMIT)),
            RepeatedCommit | SlowMarkers => (Moment::Before, Step::Commit),
            BrokenStore => (Moment::Before, Step::WriteStore),
            _ if anywhere == Step::Fetch => (Moment::Before, anywhere),
            _ => (pick(&[Moment::Before, Moment::After]), anywhere),
        };
        Self { harm, moment, step }
    }
}
