//! An event file reads the same however its bytes arrive, and what weir prints of it reads back.

use std::io::{self, Read};
use std::sync::{Arc, LazyLock};

use weir_devtools::files::input::{EventFile, EventParser};
use weir_devtools::files::output;
use weir_devtools::files::topics::Topics;

use crate::{Bytes, Parser, parse_pipeline};

/// The formats of the pipeline's topics. Each names a topic with keys and values of that format,
/// which is copied to a second topic.
const FORMATS: [&str; 6] = ["json", "string", "bytes", "int", "long", "double"];

static TOPICS: LazyLock<Arc<Topics>> = LazyLock::new(|| {
    let nodes = FORMATS.map(|name| {
        format!(
            "{name}: {{ stream: {name}, key_format: {name}, value_format: {name}, to: out-{name} }}"
        )
    });
    let file = format!("application: app\nnodes: {{ {} }}", nodes.join(", "));
    let parsed = parse_pipeline(file.as_bytes()).unwrap_or_else(|mistakes| panic!("{mistakes}"));
    Arc::new(Topics::of(&parsed.pipeline().topology))
});

const EVENT_SAMPLES: &[&str] = &[
    r#"{"topic":"json","key":{"b":1,"a":"\u00e9"},"value":[1.50,null],"timestamp":1000}"#,
    r#"[{"topic":"string","key":"k","value":"v","timestamp":"2024-01-31 09:30:00 UTC"},
        {"topic":"bytes","key_text":"k","value_base64":"-_8","window":{"start":0,"end":5}}]"#,
    r#"{"topic":"long","key":"7","value":null,"headers":{"a":["b",null],"c":{"base64":"_w"}}}"#,
    r#"{"topic":"json","partition":0,"ts":5,"headers":["a","b"],"key":"k","payload":"{\"a\": 1}"}"#,
    r#"{"topic":"double","value":1e3,"timestamp":"Wed, 31 Jan 2024 09:30:00 GMT"} {"topic":"int","value":-2}"#,
];

/// The first byte names a topic of bare values, or none. The second is the size of each read.
pub const EVENTS: Parser = Parser {
    name: "events",
    samples: || {
        let utf16 = format!("\u{feff}{}\r\n", EVENT_SAMPLES[0]);
        let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let events = EVENT_SAMPLES.iter().map(|text| text.as_bytes()).chain([&utf16[..]]);
        let bare: [(u8, &[u8]); 3] = [(0, b"[\n1,\n{}]\n"), (1, b"a b\r\n\nc"), (4, b"1\n\"2\"")];
        let files = events.map(|text| (FORMATS.len() as u8, text)).chain(bare);
        files.map(|(topic, text)| [&[topic, 3], text].concat()).collect()
    },
    read: |bytes| {
        let mut bytes = Bytes(bytes);
        let topic = FORMATS.get(bytes.below(FORMATS.len() + 1));
        let step = 1 + bytes.below(64);
        let (printed, accepted) = reprint(bytes.0, topic.copied(), usize::MAX);
        assert_eq!(reprint(bytes.0, topic.copied(), step), (printed.clone(), accepted));
        // The first reading back may still put a key into its canonical form.
        let (settled, reads_back) = reprint(printed.as_bytes(), None, usize::MAX);
        assert!(reads_back, "{printed}");
        assert_eq!(reprint(settled.as_bytes(), None, usize::MAX).0, settled);
        accepted
    },
};

/// Hands over a few bytes at a time, as a pipe may.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(self.1);
        self.0.read(&mut out[..length])
    }
}

/// The records before the first mistake, as events for their own topics, and whether that was all.
fn reprint(bytes: &[u8], topic: Option<&str>, step: usize) -> (String, bool) {
    let argument = topic.map_or("-".into(), |name| format!("{name}=-"));
    let file = EventFile::find(&argument, "".as_ref(), &TOPICS).expect("it is a source");
    let source = Box::new(Trickle(io::Cursor::new(bytes.into()), step));
    let mut printed = String::new();
    let outcome =
        file.read_from(source, &mut EventParser::new(Arc::clone(&TOPICS)), &mut |batch| {
            for (row, &topic) in batch.topics.iter().enumerate() {
                let name = format!("out-{}", TOPICS.all()[topic].name);
                let mut line = Vec::new();
                let copy =
                    TOPICS.all().iter().position(|topic| topic.name == name).expect("it has one");
                output::push_record(&mut line, &TOPICS, copy, batch.records.get(row));
                printed +=
                    &String::from_utf8(line).expect("output is UTF-8").replacen("out-", "", 1);
                printed.push('\n');
            }
            true
        });
    (printed, outcome.is_ok())
}
