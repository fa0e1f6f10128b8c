//! Gives each JSON number one spelling. It works on the digits, so nothing is rounded.

use std::iter::repeat_n;

/// A number that would need more zeros than this is written with an exponent.
const MOST_ZEROS: i64 = 40;

/// `7.0` and `0.7e1` become `7`. Anything that is no number is written as it is.
pub(crate) fn write_canonical(text: &[u8], out: &mut Vec<u8>) {
    // Most keys are such integers, which have no other spelling.
    if matches!(text, [b'1'..=b'9', ..]) && text.len() <= 20 && text.iter().all(u8::is_ascii_digit)
    {
        return out.extend_from_slice(text);
    }
    let Some((digits, exponent)) = parts(text) else { return out.extend_from_slice(text) };
    if digits.is_empty() {
        return out.push(b'0');
    }
    out.extend(text.starts_with(b"-").then_some(b'-'));
    let zeros = |count: i64| repeat_n(b'0', count as usize);
    let whole_digits = digits.len() as i64 + exponent;
    if (0..=MOST_ZEROS).contains(&exponent) {
        out.extend(digits.into_iter().chain(zeros(exponent)));
    } else if exponent < 0 && whole_digits > 0 {
        let (whole, fraction) = digits.split_at(whole_digits as usize);
        out.extend([whole, fraction].join(&b'.'));
    } else if (-MOST_ZEROS..=0).contains(&whole_digits) {
        out.extend(b"0.".iter().copied().chain(zeros(-whole_digits)).chain(digits));
    } else {
        out.extend(digits.into_iter().chain([b'e']));
        out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
    }
}

/// Appends bytes that sort as the number does, and that are the start of no other number's.
pub(crate) fn write_ordered(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (digits, exponent) = parts(text)?;
    if digits.is_empty() {
        out.push(1);
        return Some(());
    }
    let is_negative = text.starts_with(b"-");
    let magnitude = i32::try_from(exponent + digits.len() as i64).ok()?;
    let bytes = (magnitude ^ i32::MIN).to_be_bytes().into_iter().chain(digits).chain([0]);
    out.push(if is_negative { 0 } else { 2 });
    out.extend(bytes.map(|byte| if is_negative { !byte } else { byte }));
    Some(())
}

/// Splits a number into its digits, without zeros at either end, and the power of ten of the last.
fn parts(text: &[u8]) -> Option<(Vec<u8>, i64)> {
    let text = str::from_utf8(text).ok()?;
    let text = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    if whole.is_empty() || !all.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let digits = all.trim_end_matches('0');
    let shift = (all.len() - digits.len()) as i64 - fraction.len() as i64;
    Some((digits.trim_start_matches('0').into(), i64::from(exponent.parse::<i32>().ok()?) + shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_numbers_have_one_spelling() {
        for (canonical, others) in [
            ("7", &["7.0", "7.000", "0.7e1", "70E-1", "7e+0"][..]),
            ("0", &["-0", "0.0", "-0.0e5"]),
            ("-2.5", &["-2.50", "-25e-1"]),
            ("1200", &["1.2e3", "1200.0"]),
            ("0.001", &["1e-3", "0.00100"]),
            ("12345678901234567890.1", &["12345678901234567890.10"]),
            ("15e399", &["1.5e400"]),
            ("1e-400", &["0.1e-399"]),
            ("1e99999999999", &[]),
            ("true", &[]),
        ] {
            for text in others.iter().chain([&canonical]) {
                let mut out = Vec::new();
                write_canonical(text.as_bytes(), &mut out);
                assert_eq!(String::from_utf8_lossy(&out), canonical, "{text}");
            }
        }
    }
}
