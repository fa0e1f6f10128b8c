//! The registry's formats, whose codecs take any bytes and keep their promises.

use std::sync::LazyLock;

use weir_pipeline::topology::Format;
use weir_registry::{
    Deserializer, Document, Schema, SchemaName, Serializer, UnknownFields, check_syntax,
    split_frame,
};

const SAMPLES: [(Format, &str); 3] = [
    (Format::Avro, include_str!("../../../host/registry/src/samples/everything.avsc")),
    (Format::Protobuf, include_str!("../../../host/registry/src/samples/everything.proto")),
    (Format::JsonSchema, include_str!("../../../host/registry/src/samples/everything.json")),
];

/// Something that each of the samples accepts.
const VALUES: [&str; 3] = [
    r#"{"flag":true,"small":-1,"large":9007199254740993,"single":1.5,"twice":"NaN","text":"é",
        "blob":"+/8=","hash":"AAE=","suit":"HEARTS","price":"-12.50","at":1,"gaps":[null],
        "counts":{"a":1,"b":2.5},"either":{"sample.Suit":"CLUBS"}}"#,
    r#"{"flag":true,"small":-1,"large":1,"twice":2,"text":"","blob":"AA==","suit":"HEARTS",
        "numbers":[1,2],"inners":{"1":{"change":-1}},"word":"a","at":"2024-01-31T12:00:00.5Z",
        "took":"1.5s","maybe":0,"extra":{"a":[1,null,"b",{}]},"more":[{"single":1}]}"#,
    r#"{"small":1,"text":"a","more":[{"small":2}]}"#,
];

/// The decoder and the encoder of one schema.
struct Codec(Deserializer, Serializer);

static CODECS: LazyLock<Vec<Codec>> =
    LazyLock::new(|| SAMPLES.iter().filter_map(|&(format, text)| codec(format, text)).collect());

fn codec(format: Format, text: &str) -> Option<Codec> {
    let schema = Schema::parse(format, &[Document::new("", text)], None).ok()?;
    Some(Codec(Deserializer::of(&schema, Some(&schema)), Serializer::new(&schema, true).ok()?))
}

impl Codec {
    fn decode(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut json = Vec::new();
        self.0.decode(payload, &mut json).ok()?;
        assert_eq!(check_syntax(&json), Ok(()), "what is decoded must be JSON");
        Some(json)
    }

    fn encode(&self, json: &[u8]) -> Option<Vec<u8>> {
        let mut payload = Vec::new();
        self.1.encode(json, UnknownFields::Refused, &mut payload).ok().map(|()| payload)
    }
}

/// The first byte says what the rest is: 0, a record whose schema id picks one of the samples;
/// 1, a guest's JSON for each of them; 2, a schema's text, a zero byte and a payload.
pub fn read(bytes: &[u8]) -> bool {
    let through = |codec: &Codec, payload| {
        codec.decode(payload).inspect(|json| drop(codec.encode(json))).is_some()
    };
    match bytes {
        [1, json @ ..] => {
            let round_trip = |codec: &Codec| codec.decode(&codec.encode(json)?);
            CODECS.iter().filter_map(round_trip).count() > 0
        }
        [2, rest @ ..] => {
            let mut parts = rest.splitn(2, |&byte| byte == 0);
            let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let payload = parts.next().unwrap_or_default();
            let mut codecs = SAMPLES.iter().filter_map(|&(format, _)| codec(format, &text));
            codecs.any(|codec| through(&codec, payload))
        }
        record => match split_frame(record) {
            Ok((SchemaName::Id(id), payload)) => {
                through(&CODECS[id as usize % SAMPLES.len()], payload)
            }
            _ => false,
        },
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let forms = |id: usize| {
        let payload = CODECS[id].encode(VALUES[id].as_bytes()).expect("a sample fits its schema");
        [
            [&[0, 0, 0, 0, id as u8][..], &payload].concat(),
            [&[1], VALUES[id].as_bytes()].concat(),
            [&[2], SAMPLES[id].1.as_bytes(), &[0], &payload].concat(),
        ]
    };
    (0..SAMPLES.len()).flat_map(forms).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_are_accepted_whole_and_refused_in_part() {
        for sample in samples() {
            assert!(read(&sample), "{}", String::from_utf8_lossy(&sample));
            assert!(!read(&sample[..sample.len() - 1]), "{}", String::from_utf8_lossy(&sample));
        }
    }
}
