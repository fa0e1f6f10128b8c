//! Exact decimal numbers.

mod text;

use std::cmp::Ordering;
use std::num::NonZeroU64;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

/// A number has at most this many digits on either side of the point, which covers every double.
const MAX_DIGITS: i64 = 400;
/// With no more places than this, two small numbers can be aligned within 128 bits.
const MAX_SMALL_SCALE: u32 = 18;
const QUOTIENT_DIGITS: NonZeroU64 = NonZeroU64::new(28).unwrap();

/// An exact decimal number, for which `1` and `1.0` are the same.
///
/// Up to 18 digits need no allocation. The result of arithmetic must lie within the range of
/// `i64`, but larger numbers can be parsed, compared and written. `Display` gives the canonical
/// text, which is valid JSON and is the same for equal numbers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Number(Repr);

/// Each number has one form: no zeros end its fraction, and it is small if it can be.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Small { digits: i64, scale: u32 },
    Big(Box<BigDecimal>),
}

/// The reason why a text or a calculation gives no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// The text is not a decimal number.
    #[error("the text is not a number")]
    Malformed,
    /// The number has more than 400 digits before or after the point.
    #[error("overflow: a number has more than {MAX_DIGITS} digits before or after the point")]
    TooLong,
    /// The result lies outside the range of `i64`.
    #[error("overflow: the result is beyond the range of a signed 64-bit integer")]
    Overflow,
    /// The divisor is zero.
    #[error("division by zero")]
    DivisionByZero,
}

/// The direction in which a number is rounded.
#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    Floor,
    Ceiling,
    TowardZero,
    HalfAwayFromZero,
}

type Checked = Result<Number, NumberError>;

impl Number {
    /// This is the number 0.
    pub const ZERO: Self = Self(Repr::Small { digits: 0, scale: 0 });

    /// Gives the exact sum.
    pub fn checked_add(&self, other: &Self) -> Checked {
        match self.aligned(other) {
            Some((left, right, scale)) => Self::wide_result(left + right, scale),
            None => Self::big_result(self.to_big() + other.to_big()),
        }
    }

    /// Gives the exact difference.
    pub fn checked_sub(&self, other: &Self) -> Checked {
        match self.aligned(other) {
            Some((left, right, scale)) => Self::wide_result(left - right, scale),
            None => Self::big_result(self.to_big() - other.to_big()),
        }
    }

    /// Gives the exact sum, even beyond the range of `i64`.
    pub fn wide_add(&self, other: &Self) -> Checked {
        self.checked_add(other).or_else(|_| Self::from_big(self.to_big() + other.to_big()))
    }

    /// Gives the exact difference, even beyond the range of `i64`.
    pub fn wide_sub(&self, other: &Self) -> Checked {
        self.checked_sub(other).or_else(|_| Self::from_big(self.to_big() - other.to_big()))
    }

    /// Gives the exact product.
    pub fn checked_mul(&self, other: &Self) -> Checked {
        match self.parts().zip(other.parts()) {
            Some((left, right)) => Self::wide_result(left.0 * right.0, left.1 + right.1),
            None => Self::big_result(self.to_big() * other.to_big()),
        }
    }

    /// Gives the quotient, rounded half to even if it has more than 28 significant digits.
    pub fn checked_div(&self, other: &Self) -> Checked {
        if *other == Self::ZERO {
            return Err(NumberError::DivisionByZero);
        }
        if let Some(quotient) = self.short_quotient(other) {
            return Ok(quotient);
        }
        let divisor = other.to_big();
        let shift = QUOTIENT_DIGITS.get() + divisor.digits() + 1;
        let (divisor, divisor_scale) = divisor.into_bigint_and_exponent();
        let (dividend, scale) = self.to_big().into_bigint_and_exponent();
        let dividend = dividend * BigInt::from(10).pow(shift as u32);
        // One more digit stands for the remainder, so that only a true half is rounded as one.
        let rest = (&dividend % &divisor).signum() * divisor.signum();
        let digits = dividend / divisor * 10 + rest;
        let quotient = BigDecimal::new(digits, scale - divisor_scale + shift as i64 + 1);
        Self::big_result(quotient.with_precision_round(QUOTIENT_DIGITS, RoundingMode::HalfEven))
    }

    fn short_quotient(&self, other: &Self) -> Option<Self> {
        let (dividend, divisor, _) = self.aligned(other)?;
        [0, 4, 9].into_iter().find_map(|scale| {
            let dividend = dividend.checked_mul(power_of_ten(scale))?;
            let digits = i64::try_from(dividend / divisor).ok()?;
            (i128::from(digits) * divisor == dividend).then(|| Self::small(digits, scale))
        })
    }

