//! Tells a quiet partition from one that cannot be reached, which would look just as quiet.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::ports::{Cluster, Partition};
use crate::os::{self, Mutex};

/// How often quiet partitions are asked for their end.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(250);
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Probes {
    probes: Mutex<Vec<Weak<Probe>>>,
}

struct Probe {
    partition: Partition,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wanted: bool,
    /// When the broker was asked, and the high watermark that it gave.
    answer: Option<(Instant, i64)>,
}

pub struct IdleWatch {
    probe: Arc<Probe>,
    pub after: Duration,
    position: i64,
    quiet_since: Instant,
}

impl Probes {
    pub fn watch(&self, partition: Partition, after: Duration, now: Instant) -> IdleWatch {
        let probe = Arc::new(Probe { partition, state: Mutex::default() });
        self.probes.lock().push(Arc::downgrade(&probe));
        IdleWatch { probe, after, position: -1, quiet_since: now }
    }

    /// Gives up the round at the first fault, which leaves the rest not idle.
    pub fn ask(&self, cluster: &dyn Cluster) {
        let mut probes = self.probes.lock();
        probes.retain(|probe| probe.strong_count() > 0);
        let wanted =
            probes.iter().filter_map(Weak::upgrade).filter(|probe| probe.state.lock().wanted);
        let wanted: Vec<_> = wanted.collect();
        drop(probes);
        for probe in wanted {
            let asked = os::now();
            let Ok(offsets) = cluster.watermarks(&probe.partition) else { return };
            probe.state.lock().answer = Some((asked, offsets.end));
        }
    }
}

impl IdleWatch {
    pub fn is_idle(&mut self, position: i64, now: Instant) -> bool {
        if position != self.position {
            (self.position, self.quiet_since) = (position, now);
        }
        let mut state = self.probe.state.lock();
        state.wanted = now - self.quiet_since >= self.after;
        let confirms = |(asked, end)| end <= position && now - asked < FRESH_FOR;
        state.wanted && state.answer.is_some_and(confirms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_is_idle_only_while_the_broker_confirms_it() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let after = Duration::from_secs(5);
        let mut watch = Probes::default().watch(Partition::new("t", 0), after, start);
        let mut is_idle = |answer, position, ms| {
            watch.probe.state.lock().answer = answer;
            watch.is_idle(position, at(ms))
        };
        assert!(!is_idle(None, 7, 0));
        assert!(!is_idle(Some((at(4000), 7)), 7, 4100), "not quiet for long enough");
        assert!(!is_idle(None, 7, 5000), "unconfirmed");
        assert!(!is_idle(Some((at(5000), 9)), 7, 5100), "an open transaction holds records");
        assert!(is_idle(Some((at(5200), 7)), 7, 5300));
        assert!(!is_idle(Some((at(5200), 7)), 7, 9000), "the broker has gone silent");
        assert!(!is_idle(Some((at(9000), 8)), 8, 9100), "a record came");
    }
}
