//! Hashes and encodings of bytes.

use std::borrow::Cow;

use base64::alphabet;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh64::xxh64;

use super::call::{Call, Function, Outcome, Param, STRING};
use crate::error::{Fault, excerpt};
use crate::types::Type;
use crate::value::Value;

const DATA: Param = Param::Of(&[Type::String, Type::Bytes, Type::Number]);

const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("sha256(data)", &[DATA], |call| Ok(hex(&Sha256::digest(data(call, 0)?))))
        .gives(Type::String),
    Function::new("hmacSha256(data, secret)", &[DATA, DATA], hmac).gives(Type::String),
    // Without its top bit the hash is never negative, so `hash(x) % n` is a bucket.
    Function::new("hash(data)", &[DATA], |call| {
        Ok(Value::integer(xxh64(&data(call, 0)?, 0) as i64 & i64::MAX))
    })
    .gives(Type::Number),
    Function::new("hex.encode(data)", &[DATA], |call| Ok(hex(&data(call, 0)?))).gives(Type::String),
    Function::new("hex.decode(text)", &[STRING], |call| decode(call, "hexadecimal", unhex))
        .gives(Type::Bytes),
    Function::new("base64.encode(data)", &[DATA], |call| {
        Ok(Value::string(BASE64_STANDARD.encode(data(call, 0)?)))
    })
    .gives(Type::String),
    Function::new("base64.decode(text)", &[STRING], |call| {
        decode(call, "base64", |text| ANY_PADDING.decode(text).ok())
    })
    .gives(Type::Bytes),
];

/// Bytes as they are, a string as UTF-8, and a number as its canonical text.
fn data<'c>(call: &'c Call<'_, '_>, index: usize) -> Result<Cow<'c, [u8]>, Fault> {
    Ok(match &call.args[index] {
        Value::Bytes(bytes) => Cow::Borrowed(bytes),
        Value::Number(number) => number.to_string().into_bytes().into(),
        _ => call.text(index)?.as_bytes().into(),
    })
}

fn hmac<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let mac = Hmac::<Sha256>::new_from_slice(&data(call, 1)?);
    let mac = mac.map_err(|error| Fault::new(error.to_string()))?;
    Ok(hex(&mac.chain_update(data(call, 0)?).finalize().into_bytes()))
}

fn hex(bytes: &[u8]) -> Value<'static> {
    let digit = |half: u8| char::from(b"0123456789abcdef"[usize::from(half)]);
    let mut text = String::with_capacity(2 * bytes.len());
    text.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
    Value::string(text)
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let half = |digit: Option<&u8>| char::from(*digit?).to_digit(16).map(|half| half as u8);
    text.as_bytes()
        .chunks(2)
        .map(|pair| Some(half(pair.first())? << 4 | half(pair.get(1))?))
        .collect()
}

fn decode<'a>(call: &Call<'_, 'a>, name: &str, read: fn(&str) -> Option<Vec<u8>>) -> Outcome<'a> {
    let text = call.text(0)?;
    let bytes = read(text).ok_or_else(|| Fault::new(format!("{} is not {name}", excerpt(text))))?;
    Ok(Value::Bytes(bytes.into()))
}
