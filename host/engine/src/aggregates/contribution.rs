//! Evaluates what one row gives to each member of an aggregate.

use weir_expr::{Number, Row, Written};
use weir_pipeline::topology::{AggregateKind, Member};

use super::ranking;
use crate::format::write_integer;
use crate::json;
use crate::pack::Pack;
use crate::text::excerpt;

/// Buffers that are reused from row to row.
#[derive(Default)]
pub(crate) struct Contributor {
    value: Vec<u8>,
    rank: Vec<u8>,
    input: Vec<u8>,
}

impl Contributor {
    /// Appends the row's contribution. The error names the member.
    pub fn write(
        &mut self,
        members: &[Member],
        row: &Row<'_>,
        timestamp: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        for member in members {
            let input = self.input(member, row, timestamp);
            let input = input.map_err(|cause| format!("the member `{}`: {cause}", member.name))?;
            if input.is_some() {
                out.varint(member.number.into());
                out.cell(input);
            }
        }
        Ok(())
    }

    /// `None` if the member skips the row.
    fn input(
        &mut self,
        member: &Member,
        row: &Row<'_>,
        timestamp: i64,
    ) -> Result<Option<&[u8]>, String> {
        let Self { value, rank, input } = self;
        let evaluate = |index: Option<usize>, out: &mut Vec<u8>| {
            out.clear();
            let written = index.map_or(Ok(Written::Value), |index| row.write_json(index, out));
            written.map(|it| it == Written::Value).map_err(|error| error.to_string())
        };
        let applies = member.condition.map_or(Ok(true), |index| row.test(index));
        if !applies.map_err(|error| error.to_string())?
            || !evaluate(member.input, value)?
            || !evaluate(member.rank, rank)?
        {
            return Ok(None);
        }
        input.clear();
        match member.kind {
            AggregateKind::Count => {}
            kind if kind.takes_numbers() => {
                return check_number(kind, value).map(|()| Some(&**value));
            }
            AggregateKind::CountDistinct | AggregateKind::ApproxDistinct => {
                json::canonical(value, input)?;
            }
            kind => {
                if matches!(kind, AggregateKind::First | AggregateKind::Last) {
                    write_integer(timestamp, rank);
                }
                ranking::write_input(
                    kind,
                    if rank.is_empty() { value } else { rank },
                    value,
                    input,
                )?;
            }
        }
        Ok(Some(input))
    }
}

fn check_number(kind: AggregateKind, json: &[u8]) -> Result<(), String> {
    if !matches!(json, [b'-' | b'0'..=b'9', ..]) {
        let hint =
            if json.starts_with(b"\"") { "; `decimal(…)` reads one from text" } else { "" };
        return Err(format!("`{}` takes numbers, but got {}{hint}", kind.name(), excerpt(json)));
    }
    let number = Number::parse(json).map_err(|error| error.to_string())?;
    if kind == AggregateKind::Avg {
        // With every input in range, their mean is too.
        Number::ZERO.checked_add(&number).map_err(|error| error.to_string())?;
    }
    if matches!(kind, AggregateKind::ApproxPercentile(_)) && number.to_f64().abs() > 1e300 {
        return Err(format!("{} is too large for an estimate", excerpt(json)));
    }
    Ok(())
}
