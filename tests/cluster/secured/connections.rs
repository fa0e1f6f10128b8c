//! Each way of connecting, each way of being refused, and that neither shows a secret.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use openssl::pkey::PKey;
use openssl::symm::Cipher;
use serde_json::{Value, json};
use weir_test_support::{Authority, Instance, Launch, wait_until};

use super::token_endpoint::{TokenEndpoint, basic_credentials};
use super::{PASSWORD, Secured, TRUSTED};
use crate::app::{App, COUNT, KEYS, stop};
use crate::reset::{finish, spawn};

const WRONG: &str = "tr0ub4dor-and-3";
const HOUR: Duration = Duration::from_secs(3600);

/// An application on `listener` with these properties, written in its file as they are.
fn app(listener: &str, properties: &[Value]) -> App<'static> {
    let secured = Secured::shared();
    let app = App::without_topics(&secured.broker, COUNT);
    let mut kafka = json!({
        "bootstrap.servers": secured.address(listener),
        "security.protocol": if listener == "SASL" { "SASL_SSL" } else { "SSL" },
        "ssl.ca.location": "ca.pem",
        "debug": "all",
    });
    for more in properties {
        kafka.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    fs::copy(secured.authority.certificate(), app.file().with_file_name("ca.pem")).unwrap();
    let text = fs::read_to_string(app.file()).unwrap();
    let text =
        text.replace("kafka:\n  bootstrap.servers: ${KAFKA_BOOTSTRAP}", &format!("kafka: {kafka}"));
    fs::write(app.file(), text).unwrap();
    app
}

fn start_talkative(app: &App) -> Instance {
    Launch::new(app.file(), "", app.state_dir("a")).env("WEIR_LOG", "trace").start()
}

fn password(mechanism: &str, password: &str) -> Value {
    json!({ "sasl.mechanism": mechanism, "sasl.username": TRUSTED, "sasl.password": password })
}

fn oauth(endpoint: &TokenEndpoint) -> Value {
    json!({
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": endpoint.url,
        "sasl.oauthbearer.client.id": TRUSTED,
        "sasl.oauthbearer.client.secret": PASSWORD,
        "sasl.oauthbearer.scope": "kafka more",
        "sasl.oauthbearer.extensions": "cluster=one",
        "https.ca.location": "ca.pem",
    })
}

/// With the key as text, under [`PASSWORD`].
fn certificate(authority: &Authority) -> Value {
    let identity = authority.issue(TRUSTED);
    let key = PKey::private_key_from_pem(&fs::read(&identity.key).unwrap()).unwrap();
    let locked =
        key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), PASSWORD.as_bytes());
    json!({
        "ssl.certificate.location": identity.certificate,
        "ssl.key.pem": String::from_utf8(locked.unwrap()).unwrap(),
        "ssl.key.password": PASSWORD,
    })
}

#[track_caller]
fn assert_no_secret(text: &str, tokens: &[(String, SystemTime)]) {
    let fixed =
        [PASSWORD, WRONG, "PRIVATE KEY", &basic_credentials(PASSWORD), &basic_credentials(WRONG)];
    for secret in fixed.into_iter().chain(tokens.iter().map(|(token, _)| &**token)) {
        let line = text.lines().find(|line| line.contains(secret));
        assert_eq!(line, None, "it shows {secret}");
    }
}

#[test]
fn tls_mutual_tls_plain_and_scram_each_run_a_stateful_pipeline_and_show_no_secret() {
    let apps = [
        app("TLS", &[]),
        app("MUTUAL", &[certificate(&Secured::shared().authority)]),
        app("SASL", &[password("PLAIN", PASSWORD)]),
        app("SASL", &[password("SCRAM-SHA-256", PASSWORD)]),
        app("SASL", &[password("SCRAM-SHA-512", PASSWORD)]),
    ];
    let instances = apps.each_ref().map(|app| {
        app.create_topics(1);
        app.send(0..KEYS + 1);
        start_talkative(app)
    });
    for (app, instance) in apps.iter().zip(instances) {
        app.assert_counted(KEYS + 1);
        let pages = ["/v1/status", "/metrics"].map(|path| instance.get(path).body);
        let log = stop(instance);
        assert!(log.contains("Client configuration"), "librdkafka lists its properties");
        assert_no_secret(&(pages.concat() + &log), &[]);
    }
    let [_, with_key, with_password, ..] = &apps;
    for app in [with_key, with_password] {
        for command in ["check", "topics"] {
            assert_no_secret(&finish(spawn(app, command, &["--json"]), 0), &[]);
        }
        let topics =
            app.broker.topics().into_keys().filter(|name| name.starts_with(&app.internal("")));
        for record in topics.flat_map(|topic| app.broker.read_committed(&topic)) {
            assert_no_secret(&String::from_utf8_lossy(&record.value.unwrap_or_default()), &[]);
        }
    }
}

