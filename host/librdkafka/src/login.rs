//! Authentication state that all of an application's clients share.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_kafka::KafkaError;

use crate::oauth::TokenProvider;

/// How long brokers may refuse credentials that have worked before. A broker that has just
/// restarted may do so for a moment. If refusals go on, the credentials have changed, and only a
/// new process reads them again.
const REFUSALS_TOLERATED_FOR: Duration = Duration::from_secs(60);
const REFUSALS_FORGOTTEN_AFTER: Duration = Duration::from_secs(30);
const SECRET_ENDINGS: [&str; 5] = ["password", "passphrase", "secret", "key.pem", ".config"];
/// The length of the shortest secret that is hidden. Hiding a shorter one would garble the log, and
/// so give it away.
const SHORTEST_SECRET: usize = 4;
const HIDDEN: &str = "[hidden]";

/// The secrets to hide, the source of OAuth tokens, and whether brokers have accepted them.
pub struct Login {
    pub tokens: Option<TokenProvider>,
    secrets: Vec<String>,
    admitted: AtomicBool,
    /// The times of the first and the latest in the current run of refusals.
    refusals: Mutex<Option<Range<Instant>>>,
}

impl Login {
    pub fn new(properties: &BTreeMap<String, String>, tokens: Option<TokenProvider>) -> Self {
        let secrets = properties.iter().filter(|(name, value)| {
            value.len() >= SHORTEST_SECRET && SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
        });
        let secrets = secrets.map(|(_, value)| value.clone()).collect();
        Self { tokens, secrets, admitted: AtomicBool::new(false), refusals: Mutex::default() }
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    pub fn note_admitted(&self) {
        self.admitted.store(true, Ordering::Relaxed);
    }

    /// Turns a refusal into an error. It is fatal at once if the credentials have never worked, and
    /// otherwise after [`REFUSALS_TOLERATED_FOR`].
    pub fn refused(&self, reason: String) -> KafkaError {
        self.refused_at(reason, Instant::now())
    }

    fn refused_at(&self, reason: String, now: Instant) -> KafkaError {
        let mut refusals = self.refusals.lock();
        let ongoing = refusals.take().filter(|run| now - run.end < REFUSALS_FORGOTTEN_AFTER);
        let run = refusals.insert(ongoing.map_or(now, |run| run.start)..now);
        if self.admitted.load(Ordering::Relaxed) && run.end - run.start < REFUSALS_TOLERATED_FOR {
            return KafkaError::Retriable(reason);
        }
        KafkaError::Fatal(reason)
    }
}

/// Returns the cause of a failed connection, if trying again would not help. librdkafka's error
/// codes cannot tell: a wrong password and a timeout during the login have the same code.
pub fn name_refusal(failure: &str) -> Option<&'static str> {
    let says = |words: &[&str]| words.iter().any(|words| failure.contains(words));
    Some(if says(&["Unsupported SASL mechanism"]) {
        "the broker does not offer this `sasl.mechanism`"
    } else if says(&["mechanism handshake failed: Broker: Request not valid"]) {
        "the broker does not use SASL on this port; check `security.protocol`"
    } else if says(&["SaslAuthenticateRequest failed", "SaslAuthenticateResponse parsing"]) {
        return None;
    } else if says(&["SASL authentication error"]) && says(&["OAUTHBEARER", "_token", "_scope"]) {
        "the broker refused the OAuth token"
    } else if says(&["SASL authentication error"]) {
        "the broker refused the user name or password; check `sasl.username` and `sasl.password`"
    } else if says(&["certificate verify failed", "Failed to verify broker certificate"]) {
        "the broker's certificate is untrusted, expired, or for another host name; check \
         `ssl.ca.location`"
    } else if says(&["alert certificate", "alert bad certificate", "alert unknown ca"]) {
        "the broker refused this client's certificate, or wants one; check \
         `ssl.certificate.location` and `ssl.key.location`"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_that_worked_are_given_up_only_after_a_minute_of_refusals() {
        let login = Login::new(&BTreeMap::new(), None);
        let start = Instant::now();
        let is_final = |seconds| {
            let error = login.refused_at(String::new(), start + Duration::from_secs(seconds));
            matches!(error, KafkaError::Fatal(_))
        };
        assert!(is_final(0));
        login.note_admitted();
        assert_eq!([100, 120, 140, 159, 160].map(is_final), [false, false, false, false, true]);
        assert!(!is_final(200), "a new run of refusals");
    }

    #[test]
    fn a_connection_that_breaks_during_the_login_is_no_refusal() {
        for failure in [
            "SASL authentication error: SaslAuthenticateRequest failed: Local: Timed out",
            "SASL PLAIN mechanism handshake failed: Local: Broker transport failure",
            "SSL handshake failed: Disconnected: connection reset by peer",
        ] {
            assert_eq!(name_refusal(failure), None, "{failure}");
        }
    }
}
