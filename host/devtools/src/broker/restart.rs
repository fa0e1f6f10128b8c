//! Has the controller notice that the last broker in a directory is gone, before the next starts.
//!
//! Otherwise the new broker first acts on the old one's leadership, with its port still closed, and
//! then loses it. Kafka 4.4 drops the markers of the transactions that it ends meanwhile
//! (KAFKA-20734), and every `read_committed` reader then waits for ever.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::child::{Child, pause, terminate};
use super::{START_TIMEOUT, STOP_TIMEOUT};

/// How long to wait for the old broker's fencing, which never comes if the last start ended before
/// it had joined.
const FENCING_WAIT: Duration = Duration::from_secs(5);
/// How long the controller gets to write what it has decided.
const WRITE_WAIT: Duration = Duration::from_millis(500);

/// Returns the arguments that make the node only a controller, which gives up on a silent broker at
/// once.
pub fn overrides(controller_port: u16) -> Vec<String> {
    let settings = [
        "process.roles=controller".into(),
        format!("listeners=CONTROLLER://127.0.0.1:{controller_port}"),
        format!("advertised.listeners=CONTROLLER://127.0.0.1:{controller_port}"),
        "broker.session.timeout.ms=100".into(),
        "broker.heartbeat.interval.ms=10".into(),
        "controller.quorum.append.linger.ms=0".into(),
    ];
    settings.into_iter().flat_map(|setting| ["--override".into(), setting]).collect()
}

/// Stops `controller` once it has taken the last broker's partitions away.
pub fn retire_last_broker(mut controller: Child, log: &Path, stop: &AtomicBool) -> Result<()> {
    let mut appears = |text: Option<&str>, timeout: Duration| -> Result<bool> {
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline {
            controller.ensure_running()?;
            let logged = String::from_utf8_lossy(&fs::read(log)?).into_owned();
            if text.is_some_and(|text| logged.contains(text)) {
                return Ok(true);
            }
            pause(stop)?;
        }
        Ok(false)
    };
    let is_active = appears(Some("Performing controller activation"), START_TIMEOUT)?;
    ensure!(is_active, "Kafka's controller was not ready after {START_TIMEOUT:?}");
    if appears(Some("Fencing broker"), FENCING_WAIT)? {
        appears(None, WRITE_WAIT)?;
    }
    terminate(vec![controller], STOP_TIMEOUT)
}
