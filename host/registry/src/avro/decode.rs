//! Follows a [`Plan`] through a record's bytes, and writes JSON as it goes.

use weir_engine::json;

use super::Logical;
use crate::binary::{Bytes, write_signed};
use crate::error::{DataResult, Within, bad_data, check_size, deeper, most_json_bytes};
use crate::{decimal, value};

/// An index into [`Plan::steps`].
pub(super) type StepId = usize;

/// The steps that read what one schema wrote. The first step reads the whole record.
pub struct Plan {
    pub(super) steps: Vec<Step>,
    /// The logical type of each step's value: the reader's, or else the writer's.
    pub(super) meanings: Vec<Logical>,
    /// The name of the type that a whole record is read as, for each branch if the writer's schema
    /// is a union.
    pub(super) type_names: Vec<Option<String>>,
    pub has_reader: bool,
    pub(super) is_bare_bytes: bool,
}

/// How to read one value and write it as JSON.
pub(super) enum Step {
    Null,
    Boolean,
    Int,
    Long,
    LongAsFloat,
    LongAsDouble,
    Float,
    FloatAsDouble,
    Double,
    String,
    Bytes(Length, Logical),
    /// Each symbol as JSON, or why the reader has none for it.
    Enum(Vec<Result<Vec<u8>, String>>),
    Array(StepId),
    Map(StepId),
    /// A record. `defaults` is the JSON of the members that only the reader has, each followed by a
    /// comma.
    Record {
        fields: Vec<FieldStep>,
        defaults: Vec<u8>,
        /// The steps of the defaulted members, which only give their types and read no bytes.
        defaulted: Vec<FieldStep>,
    },
    Union(Vec<StepId>),
    /// Wraps a value in an object. The bytes are the member's `"name":`.
    Tagged(Vec<u8>, StepId),
    /// The schemas disagree, which matters only to a record that gets here.
    Mismatch(String),
}

pub(super) enum Length {
    Written,
    Fixed(usize),
}

pub(super) struct FieldStep {
    pub name: String,
    /// The field's `"name":`, or nothing if the reader has no such field.
    pub label: Vec<u8>,
    pub step: StepId,
}

impl Plan {
    pub fn type_name(&self, record: &[u8]) -> Option<&str> {
        let is_union = matches!(self.steps[0], Step::Union(_));
        let branch = if is_union { Bytes(record).size().ok()? } else { 0 };
        self.type_names.get(branch)?.as_deref()
    }

    pub fn decode(&self, record: &[u8], out: &mut Vec<u8>) -> DataResult {
        let mut with_length = Vec::new();
        if self.is_bare_bytes {
            write_signed(record.len() as i64, &mut with_length);
            with_length.extend_from_slice(record);
        }
        let record = if self.is_bare_bytes { &with_length } else { record };
        let start = out.len();
        let limit = most_json_bytes(record);
        let steps = &self.steps[..];
        let bytes = Bytes(record);
        let mut decoder = Decoder { steps, bytes, out, start, limit, dropped: 0 };
        decoder.value(0, 0)?;
        match decoder.bytes.0.len() {
            0 => Ok(()),
            rest => bad_data(format!("{rest} bytes are left over")),
        }
    }
}

struct Decoder<'a> {
    steps: &'a [Step],
    bytes: Bytes<'a>,
    out: &'a mut Vec<u8>,
    start: usize,
    limit: usize,
    /// The size of the JSON that was dropped because the reader lacks its fields. It counts towards
    /// the limit, so that the limit bounds time too.
    dropped: usize,
}

