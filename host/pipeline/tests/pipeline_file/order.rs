//! Which stages wait for earlier records, and for which inputs.

use weir_pipeline::topology::TopicId;

use crate::support::Plan;

const SOURCES: &str = "
    s: { stream: s }
    t: { table: t }
    g: { global: g }
    k: { from: s, key_by: { field: id } }";

fn plan(lines: &str) -> Plan {
    Plan::new(&format!("{SOURCES}\n{lines}"))
}

fn topic(plan: &Plan, name: &str) -> TopicId {
    plan.0.topics.iter().position(|it| it.name.trim_start_matches("app.") == name).unwrap()
}

fn feeders<'a>(plan: &'a Plan, name: &str) -> Vec<&'a str> {
    let feeders = plan.0.input_order[topic(plan, name)].feeders.iter();
    feeders.map(|&it| plan.0.topics[it].name.trim_start_matches("app.")).collect()
}

#[test]
fn only_stages_that_can_see_order_wait_and_so_do_those_before_them() {
    let cases = [
        ("count: {}", false),
        ("repartition: {}, to: out", false),
        ("count: {}, store: { ttl: 1h }", true),
        ("count: {}, emit: { at_most_every: 1s }", true),
        ("count: {}, window: { tumbling: 1m, grace: 0s }", true),
        ("aggregate: p.f", true),
        ("to_table: {}", true),
        ("join: { with: t }", true),
        ("join: { with: g }", false),
        ("process: { using: p.f }", true),
    ];
    for (operation, waits) in cases {
        let plan = plan(&format!("n: {{ from: k, {operation} }}"));
        assert_eq!(plan.0.is_ordered(topic(&plan, "s")), waits, "{operation}");
    }
    let plan = plan("u: { table: u }\nn: { from: t, join: { with: u, by: { field: id } } }");
    assert!(plan.0.stages.iter().all(|stage| !stage.is_ordered));
}

#[test]
fn a_repartition_waits_only_for_the_inputs_whose_rows_reach_it() {
    let plan = plan(
        "j: { from: s, join: { with: t } }
        n: { from: j, aggregate: p.f, group_by: { field: id } }
        timed: { from: s, process: { using: p.f } }
        m: { from: timed, aggregate: p.f }",
    );
    assert_eq!(feeders(&plan, "n.repartition"), ["s"]);
    assert_eq!(feeders(&plan, "timed.repartition"), ["s", "t"], "the table moves its timers");
}

#[test]
fn rows_that_feed_a_cycle_make_a_detour_and_others_wait_for_it() {
    let plan = plan(
        "pairs: { from: s, join: { with: k, within: 1m, grace: 0s } }
        latest: { from: k, to_table: {} }
        free: { stream: free }
        looked: { from: free, join: { with: latest } }
        timed: { from: pairs, process: { using: p.f } }",
    );
    let cycle = topic(&plan, "k.repartition");
    let depths =
        ["s", "k.repartition", "free"].map(|it| plan.0.input_order[topic(&plan, it)].depth);
    assert_eq!(depths, [0, 1, 1]);
    let delay = |key| &plan.0.delays[plan.id(key)];
    assert_eq!((&delay("pairs").detours, &delay("looked").detours), (&vec![(0, cycle)], &vec![]));
    assert!(delay("timed").has_delayed_time && !delay("k").has_delayed_time);
}

#[test]
fn a_topic_that_is_read_back_waits_for_its_writers_unless_it_leads_to_them() {
    let plan = plan(
        "copy: { from: s, to: through }
        through: { stream: through }
        again: { stream: again }
        retried: { from: [through, again], key_by: { field: id } }
        moved: { from: retried, repartition: {}, to: again }
        n: { from: again, aggregate: p.f, group_by: { field: id } }",
    );
    assert_eq!(feeders(&plan, "through"), ["s"]);
    assert_eq!(feeders(&plan, "again"), [""; 0]);
    assert_eq!(feeders(&plan, "n.repartition"), ["through", "again", "moved.repartition"]);
}

#[test]
fn closings_are_marked_among_the_rows_only_where_their_moment_shows() {
    let regrouped = "w: { from: s, count: {}, window: { tumbling: 1m, grace: 0s } }
        top: { from: w, aggregate: p.f, group_by: p.f, emit: final }
        finals: { from: top, to_stream: {}, to: out }";
    assert!(!plan(regrouped).send("top/send").mark_closed);
    let joined = plan(&format!("{regrouped}\nj: {{ from: finals, join: {{ with: t }} }}"));
    assert!(joined.send("top/send").mark_closed);
}
