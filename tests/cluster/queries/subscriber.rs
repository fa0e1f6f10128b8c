//! A client of a subscription, as a browser's `EventSource` would be.

use std::io::{BufRead, BufReader, Lines};

use reqwest::blocking::{Client, Response};
use serde_json::Value;
use weir_test_support::PATIENCE;

/// One event. A row has an empty name.
#[derive(Debug, Default)]
pub struct Event {
    pub name: String,
    pub data: Value,
}

/// An open subscription, which is read only when asked.
pub struct Subscriber {
    lines: Lines<BufReader<Response>>,
    path: String,
    last_id: String,
}

impl Subscriber {
    #[track_caller]
    pub fn new(address: &str, path: &str) -> Self {
        Self::after(address, path, "")
    }

    #[track_caller]
    fn after(address: &str, path: &str, last_id: &str) -> Self {
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let request = client.get(format!("http://{address}/v1/stores/{path}"));
        let response = request.header("last-event-id", last_id).send().unwrap();
        assert_eq!(response.status(), 200, "{path}");
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { lines: BufReader::new(response).lines(), path: path.into(), last_id: last_id.into() }
    }

    /// Connects again with the last event's id.
    #[track_caller]
    pub fn resume_at(&mut self, address: &str) {
        *self = Self::after(address, &self.path, &self.last_id);
    }

    /// Returns `None` once the stream has ended.
    pub fn next(&mut self) -> Option<Event> {
        let deadline = std::time::Instant::now() + PATIENCE;
        let (mut event, mut id) = (Event::default(), None);
        loop {
            assert!(std::time::Instant::now() < deadline, "no event from {}", self.path);
            let line = self.lines.next()?.ok()?;
            match line.split_once(": ") {
                Some(("event", name)) => event.name = name.into(),
                Some(("id", text)) => id = Some(text.to_owned()),
                Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                None if line.is_empty() && !event.data.is_null() => break,
                _ => {}
            }
        }
        id.into_iter().for_each(|id| self.last_id = id);
        Some(event)
    }

    /// Describes the next event as its name, `KEY=VALUE` or `KEY deleted`. It passes `waiting` by.
    #[track_caller]
    pub fn said(&mut self) -> String {
        let Event { name, data } = self.next().expect("an open stream");
        let window = data.get("start").map_or(String::new(), |start| format!("@{start}"));
        let key = format!("{}{window}", data["key"].as_str().unwrap_or_default());
        match &*name {
            "" if data["deleted"] == true => format!("{key} deleted"),
            "" => format!("{key}={}", data["value"]),
            "waiting" => self.said(),
            _ => name,
        }
    }

    /// Describes the events before the next `current`.
    #[track_caller]
    pub fn until_current(&mut self) -> Vec<String> {
        std::iter::repeat_with(|| self.said()).take_while(|it| it != "current").collect()
    }
}
