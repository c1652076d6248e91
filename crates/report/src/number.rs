//! Numbers formatted with the digits that their standard error supports.

use std::fmt::{self, Display, Formatter, Write};

/// The maximum number of significant digits of a value that has no standard error.
const MAX_EXACT_DIGITS: u8 = 6;
/// The relative rounding error below which a decimal representation counts as exact.
const EXACT_TOLERANCE: f64 = 1e-12;

/// A value and the position of its last printed digit. NaN is printed as a dash.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    value: f64,
    /// Negative if the units digit is uncertain too.
    decimal_count: i32,
}

impl Number {
    /// Rounds to the first digit of the standard error `se`, or to its second digit if the first is 1.
    ///
    /// If `se` is not positive, uses the shortest exact form, up to six significant digits or the whole integer part.
    pub fn with_error(value: f64, se: f64) -> Self {
        if se > 0.0 && se.is_finite() {
            return Self { value, decimal_count: -compute_exponent(se / 2.0) };
        }
        let mut candidates = (1..MAX_EXACT_DIGITS).map(|digit_count| Self::significant(value, digit_count));
        candidates.find(|number| number.is_exact()).unwrap_or_else(|| Self::significant(value, MAX_EXACT_DIGITS))
    }

    /// Rounds to `digit_count` significant digits.
    pub fn significant(value: f64, digit_count: u8) -> Self {
        Self { value, decimal_count: i32::from(digit_count) - 1 - compute_exponent(value) }
    }

    /// Rounds to `decimal_count` decimals.
    pub fn fixed(value: f64, decimal_count: u8) -> Self {
        Self { value, decimal_count: decimal_count.into() }
    }

    /// Adds decimals until there are at least `digit_count` significant digits.
    pub(crate) fn with_min_digits(self, digit_count: u8) -> Self {
        let min_decimal_count = Self::significant(self.value, digit_count).decimal_count;
        Self { decimal_count: self.decimal_count.max(min_decimal_count), ..self }
    }

    /// Drops the decimals of an integer value of a discrete variable.
    pub(crate) fn trim_integer_decimals(self, is_discrete: bool) -> Self {
        if is_discrete && self.value.fract() == 0.0 { Self::fixed(self.value, 0) } else { self }
    }

    fn is_exact(self) -> bool {
        let scaled = self.value * 10f64.powi(self.decimal_count);
        (scaled - scaled.round()).abs() <= EXACT_TOLERANCE * scaled.abs()
    }
}

/// Returns the decimal exponent of the leading digit, or 0 if `value` is zero or not finite.
fn compute_exponent(value: f64) -> i32 {
    if value.is_finite() && value != 0.0 { value.abs().log10().floor() as i32 } else { 0 }
}

impl Display for Number {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let Self { value, decimal_count } = *self;
        if value.is_nan() {
            return formatter.write_str("–");
        }
        if value.is_infinite() {
            return formatter.write_str(if value > 0.0 { "∞" } else { "-∞" });
        }
        let scaled = (value * 10f64.powi(decimal_count.max(0))).round();
        let is_large = value.abs() >= 1e9;
        let is_small = decimal_count > 6 && value.abs() < 1e-3;
        let exceeds_f64_digits = decimal_count > 15 || scaled.abs() >= 1e15;
        if is_large || is_small || exceeds_f64_digits {
            let mantissa_decimals = decimal_count + compute_exponent(value);
            if mantissa_decimals < -1 || value == 0.0 {
                return formatter.write_char('0');
            }
            return write!(formatter, "{value:.*e}", mantissa_decimals.clamp(0, 15) as usize);
        }
        // Integers print several times faster than floats, and have no negative zero.
        let sign = if scaled < 0.0 { "-" } else { "" };
        let magnitude = scaled.abs() as u64;
        match u32::try_from(decimal_count) {
            Ok(width @ 1..) => {
                let divisor = 10u64.pow(width);
                write!(formatter, "{sign}{}.{:02$}", magnitude / divisor, magnitude % divisor, width as usize)
            }
            _ => write!(formatter, "{sign}{magnitude}"),
        }
    }
}
