//! Reads the YAML tree into settings and [`crate::spec`] nodes.

mod cases;
mod expressions;
mod formats;
mod item;
mod kafka;
mod names;
mod node;
mod node_keys;
mod operation;
mod options;
mod plugins;
mod scalar;
mod schema;
mod topics;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use item::Reader;
use item::{Fields, Item};
use names::Names;
pub(crate) use plugins::PluginSpans;
pub(crate) use scalar::MAX_TOPIC_LENGTH;
pub use scalar::parse_millis;
pub use schema::json_schema;

use crate::config::{Guarantee, Http, InternalTopics, Pipeline, Tls};
use crate::diagnostic::Span;
use crate::spec::{ErrorPolicy, Graph, Located, Node};
use crate::yaml::Value;

const KEYS: [&str; 15] = [
    "application",
    "kafka",
    "plugins",
    "nodes",
    "guarantee",
    "commit_interval",
    "failover_timeout",
    "standbys",
    "cache_memory",
    "on_error",
    "idle",
    "max_clock_skew",
    "topics",
    "schema_registry",
    "http",
];
const MAX_NODES: usize = 1000;
/// The number of mistakes after which nodes are no longer read. Suggestions are costly, and few can
/// be shown.
const ENOUGH_MISTAKES: usize = 100;
const HOUR: Duration = Duration::from_secs(3600);

/// All that is read from a pipeline file. Where a value is wrong, its default stands in, so that
/// the rest can still be checked.
pub(crate) struct File {
    /// The settings, with a topology that is still empty.
    pub pipeline: Pipeline,
    pub graph: Graph,
    pub spans: Spans,
}

/// The positions of settings whose mistakes only show once plugins or the Kafka client see them.
#[derive(Clone, Default)]
pub(crate) struct Spans {
    pub plugins: Vec<PluginSpans>,
    pub kafka: Vec<(String, Span)>,
}

pub(crate) fn file(reader: &Reader<'_>, value: &Value) -> Option<File> {
    let root = Item { reader, value, key: "pipeline", key_span: value.span };
    let mut items = root.entries("a mapping with `application` and `nodes`")?;
    // Keys that start with `x-` are a home for anchors.
    items.retain(|item| !item.key.starts_with("x-"));
    let fields = Fields::of(root, items);
    fields.allow_only(&KEYS);

    let application = fields.require("application", "my-app").and_then(Item::topic);
    let application = application.unwrap_or_else(|| root.located(String::new()));
    let plugins =
        fields.read("plugins", |item| item.entries("plugins by name")).unwrap_or_default();
    let mut spans = Spans::default();
    let mut pipeline = settings(&fields, &application, &mut spans);
    (pipeline.plugins, spans.plugins) = plugins.iter().filter_map(|&p| plugins::plugin(p)).unzip();

    let graph = Graph {
        application,
        nodes: nodes(&fields, &plugins).unwrap_or_default(),
        on_error: fields.read("on_error", Item::error_policy).unwrap_or(ErrorPolicy::Fail),
        at_least_once: pipeline.guarantee == Guarantee::AtLeastOnce,
        idle: pipeline.idle.is_some(),
        max_clock_skew: fields.read("max_clock_skew", Item::millis).map_or(3_600_000, |m| m.value),
    };
    Some(File { pipeline, graph, spans })
}

