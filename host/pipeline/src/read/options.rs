//! Reads what may stand beside an operation: `window`, `emit`, `store`, `to`, `timestamp` and
//! `on_error`.

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::item::{Fields, Item};
use super::names::{self, Names};
use super::scalar::DAY;
use crate::spec::{
    Emit, ErrorPolicy, Located, Millis, Partitioning, Selection, StoreOptions, Target,
    TimestampRule,
};
use crate::suggest;
use crate::topology::{CalendarUnit, TimeUnit, WindowKind, Windowing, Zone};

const WINDOW_KINDS: [&str; 5] = ["tumbling", "hopping", "sliding", "session", "calendar"];
const MAX_WINDOWS_PER_RECORD: i64 = 10_000;

impl Item<'_> {
    pub fn error_policy(self) -> Option<ErrorPolicy> {
        if self.is_map() {
            let topic = self.fields(&["dead_letter"])?.require("dead_letter", "TOPIC")?;
            return topic.topic().map(ErrorPolicy::DeadLetter);
        }
        let expected = "`fail`, `skip` or `{ dead_letter: TOPIC }`";
        match self.literal(expected)? {
            "fail" => Some(ErrorPolicy::Fail),
            "skip" => Some(ErrorPolicy::Skip),
            _ => self.expected(expected),
        }
    }

    pub fn emit(self) -> Option<Located<Emit>> {
        if self.is_map() {
            let fields = self.fields(&["at_most_every"])?;
            let interval = fields.require("at_most_every", "30s")?.positive_millis()?;
            let written = format!("at most every {}", interval.written);
            return Some(Located { written, ..self.located(Emit::AtMostEvery(interval.value)) });
        }
        let expected = "`coalesced`, `every`, `final` or `{ at_most_every: 30s }`";
        match self.literal(expected)? {
            "coalesced" => Some(self.located(Emit::Coalesced)),
            "every" => Some(self.located(Emit::Every)),
            "final" => Some(self.located(Emit::Final)),
            _ => self.expected(expected),
        }
    }

    pub fn store(self) -> Option<StoreOptions> {
        let options = store_options(self, &self.fields(&["kind", "ttl", "history", "query"])?);
        if let (Some(_), Some(history)) = (&options.ttl, &options.history) {
            let help = "keep one: `ttl` expires rows, and `history` keeps their old versions";
            self.reader.report.add(history.span, "`ttl` and `history` exclude each other", help);
        }
        Some(options)
    }

    pub fn window(self) -> Option<Located<Windowing>> {
        let keys = [&WINDOW_KINDS[..], &["advance", "zone", "grace", "retention"]].concat();
        let fields = self.fields(&keys)?;
        let kind = window_kind(self, &fields);
        let grace = fields.require("grace", "30s").and_then(Item::millis);
        let retention = fields.read("retention", Item::millis);
        let kind = kind?;
        let grace = grace?;
        let (open, sum) = match kind.value {
            WindowKind::Hopping { size, .. } => (size, "the window's size plus `grace`"),
            WindowKind::Calendar { unit, .. } => {
                (unit.days() * DAY, "the window's size plus `grace`")
            }
            WindowKind::Sliding { size } => (2 * size, "twice the window's size plus `grace`"),
            WindowKind::Session { gap } => (gap, "the session's gap plus `grace`"),
        };
        let mut written = format!("{}, grace {}", kind.written, grace.written);
        let mut kept_after_close = 0;
        if let Some(retention) = retention {
            kept_after_close = retention.value - open - grace.value;
            written = format!("{written}, retention {}", retention.written);
            if kept_after_close < 0 {
                let help = format!("expected at least {sum}, which is also the default");
                return self.reader.report.fail(retention.span, "`retention` is too short", help);
            }
        }
        let value = Windowing { kind: kind.value, grace: grace.value, kept_after_close };
        Some(Located { value, span: self.key_span, written })
    }
}

pub(super) fn store_options(item: Item<'_>, fields: &Fields<'_>) -> StoreOptions {
    StoreOptions {
        span: item.key_span,
        in_memory: fields.read("kind", |kind| kind.choice(&[("rocksdb", false), ("memory", true)])),
        ttl: fields.read("ttl", Item::positive_millis),
        history: fields.read("history", Item::millis),
        query: fields.read("query", |query| Some(query.located(query.flag()?))),
    }
}

fn window_kind(window: Item<'_>, fields: &Fields<'_>) -> Option<Located<WindowKind>> {
    let mut given = WINDOW_KINDS.iter().filter_map(|kind| fields.get(kind));
    let Some(item) = given.next() else {
        if !fields.has_misspelt(&WINDOW_KINDS) {
            let help = format!("add {}, with a duration", suggest::one_of(&WINDOW_KINDS));
            window.refuse_key("`window` needs a kind", help);
        }
        return None;
    };
    if let Some(second) = given.next() {
        let message = format!("a window cannot be both `{}` and `{}`", item.key, second.key);
        second.refuse_key(message, "keep one, or make two nodes");
    }
    if let Some(advance) = fields.get("advance").filter(|_| item.key != "hopping") {
        let help = format!("remove it, or change `{}` to `hopping`", item.key);
        advance.refuse_key("only a hopping window has `advance`", help);
    }
    if item.key == "calendar" {
        return calendar(item, fields);
    }
    if let Some(zone) = fields.get("zone") {
        let help =
            format!("remove it, or change `{}` to `calendar: day`, `week` or `month`", item.key);
        zone.refuse_key("only a calendar window has a `zone`", help);
    }
    let length = item.positive_millis()?;
    let size = length.value;
    let mut written = format!("{} {}", item.key, length.written);
    let value = match item.key {
        "tumbling" => WindowKind::Hopping { size, advance: size },
        "sliding" => WindowKind::Sliding { size },
        "session" => WindowKind::Session { gap: size },
        _ => {
            let advance = advance(fields.require("advance", "1m")?, size)?;
            written = format!("{written}, advance {}", advance.written);
            WindowKind::Hopping { size, advance: advance.value }
        }
    };
    Some(Located { value, span: item.key_span, written })
}