impl Decoder<'_> {
    fn value(&mut self, step: StepId, depth: usize) -> DataResult {
        let steps = self.steps;
        let bytes = &mut self.bytes;
        let out = &mut *self.out;
        match &steps[step] {
            Step::Null => out.extend_from_slice(b"null"),
            Step::Boolean => match bytes.array()? {
                [byte @ (0 | 1)] => json::write(&(byte == 1), out),
                [byte] => return bad_data(format!("{byte} is not a boolean")),
            },
            Step::Int => match i32::try_from(bytes.signed()?) {
                Ok(number) => json::write(&number, out),
                Err(_) => return bad_data("an `int` has more than 32 bits"),
            },
            Step::Long => json::write(&bytes.signed()?, out),
            Step::LongAsFloat => value::write_float(bytes.signed()? as f32, out),
            Step::LongAsDouble => value::write_float(bytes.signed()? as f64, out),
            Step::Float => value::write_float(f32::from_le_bytes(bytes.array()?), out),
            Step::FloatAsDouble => {
                value::write_float(f64::from(f32::from_le_bytes(bytes.array()?)), out);
            }
            Step::Double => value::write_float(f64::from_le_bytes(bytes.array()?), out),
            Step::String => json::write(text(bytes)?, out),
            Step::Bytes(length, logical) => {
                let content = match *length {
                    Length::Written => bytes.sized()?,
                    Length::Fixed(size) => bytes.take(size)?,
                };
                write_bytes(*logical, content, out)?;
            }
            Step::Enum(symbols) => match choose(symbols, "symbol", bytes)? {
                Ok(symbol) => out.extend_from_slice(symbol),
                Err(reason) => return bad_data(reason),
            },
            &Step::Array(items) => {
                let depth = deeper(depth)?;
                self.blocks(*b"[]", |this, index| this.value(items, depth).within(index))?;
            }
            &Step::Map(values) => {
                let depth = deeper(depth)?;
                self.blocks(*b"{}", |this, _| {
                    let name = text(&mut this.bytes)?;
                    json::write_name(name, this.out);
                    this.value(values, depth).within(name)
                })?;
            }
            Step::Record { fields, defaults, .. } => {
                self.record(fields, defaults, deeper(depth)?)?
            }
            Step::Union(branches) => {
                let &branch = choose(branches, "branch", bytes)?;
                self.value(branch, depth)?;
            }
            Step::Tagged(label, inner) => {
                out.push(b'{');
                out.extend_from_slice(label);
                self.value(*inner, deeper(depth)?)?;
                self.out.push(b'}');
            }
            Step::Mismatch(reason) => return bad_data(reason),
        }
        Ok(())
    }

    fn check_size(&self) -> DataResult {
        check_size(self.out.len() - self.start + self.dropped, self.limit)
    }

    fn record(&mut self, fields: &[FieldStep], defaults: &[u8], depth: usize) -> DataResult {
        self.out.push(b'{');
        for field in fields {
            let before = self.out.len();
            self.out.extend_from_slice(&field.label);
            self.value(field.step, depth).within(&field.name)?;
            self.out.push(b',');
            if field.label.is_empty() {
                self.dropped += self.out.len() - before;
                self.out.truncate(before);
            }
        }
        self.out.extend_from_slice(defaults);
        json::close(b'}', self.out);
        self.check_size()
    }

    fn blocks(
        &mut self,
        brackets: [u8; 2],
        item: impl Fn(&mut Self, usize) -> DataResult,
    ) -> DataResult {
        self.out.push(brackets[0]);
        let mut index = 0;
        while let count @ (..=-1 | 1..) = self.bytes.signed()? {
            if count < 0 {
                // The block's size in bytes.
                self.bytes.size()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self, index)?;
                self.out.push(b',');
                self.check_size()?;
                index += 1;
            }
        }
        json::close(brackets[1], self.out);
        Ok(())
    }
}

fn text<'a>(bytes: &mut Bytes<'a>) -> DataResult<&'a str> {
    str::from_utf8(bytes.sized()?).or_else(|_| bad_data("a string is not UTF-8"))
}

fn choose<'a, T>(choices: &'a [T], what: &str, bytes: &mut Bytes<'_>) -> DataResult<&'a T> {
    let index = bytes.size()?;
    choices.get(index).map_or_else(|| bad_data(format!("there is no {what} number {index}")), Ok)
}

pub(super) fn write_bytes(logical: Logical, bytes: &[u8], out: &mut Vec<u8>) -> DataResult {
    match (logical, bytes.try_into()) {
        (Logical::Decimal { scale, .. }, _) => decimal::write(bytes, scale, out)?,
        (Logical::Uuid, Ok(bytes)) => json::write(&uuid::Uuid::from_bytes(bytes), out),
        _ => value::write_base64(bytes, out),
    }
    Ok(())
}
