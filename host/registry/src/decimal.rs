//! Exact decimal numbers, as text and as a scaled integer.

use num_bigint::BigInt;
use weir_engine::excerpt;
use weir_engine::format::decimal::{self, MAX_DIGITS};

use crate::error::{DataResult, bad_data};

/// Returns the number that `text` spells, times ten to the `scale`. It is never rounded.
pub fn scaled(text: &str, scale: usize, precision: usize) -> DataResult<BigInt> {
    let refuse = |reason: String| bad_data(format!("{} {reason}", excerpt(text)));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let (Ok(exponent), true) = (exponent.parse::<i32>(), is_number) else {
        return refuse("is not a number".into());
    };
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Ok(BigInt::ZERO);
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let shift = i64::from(exponent) + (scale + trailing_zeros) as i64 - fraction.len() as i64;
    let Ok(shift) = usize::try_from(shift) else {
        return refuse(match scale {
            0 => "is not a whole number".into(),
            _ => format!("has more than {scale} decimal places"),
        });
    };
    let precision = precision.min(MAX_DIGITS);
    if significant.len() + shift > precision {
        return refuse(format!("needs more than {precision} digits"));
    }
    let magnitude: BigInt = (significant.to_owned() + &"0".repeat(shift))
        .parse()
        .or_else(|_| refuse("is not a number".into()))?;
    Ok(if mantissa.starts_with('-') { -magnitude } else { magnitude })
}

/// Writes a big-endian two's complement integer, divided by ten to the `scale`, as a JSON string.
pub fn write(unscaled: &[u8], scale: usize, out: &mut Vec<u8>) -> DataResult {
    out.push(b'"');
    decimal::write(unscaled, scale as i64, out).or_else(bad_data)?;
    out.push(b'"');
    Ok(())
}
