//! Spells a decimal that Avro or Kafka Connect gives as an integer and a scale.

use std::iter::repeat_n;

use num_bigint::{BigInt, Sign};

/// The most digits of a decimal. Conversion takes time by the square of the length.
pub const MAX_DIGITS: usize = 2000;

/// Appends a big-endian two's complement integer, divided by ten to the `scale`, as a JSON number
/// with all its places.
pub fn write(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<(), String> {
    if unscaled.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
        return Err(format!("a decimal has more than {MAX_DIGITS} digits"));
    }
    let number = BigInt::from_signed_bytes_be(unscaled);
    let places = scale.max(0) as usize;
    let digits = format!("{:0>1$}", number.magnitude().to_string(), places + 1);
    let (whole, fraction) = digits.as_bytes().split_at(digits.len() - places);
    out.extend((number.sign() == Sign::Minus).then_some(b'-'));
    out.extend_from_slice(whole);
    if places > 0 {
        out.push(b'.');
        out.extend_from_slice(fraction);
    } else if number.sign() != Sign::NoSign {
        out.extend(repeat_n(b'0', scale.unsigned_abs() as usize));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_of_either_sign_moves_the_point() {
        for (unscaled, scale, expected) in [
            (&[0x04, 0xe2][..], 2, "12.50"),
            (&[0xfb], 3, "-0.005"),
            (&[0x00, 0x80], 0, "128"),
            (&[0x07], -2, "700"),
            (&[], -2, "0"),
        ] {
            let mut out = Vec::new();
            write(unscaled, scale, &mut out).unwrap();
            assert_eq!(String::from_utf8_lossy(&out), expected);
        }
        assert!(write(&[1], i64::MIN, &mut Vec::new()).unwrap_err().contains("2000 digits"));
    }
}
