//! Expressions in a pipeline file: where their mistakes are shown, and what deploying them does.

use weir_pipeline::plan::Fate;

use crate::deployments::History;
use crate::support::{Plan, file_with_sources, refused, refused_file};

#[test]
fn a_mistake_is_shown_at_its_own_column_however_yaml_spells_the_expression() {
    for (spelled, message, help) in [
        ("value.a == »valeu.b", "unknown variable `valeu`", "`value`?"),
        ("'value.a == \"it''s\" && »valeu.b'", "unknown variable `valeu`", "`value`?"),
        (r#""\"é\" == value.a.»lowerAsci()""#, "unknown function", "`lowerAscii`?"),
        ("value.a &&\n        »valeu.b", "unknown variable", "`value`?"),
        (">\n        value.a\n          + »* 3", "unexpected `*`", "missing"),
        ("|-\n        value.a // a comment\n        && »window.end", "no `window` here", "`value`"),
        ("\"»web\"", "unknown variable `web`", "`'\"web\"'`"),
    ] {
        let node = format!("  n:\n    from: s\n    select:\n      a: {spelled}\n");
        refused_file(&(file_with_sources("") + &node), message, help);
    }
}

#[test]
fn an_expression_must_suit_its_place() {
    refused("n: { from: s, filter: { expr: »value.a + 1 } }", "gives a number", "a bool");
    refused("n: { from: s, filter: »value.a > 1 }", "unknown plugin", "{ expr: 'value.a > 1' }");
    refused("n: { from: s, filter: { expr: »left.a } }", "no `left` here", "`value`");
    refused("n: { from: s, filter: { expr: »'value.a > ${N}' } }", "cannot come from", "agree");
    refused("n: { from: s, flat_map: { expr: »size(value) } }", "gives a number", "a list");
    refused("n: { from: s, map_values: { expr: »{ a: 1 } } }", "its own list or mapping", "quotes");
    refused("n: { from: s, filter: { expr: key in »[1, 2] } }", "not valid YAML", "single quotes");
    refused("n: { table: a, unwrap: debezium, »partitioner: crc32 }", "no effect", "remove");
    refused("n: { from: s, reduce: »{ expr: value } }", "cannot be a mapping", "PLUGIN.FUNCTION");
    refused("n: { from: s, join: { with: t, using: { expr: »value } } }", "no `value`", "`left`");
    refused("n: { from: s, key_by: { field: a, »expr: key } }", "beside `field`", "keep one");
    refused("n: { stream: a, partitioner: { expr: »value.a } }", "no `value` here", "`key`");
    refused("n: { from: s, branch: { when: { »_a: true } } }", "cannot be named", "weir's own");
    refused(
        "n: { from: s, branch: { when: { a: true }, »ports: [a] } }",
        "beside `when`",
        "remove",
    );
    refused("n: { from: s, set: { »user.email: null } }", "not paths", "outer member");
    refused("n: { from: s, set: { a: 1 }, drop: [»user.email] }", "not paths", "nested");
    refused("n: { from: s, set: { a: 1 }, drop: [»a] }", "both set and dropped", "remove");
    refused("n: { from: t, »deduplicate: { by: { expr: key } } }", "needs `within`", "10m");
}

#[test]
fn aggregates_and_calendars() {
    let member = |member: &str, message, help| {
        refused(&format!("n: {{ from: s, aggregate: {{ {member} }} }}"), message, help);
    };
    member("a: { »summ: value.a }", "unknown key `summ`", "`sum`?");
    member("a: »sum(value.a)", "not a call", "`{ sum: value.a }`");
    member("a: { »median: value.a }", "unknown key", "`approx_percentile`");
    member("»sum: value.a", "a kind of member", "give it a name");
    member("»a: { where: true }", "needs a kind", "`count`");
    member("a: { sum: value.a, »max: value.a }", "both `sum` and `max`", "its own");
    member("a: { sum: »string(value.a) }", "gives a string", "a number");
    member("a: { sum: value.a, »n: 3 }", "does not take `n`", "`top`");
    member("»a: { top: value.a }", "needs `n`", "10");
    member("a: { approx_percentile: value.a, at: »0.95 }", "not a fraction", "`95`?");
    member("a: { approx_percentile: value.a, at: »nan }", "not a valid", "percentage");
    let expiring = "group_by: p.f, aggregate: { a: { count: {} } }, store: { ttl: »1d }";
    refused(&format!("n: {{ from: t, {expiring} }}"), "cannot expire", "last row");
    let window = |window: &str, message, help| {
        refused(
            &format!("n: {{ from: s, count: {{}}, window: {{ grace: 0, {window} }} }}"),
            message,
            help,
        );
    };
    window("calendar: »days", "not a valid", "`day`?");
    window("calendar: day, zone: »Berlin", "unknown time zone", "`Europe/Berlin`?");
    window("tumbling: 1d, »zone: UTC", "only a calendar window", "`calendar: day`");
}

#[test]
fn only_members_that_remember_their_inputs_have_a_second_store() {
    let stores = |source, kind| {
        let aggregate =
            format!("group_by: {{ field: g }}, aggregate: {{ a: {{ {kind}: value.a }} }}");
        let plan = Plan::new(&format!("a: {{ {source}: a }}\nn: {{ from: a, {aggregate} }}"));
        plan.store_names().contains(&"n._inputs")
    };
    assert_eq!(
        ["sum", "max", "count_distinct"].map(|it| stores("stream", it)),
        [false, false, true]
    );
    assert_eq!(["sum", "max", "count_distinct"].map(|it| stores("table", it)), [false, true, true]);
}

#[test]
fn a_plan_shows_an_edit_and_protects_the_key() {
    let nodes = |filter: &str, key: &str| {
        format!(
            "f: {{ from: s, filter: {{ expr: {filter} }} }}\nn: {{ from: f, group_by: {key}, count: {{}} }}"
        )
    };
    let history = History::new(&nodes("value.a > 1", "{ field: user.id }"));
    let plan = history.plan(&nodes("value.a > 2", "{ expr: value.?user.id }"), &[]);
    assert_eq!((plan.refusals.len(), plan.stores.last().unwrap().fate), (0, Fate::Kept));
    assert!(plan.to_string().contains("filter.expr: value.a > 1 -> value.a > 2"), "{plan}");

    let history = History::new(&nodes("true", "{ expr: value.a + value.b }"));
    assert!(history.plan(&nodes("true", "{ expr: (value.a+value.b) }"), &[]).refusals.is_empty());
    let plan = history.plan(&nodes("true", "{ expr: value.b + value.a }"), &[]);
    assert!(plan.refusals[0].reason.contains("to the expression `value.b + value.a`"), "{plan}");
}

#[test]
fn a_plan_protects_a_calendar_and_the_kind_of_an_aggregate() {
    let node = |aggregate, zone| {
        format!(
            "n: {{ from: s, aggregate: {aggregate}, window: {{ calendar: day, zone: {zone}, grace: 0 }} }}"
        )
    };
    let members = "{ a: { count: {} } }";
    let history = History::new(&node(members, "Europe/Berlin"));
    let reasons = |lines: String| {
        Vec::from_iter(history.plan(&lines, &[]).refusals.into_iter().map(|it| it.reason))
    };
    assert_eq!(reasons(node(members, "europe/berlin")), [""; 0]);
    assert!(reasons(node(members, "Europe/London"))[0].contains("its window changes"));
    assert!(reasons(node("p.add", "Europe/Berlin"))[0].contains("from built-in aggregates to"));
}
