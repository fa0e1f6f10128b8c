//! Checks the `kafka` section with librdkafka, so that mistakes are shown at their place in the
//! file.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError as ClientError;
use rdkafka::types::RDKafkaConfRes;
use weir_pipeline::{Fault, FaultSite, suggest};

use crate::oauth;

/// This property is not checked, because setting it loads native libraries.
const NATIVE_PLUGINS: &str = "plugin.library.paths";

/// Returns a fault for each property of a `kafka` section that librdkafka or weir's OAuth client
/// would refuse. No broker is contacted.
pub fn check_properties(properties: &BTreeMap<String, String>) -> Vec<Fault<'_>> {
    let checked = (properties.iter())
        .filter(|(name, _)| *name != NATIVE_PLUGINS && !oauth::PROPERTIES.contains(&name.as_str()));
    let in_oauth = oauth::TokenProvider::new(properties).err().map(|invalid| Fault {
        place: FaultSite::KafkaProperty(invalid.property),
        message: invalid.to_string(),
        help: "weir gets its tokens by OAuth's client-credentials grant".into(),
    });
    checked.filter_map(|(name, value)| fault(name, value)).chain(in_oauth).collect()
}

fn fault<'a>(name: &'a str, value: &str) -> Option<Fault<'a>> {
    let refusal = ClientConfig::new().set(name, value).create_native_config().err()?;
    let ClientError::ClientConfig(result, reason, ..) = refusal else { return None };
    let reference = reference();
    // Each row of the table starts with a property's name, its kind of client and its range.
    let rows: Vec<Vec<_>> =
        reference.lines().map(|row| row.split('|').map(str::trim).collect()).collect();
    let (message, help) = if result == RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN {
        let names: Vec<_> = rows.iter().map(|row| row[0]).collect();
        let help = suggest::nearest(name, &names).map_or_else(
            || {
                "expected a property of librdkafka, whose names differ from the Java client's"
                    .into()
            },
            |nearest| format!("did you mean `{nearest}`?"),
        );
        (format!("unknown Kafka property `{name}`"), help)
    } else {
        let range = rows.iter().find(|row| row[0] == name).and_then(|row| row.get(2));
        let help = match range.filter(|range| !range.is_empty()) {
            Some(range) => format!("librdkafka's range for it is: {range}"),
            None => "correct or remove it".into(),
        };
        // The reason may quote the value, which may be a secret, so it is passed on only if it is
        // about the name.
        let is_about_name = reason.contains("not supported") || reason.starts_with("Java ");
        let message = if is_about_name && !reason.contains(&format!("\"{value}\"")) {
            format!("the Kafka property `{name}` is refused: {reason}")
        } else {
            format!("the Kafka property `{name}` cannot have this value")
        };
        (message, help)
    };
    Some(Fault { place: FaultSite::KafkaProperty(name), message, help })
}

/// Returns librdkafka's table of its properties, which it only offers to print.
fn reference() -> String {
    let mut buffer = ptr::null_mut();
    let mut length = 0;
    // SAFETY: both locals outlive the stream. Closing it leaves a terminated buffer, or null,
    // which is ours to read and free.
    unsafe {
        let stream = libc::open_memstream(&raw mut buffer, &raw mut length);
        if stream.is_null() {
            return String::new();
        }
        rdkafka::bindings::rd_kafka_conf_properties_show(stream);
        libc::fclose(stream);
        let text = (!buffer.is_null()).then(|| CStr::from_ptr(buffer).to_string_lossy().into());
        libc::free(buffer.cast());
        text.unwrap_or_default()
    }
}