#[test]
fn oauth_outlasts_an_outage_of_the_token_endpoint_and_the_end_of_a_token() {
    let identity = Secured::shared().authority.issue("tokens");
    let endpoint = TokenEndpoint::start(&identity, Duration::from_secs(8), 1);
    let app = app("SASL", &[oauth(&endpoint)]);
    app.create_topics(1);
    app.send(0..KEYS);
    let instance = start_talkative(&app);
    app.assert_counted(KEYS);
    // The broker closes a connection that has not logged in again by the end of its token.
    let (_, end) = *endpoint.issued().last().unwrap();
    wait_until("the token to end", || SystemTime::now() > end);
    app.send(KEYS..2 * KEYS);
    app.assert_counted(2 * KEYS);
    let (log, tokens) = (stop(instance), endpoint.issued());
    assert!(log.contains("answered 503"));
    let gaps = tokens.windows(2).map(|pair| pair[1].1.duration_since(pair[0].1).unwrap());
    assert!(gaps.min().unwrap() >= Duration::from_secs(4), "all clients share each token");
    assert_no_secret(&log, &tokens);
}

#[test]
fn a_refused_connection_ends_the_instance_and_names_its_cause() {
    let (ours, stranger) = (&Secured::shared().authority, Authority::new());
    let endpoint = TokenEndpoint::start(&ours.issue("tokens"), HOUR, 0);
    let with_oauth =
        |name: &str, value: Value| app("SASL", &[oauth(&endpoint), json!({ name: value })]);
    let (wrong_password, untrusted) =
        ("refused the user name or password", "broker's certificate is untrusted");
    let cases = [
        (app("SASL", &[password("PLAIN", WRONG)]), wrong_password),
        (app("SASL", &[password("SCRAM-SHA-512", WRONG)]), wrong_password),
        (app("TLS", &[json!({ "ssl.ca.location": stranger.certificate() })]), untrusted),
        (app("MISNAMED", &[]), untrusted),
        (app("MUTUAL", &[]), "refused this client's certificate, or wants one"),
        (app("MUTUAL", &[certificate(&stranger)]), "refused this client's certificate"),
        (
            app(
                "USERS",
                &[
                    password("SCRAM-SHA-256", PASSWORD),
                    json!({ "security.protocol": "SASL_PLAINTEXT" }),
                ],
            ),
            "does not offer this `sasl.mechanism`",
        ),
        (
            app("TLS", &[password("PLAIN", PASSWORD), json!({ "security.protocol": "SASL_SSL" })]),
            "does not use SASL on this port",
        ),
        (
            with_oauth("sasl.oauthbearer.client.secret", json!(WRONG)),
            "401 Unauthorized, invalid_client",
        ),
        (
            with_oauth("sasl.oauthbearer.scope", json!("other")),
            "the broker refused the OAuth token",
        ),
        (
            with_oauth("https.ca.location", json!(stranger.certificate())),
            "check `https.ca.location`",
        ),
    ];
    let instances = cases.each_ref().map(|(app, _)| start_talkative(app));
    for ((_, cause), mut instance) in cases.iter().zip(instances) {
        assert_eq!(instance.wait_exit().code(), Some(1));
        let log = instance.log();
        let error = log.lines().rfind(|line| line.starts_with("error: ")).unwrap();
        assert!(error.contains(cause) && !error.contains("cannot reach"), "{cause}: {error}");
        assert_no_secret(&log, &endpoint.issued());
    }
}

#[test]
fn mistakes_in_the_properties_are_named_without_a_broker() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("pipeline.yaml");
    let oauth = "security.protocol: SASL_SSL, sasl.mechanism: OAUTHBEARER";
    let url = "sasl.oauthbearer.token.endpoint.url";
    for (properties, mistake) in [
        (oauth.to_owned(), format!("also needs `{url}`")),
        (
            format!("{oauth}, {url}: 'https://127.0.0.1/'"),
            "also needs `sasl.oauthbearer.client.id`".into(),
        ),
        (format!("{oauth}, {url}: '{WRONG}'"), "must start with https://".into()),
        (
            format!("{oauth}, sasl.oauthbearer.grant.type: password"),
            "can only be `client_credentials`".into(),
        ),
        ("log_level: 0".into(), "whether a commit was disrupted".into()),
    ] {
        let mut text = fs::File::create(&file).unwrap();
        write!(
            text,
            "application: a\nkafka: {{ {properties} }}\nnodes: {{ a: {{ stream: a, to: b }} }}"
        )
        .unwrap();
        let error = weir::Application::load(Path::new(&file)).err().unwrap().to_string();
        assert!(error.contains(&mistake) && error.contains("pipeline.yaml:2:"), "{error}");
    }
}
