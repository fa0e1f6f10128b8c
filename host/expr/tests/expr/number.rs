//! Holds numbers against arithmetic of unlimited precision.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use proptest::prelude::*;
use weir_expr::{Number, NumberError};

use crate::support::{rows, seeded};

#[test]
fn equal_numbers_have_one_text() {
    for [text, canonical] in rows(
        "
        7.000 => 7
        0.7e1 => 7
        -0.0 => 0
        0e999999 => 0
        -25E-3 => -0.025
        +007.50 => 7.5
        1.2e+3 => 1200
        -9223372036854775808.0 => -9223372036854775808
        18446744073709551615 => 18446744073709551615
        1.5e300 => 15e299
        5e-324 => 5e-324
        ",
    ) {
        let number: Number = text.parse().unwrap();
        assert_eq!(number.to_string(), canonical);
        assert_eq!(canonical.parse(), Ok(number));
    }
}

#[test]
fn other_texts_are_refused() {
    for text in ["", "-", ".", "1.2.3", "1e", "e1", "--1", "1_0", " 1", "NaN", "1e+-1"] {
        assert_eq!(text.parse::<Number>(), Err(NumberError::Malformed), "{text}");
    }
    for text in ["1e400", "1e-401", "1e99999999999999999999", &"9".repeat(5000)] {
        assert_eq!(text.parse::<Number>(), Err(NumberError::TooLong), "{text}");
    }
}

fn number_text() -> impl Strategy<Value = String> {
    prop_oneof![
        "-?[0-9]{1,3}(\\.[0-9]{1,3})?",
        "-?[0-9]{1,20}(\\.[0-9]{1,20})?(e-?[0-9])?",
        "-?922337203685477580[6-9]",
    ]
}

fn within_range(exact: BigDecimal) -> Result<Number, NumberError> {
    let range = BigDecimal::from(i64::MIN)..=BigDecimal::from(i64::MAX);
    if range.contains(&exact) { exact.to_string().parse() } else { Err(NumberError::Overflow) }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn arithmetic_is_exact_or_overflows(left in number_text(), right in number_text()) {
        let [a, b] = [&left, &right].map(|text| text.parse::<Number>().unwrap());
        let [x, y] = [&left, &right].map(|text| text.parse::<BigDecimal>().unwrap());
        prop_assert_eq!(a.cmp(&b), x.cmp(&y));
        prop_assert_eq!(a == b, x == y);
        prop_assert_eq!(a.to_f64(), left.parse::<f64>().unwrap());
        prop_assert_eq!(a.checked_add(&b), within_range(&x + &y));
        prop_assert_eq!(a.checked_sub(&b), within_range(&x - &y));
        prop_assert_eq!(a.checked_mul(&b), within_range(&x * &y));
        if y.is_zero() {
            prop_assert_eq!(a.checked_div(&b), Err(NumberError::DivisionByZero));
        } else {
            let digits = NonZeroU64::new(28).unwrap();
            let quotient = (&x / &y).with_precision_round(digits, RoundingMode::HalfEven);
            prop_assert_eq!(a.checked_div(&b), within_range(quotient));
            prop_assert_eq!(a.checked_rem(&b), within_range(&x % &y));
        }
    }
}
