//! Tells which of a member's heartbeats the coordinator has accepted.
//!
//! librdkafka 2.16 shows that only in its debug log. It has one heartbeat out at a time, and logs
//! each as it is sent and any that fails. So a heartbeat has succeeded if the next follows it with
//! no failure between. An offset commit would serve as well, but brokers before 4.0 log a warning
//! for each.

use std::task::Waker;

use parking_lot::Mutex;

/// One member's heartbeats so far, which are numbered from 1.
#[derive(Default)]
pub struct Heartbeats(Mutex<State>);

#[derive(Default)]
struct State {
    /// The number of the last heartbeat that was sent.
    sent: u64,
    /// The number of the last heartbeat that was accepted.
    accepted: u64,
    last_has_failed: bool,
    have_timed_out: bool,
    /// The id of the broker to which heartbeats go, or -1 while the client looks for it.
    coordinator: Option<i32>,
    waiter: Option<(u64, Waker)>,
}

impl Heartbeats {
    /// Takes a line that was logged under HEARTBEAT, CGRPCOORD or SESSTMOUT.
    pub fn note(&self, line: &str) {
        let state = &mut *self.0.lock();
        if let Some((_, change)) = line.split_once("\" changing coordinator ") {
            state.coordinator = change.rsplit(' ').next().and_then(|id| id.parse().ok());
        } else if line.contains("Heartbeat for group \"") {
            if !std::mem::take(&mut state.last_has_failed) {
                state.accepted = state.sent;
            }
            state.sent += 1;
        } else if line.contains("session timed out") {
            state.have_timed_out = true;
        } else if line.contains("heartbeat error response") {
            // With this answer, too, the coordinator has restarted the member's timer.
            state.last_has_failed = !line.ends_with("Group rebalance in progress");
        }
        if let Some((_, waker)) = state.waiter.take_if(|(number, _)| *number <= state.accepted) {
            waker.wake();
        }
    }

    /// Returns the number of the next heartbeat. `waker` is woken once that or a later one is
    /// accepted.
    pub fn await_next(&self, waker: Waker) -> u64 {
        let state = &mut *self.0.lock();
        state.waiter.insert((state.sent + 1, waker)).0
    }

    /// Whether the coordinator has ever been silent for a whole session.
    pub fn have_timed_out(&self) -> bool {
        self.0.lock().have_timed_out
    }

    pub fn coordinator(&self) -> Option<i32> {
        self.0.lock().coordinator
    }

    pub fn has_accepted(&self, number: u64) -> bool {
        self.0.lock().accepted >= number
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codes::Code;
    use crate::native::describe;

    #[test]
    fn only_a_later_heartbeat_that_has_not_failed_counts() {
        let beats = Heartbeats::default();
        let send = || beats.note("GroupCoordinator/1: Heartbeat for group \"a\" generation id 3");
        let fail =
            |code| beats.note(&format!("heartbeat error response in ..: {}", describe(code)));
        send();
        let next = beats.await_next(Waker::noop().clone());
        send();
        fail(Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR);
        send();
        fail(Code::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS);
        assert!(!beats.has_accepted(next));
        send();
        assert!(beats.has_accepted(next));
        beats.note("Group \"a\" changing coordinator -1 -> 2");
        assert_eq!(beats.coordinator(), Some(2));
    }
}