fn settings(fields: &Fields<'_>, application: &Located<String>, spans: &mut Spans) -> Pipeline {
    let guarantees =
        [("exactly-once", Guarantee::ExactlyOnce), ("at-least-once", Guarantee::AtLeastOnce)];
    Pipeline {
        application: application.value.clone(),
        kafka: fields.read("kafka", |i| kafka::client(i, &mut spans.kafka)).unwrap_or_default(),
        guarantee: fields
            .read("guarantee", |item| item.choice(&guarantees))
            .unwrap_or(Guarantee::ExactlyOnce),
        commit_interval: fields
            .read("commit_interval", |item| item.duration_up_to(HOUR / 12, "5m"))
            .unwrap_or(Duration::from_millis(100)),
        failover_timeout: fields
            .read("failover_timeout", |item| item.duration_up_to(HOUR, "1h"))
            .unwrap_or(Duration::from_secs(6)),
        standbys: fields.read("standbys", |item| item.number(0..=100)).unwrap_or(0),
        cache_memory_bytes: fields
            .read("cache_memory", |item| item.mebibytes(1..=1 << 24))
            .unwrap_or(512 << 20),
        idle: fields.read("idle", Item::duration),
        topics: fields.read("topics", internal_topics).unwrap_or_default(),
        http: fields.read("http", http).unwrap_or_default(),
        schema_registry: fields.read("schema_registry", formats::schema_registry),
        plugins: Vec::new(),
        topology: Arc::default(),
    }
}

fn internal_topics(item: Item<'_>) -> Option<InternalTopics> {
    let fields = item.fields(&["create", "replication_factor", "config"])?;
    let replicas = |item: Item<'_>| item.number(1..=32_767)?.try_into().ok();
    Some(InternalTopics {
        create: fields.read("create", Item::boolean).unwrap_or(true),
        replication_factor: fields.read("replication_factor", replicas),
        config: fields.read("config", kafka::topic_config).unwrap_or_default(),
    })
}

fn http(item: Item<'_>) -> Option<Http> {
    let fields = item.fields(&["token", "read_token", "cors", "tls"])?;
    let token = |item: Item<'_>| {
        item.parsed("a token of printable ASCII, without spaces", |token| {
            let fits_header = !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
            fits_header.then(|| token.to_owned())
        })
    };
    let full = fields.read("token", token);
    let read_token = fields.read("read_token", token);
    let cors = fields.read("cors", |item| item.one_or_more(origin)).unwrap_or_default();
    Some(Http { token: full, read_token, cors, tls: fields.read("tls", tls) })
}

/// Reads an origin as a browser sends it, since no other spelling would ever match.
fn origin(item: Item<'_>) -> Option<String> {
    item.parsed("an origin such as `https://shop.example`, without a path, or `*`", |text| {
        let text = text.to_ascii_lowercase();
        let Some((scheme, host)) = text.split_once("://") else {
            return (text == "*").then_some(text);
        };
        let usual_port = match scheme {
            "http" => ":80",
            "https" => ":443",
            _ => return None,
        };
        let host = host.strip_suffix(usual_port).unwrap_or(host);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        (!host.is_empty() && host.chars().all(is_allowed)).then(|| format!("{scheme}://{host}"))
    })
}

fn tls(item: Item<'_>) -> Option<Tls> {
    let fields = item.fields(&["cert", "key", "ca"])?;
    let cert = fields.require("cert", "PATH").and_then(Item::path);
    let key = fields.require("key", "PATH").and_then(Item::path);
    let ca = fields.read("ca", Item::path);
    Some(Tls { cert: cert?, key: key?, ca })
}

fn nodes(fields: &Fields<'_>, plugins: &[Item<'_>]) -> Option<Vec<Option<Node>>> {
    let example = "{ orders: { stream: orders } }";
    let item = fields.require("nodes", example)?;
    let nodes = item.entries("nodes by name")?;
    if nodes.is_empty() {
        item.refuse_key("the pipeline has no nodes", format!("start with a source: `{example}`"));
    }
    if let Some(extra) = nodes.get(MAX_NODES) {
        let help = format!("a pipeline may have at most {MAX_NODES}");
        extra.refuse_key("there are too many nodes", help);
        return None;
    }
    let names = Names {
        nodes: nodes.iter().map(|node| node.key).collect(),
        plugins: plugins.iter().map(|plugin| plugin.key).collect(),
    };
    let report = item.reader.report;
    let node = |&item: &Item<'_>| {
        report.unless_faulty(|| {
            (report.count() < ENOUGH_MISTAKES).then(|| node::node(item, &names))?
        })
    };
    Some(nodes.iter().map(node).collect())
}
