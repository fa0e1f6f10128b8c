//! What a diff has found, as `--json` prints it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use weir_engine::{format, json};
use weir_pipeline::topology::Format;

/// The most members that one example lists.
const MOST_MEMBERS: usize = 20;

/// How the candidate differs from the current deployment.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Whether they agree. It is `None` if the run cannot tell.
    pub equal: Option<bool>,
    /// Why it cannot tell, if so.
    pub doubts: Vec<String>,
    /// How many input records both have taken.
    pub records: u64,
    /// The output, by topic.
    pub topics: BTreeMap<String, Differences>,
    /// The state at the end, by the store's label.
    pub stores: BTreeMap<String, Differences>,
    /// The failures at which only the current deployment halts. Both runs go on behind those.
    pub current_halts: Vec<String>,
    /// The same for the candidate.
    pub candidate_halts: Vec<String>,
}

/// How the records of one topic, or the rows of one store, differ.
#[derive(Debug, Default, Serialize)]
pub struct Differences {
    /// How many are alike.
    pub same: u64,
    /// How many both have, in different forms.
    pub changed: u64,
    /// How many only the candidate has.
    pub added: u64,
    /// How many only the current deployment has.
    pub removed: u64,
    /// The first few of each kind.
    pub examples: Vec<Example>,
}

/// One record or row that differs.
#[derive(Debug, Serialize)]
pub struct Example {
    /// The word `changed`, `added` or `removed`.
    pub kind: &'static str,
    /// Its key.
    pub key: Box<RawValue>,
    /// Its window's start and end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Bounds>,
    /// A record's timestamp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    /// The current deployment's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<RawValue>>,
    /// The candidate's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Box<RawValue>>,
    /// The parts of a changed one that differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
}

/// A window, in epoch milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Bounds {
    /// Where it starts.
    pub start: i64,
    /// Where it ends.
    pub end: i64,
}

/// One part that differs.
#[derive(Debug, Serialize)]
pub struct Member {
    /// Its path, such as `value.items[2].price`, `headers.trace` or `partition`.
    pub path: String,
    /// The current deployment's, unless it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<RawValue>>,
    /// The candidate's, unless it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Box<RawValue>>,
}

/// Returns bytes as JSON: by their format if they fit that, and else as text.
pub(super) fn shown(format: Format, bytes: Option<&[u8]>) -> Box<RawValue> {
    let Some(bytes) = bytes else { return RawValue::NULL.to_owned() };
    let mut text = Vec::new();
    if format.plain() == Format::Json && json::is_valid(bytes) {
        json::push_compact(&mut text, bytes);
    } else if format.plain() == Format::Json || format::to_json(format, bytes, &mut text).is_err() {
        text.clear();
        json::quote(&String::from_utf8_lossy(bytes), &mut text);
    }
    RawValue::from_string(String::from_utf8_lossy(&text).into()).unwrap_or_default()
}

/// Adds the parts in which two JSON texts differ, going down into objects and arrays.
pub(super) fn add_members(
    path: &str,
    before: Option<&[u8]>,
    after: Option<&[u8]>,
    found: &mut Vec<Member>,
) {
    let both = before.zip(after);
    if found.len() >= MOST_MEMBERS
        || before == after
        || both.is_some_and(|(a, b)| json::is_same(a, b))
    {
        return;
    }
    if let Some((old, new)) = both.and_then(|(a, b)| json::members(a).zip(json::members(b))) {
        let mut members = BTreeMap::<_, (Option<&[u8]>, Option<&[u8]>)>::new();
        let name = |quoted: &[u8]| {
            String::from_utf8_lossy(&json::unquote(quoted).unwrap_or(quoted.into())).into_owned()
        };
        old.into_iter()
            .for_each(|(it, value)| members.entry(name(it)).or_default().0 = Some(value));
        new.into_iter()
            .for_each(|(it, value)| members.entry(name(it)).or_default().1 = Some(value));
        members
            .into_iter()
            .for_each(|(name, (a, b))| add_members(&format!("{path}.{name}"), a, b, found));
    } else if let Some((old, new)) =
        both.and_then(|(a, b)| json::elements(a).zip(json::elements(b)))
    {
        for index in 0..old.len().max(new.len()) {
            add_members(
                &format!("{path}[{index}]"),
                old.get(index).copied(),
                new.get(index).copied(),
                found,
            );
        }
    } else {
        let [before, after] = [before, after].map(|it| it.map(|it| shown(Format::Json, Some(it))));
        found.push(Member { path: path.into(), before, after });
    }
}

impl Differences {
    /// Counts one difference. It keeps the example that `describe` makes, unless it has `most` of its kind.
    pub(super) fn add(
        &mut self,
        (has_before, has_after): (bool, bool),
        most: usize,
        describe: impl FnOnce() -> Example,
    ) {
        let (kind, count) = match (has_before, has_after) {
            (true, true) => ("changed", &mut self.changed),
            (false, _) => ("added", &mut self.added),
            (_, false) => ("removed", &mut self.removed),
        };
        *count += 1;
        if *count <= most as u64 {
            self.examples.push(Example { kind, ..describe() });
        }
    }

    /// Whether nothing differs.
    pub fn are_none(&self) -> bool {
        self.changed + self.added + self.removed == 0
    }
}

impl Example {
    /// Makes one whose members are those of its values that differ.
    pub(super) fn new(
        key: Box<RawValue>,
        before: Option<Box<RawValue>>,
        after: Option<Box<RawValue>>,
    ) -> Self {
        let mut members = Vec::new();
        if let Some((before, after)) = before.as_ref().zip(after.as_ref()) {
            add_members(
                "value",
                Some(before.get().as_bytes()),
                Some(after.get().as_bytes()),
                &mut members,
            );
        }
        Self { kind: "", key, window: None, timestamp: None, before, after, members }
    }
}