    /// Gives the exact remainder, which has the sign of `self`.
    pub fn checked_rem(&self, other: &Self) -> Checked {
        if *other == Self::ZERO {
            return Err(NumberError::DivisionByZero);
        }
        match self.aligned(other) {
            Some((left, right, scale)) => Self::wide_result(left % right, scale),
            None => Self::big_result(self.to_big() % other.to_big()),
        }
    }

    /// Gives the number if it is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.0 {
            Repr::Small { digits, scale: 0 } => Some(digits),
            _ => None,
        }
    }

    /// Rounds to `places` after the point, or before it if that is negative.
    pub(crate) fn round(&self, places: i64, rounding: Rounding) -> Checked {
        if let (Some((digits, scale)), Ok(places)) = (self.parts(), u32::try_from(places)) {
            let unit = power_of_ten(scale.saturating_sub(places));
            let rounded = match rounding {
                Rounding::Floor => digits.div_euclid(unit),
                Rounding::Ceiling => -(-digits).div_euclid(unit),
                Rounding::TowardZero => digits / unit,
                Rounding::HalfAwayFromZero => (digits + digits.signum() * (unit / 2)) / unit,
            };
            return Self::wide_result(rounded, scale.min(places));
        }
        let mode = match rounding {
            Rounding::Floor => RoundingMode::Floor,
            Rounding::Ceiling => RoundingMode::Ceiling,
            Rounding::TowardZero => RoundingMode::Down,
            Rounding::HalfAwayFromZero => RoundingMode::HalfUp,
        };
        let places = places.clamp(-MAX_DIGITS - 1, MAX_DIGITS);
        Self::from_big(self.to_big().with_scale_round(places, mode))
    }

    pub(crate) fn is_small(&self) -> bool {
        matches!(self.0, Repr::Small { .. })
    }

    fn small(mut digits: i64, mut scale: u32) -> Self {
        while scale > 0 && digits % 10 == 0 {
            digits /= 10;
            scale -= 1;
        }
        Self(Repr::Small { digits, scale })
    }

    fn from_big(big: BigDecimal) -> Checked {
        if big.is_zero() {
            return Ok(Self::ZERO);
        }
        let big = big.normalized();
        let scale = big.fractional_digit_count();
        let whole_digits = big.digits() as i64 - scale;
        if scale > MAX_DIGITS || whole_digits > MAX_DIGITS {
            return Err(NumberError::TooLong);
        }
        if scale <= i64::from(MAX_SMALL_SCALE) && whole_digits <= 19 {
            let (digits, scale) = big.with_scale(scale.max(0)).into_bigint_and_exponent();
            if let Some(digits) = digits.to_i64() {
                return Ok(Self::small(digits, scale as u32));
            }
        }
        Ok(Self(Repr::Big(Box::new(big))))
    }

    fn wide_result(digits: i128, scale: u32) -> Checked {
        match i64::try_from(digits) {
            Ok(digits) if scale <= MAX_SMALL_SCALE => Ok(Self::small(digits, scale)),
            _ => Self::big_result(BigDecimal::new(digits.into(), scale.into())),
        }
    }

    fn big_result(big: BigDecimal) -> Checked {
        if !(BigDecimal::from(i64::MIN)..=BigDecimal::from(i64::MAX)).contains(&big) {
            return Err(NumberError::Overflow);
        }
        Self::from_big(big)
    }

    fn to_big(&self) -> BigDecimal {
        match &self.0 {
            Repr::Small { digits, scale } => BigDecimal::new((*digits).into(), (*scale).into()),
            Repr::Big(big) => (**big).clone(),
        }
    }

    fn parts(&self) -> Option<(i128, u32)> {
        match self.0 {
            Repr::Small { digits, scale } => Some((digits.into(), scale)),
            Repr::Big(_) => None,
        }
    }

    /// The digits of two small numbers at their common scale, and that scale.
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u32)> {
        let (left, left_scale) = self.parts()?;
        let (right, right_scale) = other.parts()?;
        let scale = left_scale.max(right_scale);
        let left = left * power_of_ten(scale - left_scale);
        Some((left, right * power_of_ten(scale - right_scale), scale))
    }
}

fn power_of_ten(exponent: u32) -> i128 {
    10_i64.pow(exponent).into()
}

impl From<i64> for Number {
    fn from(digits: i64) -> Self {
        Self(Repr::Small { digits, scale: 0 })
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.aligned(other) {
            Some((left, right, _)) => left.cmp(&right),
            None => self.to_big().cmp(&other.to_big()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
