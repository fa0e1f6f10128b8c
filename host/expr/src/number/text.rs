//! Converts between numbers and their text.

use std::fmt;
use std::iter::repeat_n;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::{Checked, MAX_DIGITS, MAX_SMALL_SCALE, Number, NumberError, Repr};

/// A number that would need more zeros than this is written with an exponent.
const MOST_ZEROS: i64 = 40;

impl Number {
    /// Reads a JSON number. A leading `+`, leading zeros and a bare point are accepted too.
    pub fn parse(text: &[u8]) -> Checked {
        let is_negative = text.first() == Some(&b'-');
        let unsigned = if is_negative || text.first() == Some(&b'+') { &text[1..] } else { text };
        if unsigned.len() > MAX_SMALL_SCALE as usize {
            return Self::parse_long(unsigned, is_negative);
        }
        let mut digits = 0_i64;
        let mut scale = None;
        for (index, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((unsigned.len() - index - 1) as u32),
                _ => return Self::parse_long(unsigned, is_negative),
            }
        }
        if matches!(unsigned, b"" | b".") {
            return Err(NumberError::Malformed);
        }
        Ok(Self::small(if is_negative { -digits } else { digits }, scale.unwrap_or(0)))
    }

    fn parse_long(unsigned: &[u8], is_negative: bool) -> Checked {
        let text = str::from_utf8(unsigned).map_err(|_| NumberError::Malformed)?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(&digits) || !is_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
        {
            return Err(NumberError::Malformed);
        }
        // This comes first because converting digits takes quadratic time.
        if digits.len() as i64 > 2 * MAX_DIGITS {
            return Err(NumberError::TooLong);
        }
        let exponent: i32 = exponent.parse().map_err(|_| NumberError::TooLong)?;
        let digits: BigInt = digits.parse().map_err(|_| NumberError::Malformed)?;
        let digits = if is_negative { -digits } else { digits };
        Self::from_big(BigDecimal::new(digits, fraction.len() as i64 - i64::from(exponent)))
    }

    /// Gives the nearest double, for estimates.
    pub fn to_f64(&self) -> f64 {
        match self.0 {
            Repr::Small { digits, scale } if scale == 0 || digits.unsigned_abs() < 1 << 53 => {
                digits as f64 / 10_i64.pow(scale) as f64
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// Appends the canonical text.
    pub fn write(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Repr::Small { digits, scale } => {
                write_scaled(itoa::Buffer::new().format(*digits), i64::from(*scale), out);
            }
            Repr::Big(big) => {
                let (digits, scale) = big.as_bigint_and_exponent();
                write_scaled(&digits.to_string(), scale, out);
            }
        }
    }
}

fn write_scaled(signed: &str, scale: i64, out: &mut Vec<u8>) {
    let digits = signed.trim_start_matches('-').as_bytes();
    out.extend(signed.starts_with('-').then_some(b'-'));
    let whole_digits = digits.len() as i64 - scale;
    if (-MOST_ZEROS..=0).contains(&scale) {
        out.extend_from_slice(digits);
        out.extend(repeat_n(b'0', -scale as usize));
    } else if scale > 0 && whole_digits > 0 {
        let (whole, fraction) = digits.split_at(whole_digits as usize);
        out.extend_from_slice(whole);
        out.push(b'.');
        out.extend_from_slice(fraction);
    } else if (-MOST_ZEROS..=0).contains(&whole_digits) {
        out.extend_from_slice(b"0.");
        out.extend(repeat_n(b'0', -whole_digits as usize));
        out.extend_from_slice(digits);
    } else {
        out.extend_from_slice(digits);
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(-scale).as_bytes());
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Checked {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
