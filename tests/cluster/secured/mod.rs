//! One broker with an authorizer and a listener for each way of connecting.

mod acls;
mod connections;
mod token_endpoint;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use weir_test_support::{Authority, Broker, Identity, free_port};

pub const PASSWORD: &str = "correct-horse-battery";
/// The authorizer lets this user, and the tests' own plain connections, do anything.
pub const TRUSTED: &str = "trusted";
/// These have only the ACLs that a test grants.
pub const USERS: [&str; 8] = ["u0", "u1", "u2", "u3", "u4", "u5", "u6", "u7"];

pub struct Secured {
    pub broker: Broker,
    pub authority: Authority,
    ports: BTreeMap<&'static str, u16>,
}

impl Secured {
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Secured> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn address(&self, listener: &str) -> String {
        format!("127.0.0.1:{}", self.ports[listener])
    }

    fn start() -> Self {
        let listeners = [
            ("TLS", "SSL"),
            ("MUTUAL", "SSL"),
            ("MISNAMED", "SSL"),
            ("SASL", "SASL_SSL"),
            ("USERS", "SASL_PLAINTEXT"),
        ];
        let ports: BTreeMap<_, _> =
            listeners.iter().map(|&(name, _)| (name, free_port())).collect();
        let listeners = listeners
            .map(|(name, protocol)| format!("--listener={name}:{protocol}:{}", ports[name]));
        let authority = Authority::new();
        let properties = properties(&authority);
        let properties = properties.lines().map(|line| format!("--set={}", line.trim()));
        let arguments: Vec<_> = listeners.into_iter().chain(properties).collect();
        let broker = Broker::start(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        broker.add_scram_user(TRUSTED, PASSWORD);
        Self { broker, authority, ports }
    }
}

fn properties(authority: &Authority) -> String {
    const JAVA: &str = "org.apache.kafka.common.security";
    let users = USERS.iter().chain([&TRUSTED]).map(|user| format!(" user_{user}=\"{PASSWORD}\""));
    let plain = format!("{JAVA}.plain.PlainLoginModule required{};", users.collect::<String>());
    let scram = format!("{JAVA}.scram.ScramLoginModule required;");
    let oauth = format!(
        "{JAVA}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\" \
         unsecuredValidatorRequiredScope=\"kafka\";"
    );
    format!(
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
         super.users=User:ANONYMOUS;User:{TRUSTED};User:CN={TRUSTED}
         num.network.threads=1
         log.cleaner.backoff.ms=200
         ssl.keystore.type=PEM
         ssl.keystore.location={}
         ssl.truststore.type=PEM
         ssl.truststore.location={}
         listener.name.mutual.ssl.client.auth=required
         listener.name.misnamed.ssl.keystore.type=PEM
         listener.name.misnamed.ssl.keystore.location={}
         listener.name.users.sasl.enabled.mechanisms=PLAIN
         listener.name.users.plain.sasl.jaas.config={plain}
         listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
         listener.name.sasl.plain.sasl.jaas.config={plain}
         listener.name.sasl.scram-sha-256.sasl.jaas.config={scram}
         listener.name.sasl.scram-sha-512.sasl.jaas.config={scram}
         listener.name.sasl.oauthbearer.sasl.jaas.config={oauth}
         listener.name.sasl.oauthbearer.connections.max.reauth.ms=3600000",
        key_store(&authority.issue("broker")).display(),
        authority.certificate().display(),
        key_store(&authority.issue_for("broker", "elsewhere.invalid")).display(),
    )
}

/// Kafka wants the key and the certificate in one file.
fn key_store(identity: &Identity) -> PathBuf {
    let path = identity.key.with_extension("store");
    let parts = [&identity.key, &identity.certificate].map(|file| fs::read(file).unwrap());
    fs::write(&path, parts.concat()).unwrap();
    path
}
