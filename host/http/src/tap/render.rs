//! A tap's events as JSON. Each has a `summary` for people.

use jiff::SignedDuration;
use serde_json::{Value, json};
use weir_application::Application;
use weir_engine::format::push_cell;
use weir_engine::tap::{Event, TappedRow};

pub fn notice(text: &str) -> String {
    json!({ "event": "notice", "summary": text }).to_string()
}

/// Renders one event. If it `is_hidden` it shows no key, no value, and no message, which might
/// quote them.
pub fn sighting(
    seen: &TappedRow,
    node: &str,
    is_hidden: bool,
    application: &Application,
    host: &str,
) -> String {
    let mut fields = describe(&seen.event, node, is_hidden, application);
    fields["timestamp"] = seen.timestamp.into();
    if let Some(window) = seen.window {
        fields["window"] = json!({ "start": window.start, "end": window.end });
    }
    if let Some(source) = &seen.source {
        let topic = application.redact(&source.topic);
        fields["source"] =
            json!({ "topic": topic, "partition": source.partition, "offset": source.offset });
    }
    fields["partition"] = seen.partition.into();
    fields["host"] = host.into();
    if is_hidden {
        fields["hidden"] = true.into();
        return fields.to_string();
    }
    if seen.is_cut {
        fields["cut"] = true.into();
    }
    let mut text = fields.to_string().into_bytes();
    text.pop();
    text.push(b',');
    push_cell(&mut text, "key", Some(seen.key_format), seen.key.as_deref());
    if seen.value_format.is_some() {
        text.push(b',');
        push_cell(&mut text, "value", seen.value_format, seen.value.as_deref());
    }
    text.push(b'}');
    String::from_utf8_lossy(&text).into_owned()
}

fn describe(event: &Event, node: &str, is_hidden: bool, application: &Application) -> Value {
    let shown = |message| if is_hidden { "(hidden)".into() } else { application.redact(message) };
    let dropped = |reason: &str, why: String| json!({ "event": "drop", "summary": format!("dropped: {why}"), "reason": reason });
    match event {
        Event::In { from } => {
            json!({ "event": "in", "summary": format!("in from {from}"), "from": from })
        }
        &Event::Out { port } => {
            let ports = application.summary().nodes.iter().find(|it| it.name == node);
            let port =
                ports.zip(port.checked_sub(1)).and_then(|(it, at)| it.ports.get(at as usize));
            let summary = port.map_or("out".into(), |port| format!("out by {port}"));
            json!({ "event": "out", "summary": summary, "port": port })
        }
        Event::Dropped(reason) => dropped(reason.name(), reason.name().replace('_', " ")),
        &Event::Late { behind } => {
            let span = SignedDuration::from_millis(behind);
            let mut fields = dropped("late", format!("late, {span:#} behind stream time"));
            fields["behind_ms"] = behind.into();
            fields
        }
        Event::Failed { message } => {
            let message = shown(message);
            let mut fields = dropped("error", message.clone());
            fields["message"] = message.into();
            fields
        }
        Event::Halted { message } => {
            let message = shown(message);
            json!({ "event": "halt", "summary": format!("halted: {message}"), "message": message })
        }
    }
}
