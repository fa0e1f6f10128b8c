//! A pipeline with its input, and what comes out.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default)]
pub struct Case {
    /// Each comes after the nodes that it reads.
    pub nodes: Vec<Node>,
    pub input: Vec<Event>,
    /// Further top-level keys of the pipeline file.
    pub options: Map<String, Value>,
    /// The plugin's functions fail on some rows.
    pub faults: bool,
    /// By up to this much, records are ahead of the wall clock.
    pub clock_lag: i64,
}

/// The most that `f.shift` or `f.stamp` adds to a timestamp.
const MOST_SHIFT: i64 = 3;

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// As in the pipeline file. The plugin is `f`.
    pub spec: Value,
    /// What output from this node is evidence of.
    pub variants: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Record {
        topic: String,
        #[serde(flatten)]
        row: Row,
    },
    /// The wall clock moves on by at least this much: see [`Case::timeline`].
    Sleep(i64),
    Restart,
}

/// A record, with its value as [`text`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub key: Option<String>,
    pub window: Option<(i64, i64)>,
    pub value: Option<String>,
    pub timestamp: i64,
}

/// Each topic's whole sequence of records.
pub type Outputs = BTreeMap<String, Vec<Row>>;

/// The oracle's values are all strings. This writes counts and joined pairs as it does.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(pair) => format!("{{{},{}}}", text(&pair["left"]), text(&pair["right"])),
        other => other.to_string(),
    }
}

impl Case {
    /// A case from `[name, spec]` pairs.
    pub fn new(nodes: Value, input: Vec<Event>) -> Self {
        let nodes: Vec<(String, Value)> = serde_json::from_value(nodes).expect("pairs");
        let nodes = nodes.into_iter().map(|(name, spec)| Node { name, spec, variants: Vec::new() });
        Self { nodes: nodes.collect(), input, ..Self::default() }
    }

    pub fn pipeline_file(&self, plugin: &str) -> String {
        let reads =
            self.callers("peek").map(|node| (&node.name, &node.spec["process"]["reads"][0]));
        let settings = json!({ "faults": self.faults, "reads": reads.collect::<BTreeMap<_, _>>() });
        let plugins = json!({ "f": { "path": plugin, "settings": settings } });
        let mut file = format!("application: conformance\nplugins: {plugins}\n");
        for (key, value) in &self.options {
            writeln!(file, "{key}: {value}").expect("a string");
        }
        file.push_str("nodes:\n");
        for Node { name, spec, .. } in &self.nodes {
            writeln!(file, "  {name}: {spec}").expect("a string");
        }
        file
    }

    /// The input as both sides play it, on a wall clock that starts at zero. weir's stream time
    /// never passes that clock, so each sleep lasts until the records after it are no longer in the
    /// future. It lasts no longer, so that what wall-clock schedules emit still falls among them.
    pub fn timeline(&self) -> Vec<Event> {
        let shifts = self.callers("shift").chain(self.callers("stamp")).count() as i64;
        let mut events = [&[Event::Sleep(0)], &self.input[..]].concat();
        let mut now = 0;
        for run in events.chunk_by_mut(|_, next| !matches!(next, Event::Sleep(_))) {
            let [Event::Sleep(millis), rest @ ..] = run else { unreachable!("a sleep is first") };
            for event in rest {
                if let Event::Record { row, .. } = event {
                    let latest = row.timestamp + shifts * MOST_SHIFT;
                    *millis = (latest - self.clock_lag - now).max(*millis);
                }
            }
            now += *millis;
        }
        events
    }

    /// The nodes that call the plugin's function `name`.
    pub fn callers(&self, name: &str) -> impl Iterator<Item = &Node> {
        let quoted = format!("\"f.{name}\"");
        self.nodes.iter().filter(move |node| node.spec.to_string().contains(&quoted))
    }
}

impl Event {
    pub fn record(topic: &str, key: &str, value: &str, timestamp: i64) -> Self {
        let row = Row { key: Some(key.into()), window: None, value: Some(value.into()), timestamp };
        Self::Record { topic: topic.into(), row }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}input:", self.pipeline_file("conformance.wasm"))?;
        self.timeline().iter().try_for_each(|event| match event {
            Event::Record { topic, row } => writeln!(out, "  {topic}: {row:?}"),
            other => writeln!(out, "  {other:?}"),
        })
    }
}

/// As `key[start,end]=value@timestamp`.
impl fmt::Debug for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.key.as_deref().unwrap_or("<null>"))?;
        if let Some((start, end)) = self.window {
            write!(out, "[{start},{end}]")?;
        }
        write!(out, "={}@{}", self.value.as_deref().unwrap_or("<null>"), self.timestamp)
    }
}

/// Describes the first entry in which two named results differ.
pub fn difference<K: Ord + fmt::Debug, V: PartialEq + fmt::Debug>(
    (first_name, first): (&str, &BTreeMap<K, V>),
    (second_name, second): (&str, &BTreeMap<K, V>),
) -> Option<String> {
    let key = first.keys().chain(second.keys()).find(|key| first.get(key) != second.get(key))?;
    let show = |value: Option<&V>| value.map_or("nothing".into(), |value| format!("{value:?}"));
    let (first, second) = (show(first.get(key)), show(second.get(key)));
    Some(format!("{key:?} differs\n  {first_name:>13}: {first}\n  {second_name:>13}: {second}"))
}