fn calendar(item: Item<'_>, fields: &Fields<'_>) -> Option<Located<WindowKind>> {
    let units = [CalendarUnit::Day, CalendarUnit::Week, CalendarUnit::Month];
    let unit = item.choice(&units.map(|unit| (unit.name(), unit)));
    let (zone, zone_written) = match fields.get("zone") {
        Some(item) => (zone(item)?, item.located(()).written),
        None => (Zone::named("UTC")?, "UTC".into()),
    };
    let unit = unit?;
    let written = format!("calendar {} in {zone_written}", unit.name());
    Some(Located { value: WindowKind::Calendar { unit, zone }, span: item.key_span, written })
}

fn zone(item: Item<'_>) -> Option<Zone> {
    let name = item.text("a time zone, such as `Europe/Berlin`")?;
    Zone::named(&name).or_else(|| {
        let zones = Zone::names();
        let zones = Vec::from_iter(zones.iter().map(String::as_str));
        let is_city =
            |zone: &&str| zone.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(&name));
        let help = match zones.iter().copied().find(is_city).or(suggest::nearest(&name, &zones)) {
            Some(zone) => format!("did you mean `{zone}`?"),
            None => "expected a name in the IANA database, such as `Europe/Berlin` or `UTC`".into(),
        };
        item.fail("unknown time zone", help)
    })
}

fn advance(item: Item<'_>, size: i64) -> Option<Millis> {
    let advance = item.positive_millis()?;
    if advance.value > size {
        let help = "records between windows would be lost: expected at most the size in `hopping`";
        return item.fail("`advance` is longer than the window", help);
    }
    if (size - 1) / advance.value >= MAX_WINDOWS_PER_RECORD {
        return item.fail(
            format!("each record would fall into more than {MAX_WINDOWS_PER_RECORD} windows"),
            "make `advance` longer, or use a `sliding` window",
        );
    }
    Some(advance)
}

impl Names<'_> {
    pub fn timestamp(&self, item: Item<'_>) -> Option<TimestampRule> {
        if !item.is_map() {
            return Some(TimestampRule {
                selection: self.selection(item)?,
                unit: None,
                format: None,
                zone: None,
            });
        }
        let units = [
            ("s", TimeUnit::Seconds),
            ("ms", TimeUnit::Milliseconds),
            ("us", TimeUnit::Microseconds),
            ("ns", TimeUnit::Nanoseconds),
        ];
        let fields = item.fields(&["field", "expr", "using", "unit", "format", "zone"])?;
        let unit = fields.read("unit", |item| item.choice(&units));
        let format = fields.read("format", time_pattern);
        let selection = match fields.get("using") {
            Some(using) => {
                for other in ["field", "expr", "format", "zone"]
                    .into_iter()
                    .filter_map(|key| fields.get(key))
                {
                    let message = format!("`{}` cannot stand beside `using`", other.key);
                    other.refuse_key(message, "remove it: the function returns a number");
                }
                Selection::Function(self.plugin_function(using)?)
            }
            None => names::field_or_expression(&fields, "created_at")?,
        };
        Some(TimestampRule { selection, unit, format, zone: fields.read("zone", zone) })
    }

    pub fn target(&self, item: Item<'_>) -> Option<Target> {
        let mut target = Target {
            topics: Vec::new(),
            selection: None,
            key_format: None,
            value_format: None,
            partitioner: Partitioning::DEFAULT,
            window_key: None,
        };
        let mut topic = item;
        if item.is_map() {
            let fields =
                item.fields(&["topic", "key_format", "value_format", "partitioner", "window_key"])?;
            target.key_format = fields.read("key_format", Item::format);
            target.value_format = fields.read("value_format", Item::format);
            target.window_key = fields.read("window_key", |i| i.flag()?.then_some(i.key_span));
            if let Some(partitioner) = fields.read("partitioner", |item| self.partitioning(item)) {
                target.partitioner = partitioner;
            }
            topic = fields.require("topic", "NAME")?;
        }
        if topic.is_map() {
            let fields = topic.fields(&["using", "allow"])?;
            let selection = fields.require("using", "SELECTOR").and_then(|i| self.selection(i));
            target.topics = fields.require("allow", "[TOPIC, ...]")?.one_or_more(Item::topic)?;
            target.selection = Some(selection?);
        } else {
            target.topics = vec![topic.topic()?];
        }
        Some(target)
    }
}

fn time_pattern(item: Item<'_>) -> Option<String> {
    let expected = "a strftime pattern, such as \"%Y-%m-%d %H:%M:%S\"";
    let pattern = item.literal(expected)?;
    let any_time = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
    let is_valid = pattern.contains('%') && strtime::format(pattern, &any_time).is_ok();
    if is_valid { Some(pattern.to_owned()) } else { item.expected(expected) }
}
