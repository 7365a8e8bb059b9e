//! Numbers as a check sees them, which is in 64 bits.

use std::cmp::Ordering;

use serde_json::Number;

/// From here on, a float stands for more than one whole number.
const LEAST_AMBIGUOUS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The number that stands for a well-formed literal, and whether it compares just as that would.
/// The stand-in for a fraction is never whole, so it fails `integer` and the nearest whole bound.
pub(super) fn read(literal: &str) -> (Number, bool) {
    if let Some(whole) = integer(literal) {
        return (whole, true);
    }
    let float = |value: f64| Number::from_f64(value).unwrap_or_else(|| 0.into());
    let nearest = literal.parse().unwrap_or(0.0_f64).clamp(f64::MIN, f64::MAX);
    let written = Magnitude::of(literal);
    if nearest.abs() >= LEAST_AMBIGUOUS {
        let sign = if nearest < 0.0 { "-" } else { "" };
        let whole = written
            .whole()
            .and_then(|digits| integer(&format!("{sign}{digits}")));
        return whole.map_or((float(nearest), false), |whole| (whole, true));
    }
    let size = match written.cmp(&Magnitude::of(&format!("{nearest:e}"))) {
        Ordering::Equal => return (float(nearest), true),
        _ if nearest.fract() != 0.0 => nearest,
        Ordering::Less => nearest.abs().next_down(),
        Ordering::Greater => nearest.abs().next_up(),
    };
    (float(size.copysign(nearest)), false)
}

fn integer(literal: &str) -> Option<Number> {
    let signed = literal.parse::<i64>().map(Number::from);
    signed
        .or_else(|_| literal.parse::<u64>().map(Number::from))
        .ok()
}

/// A number without its sign, as `0.DIGITS` times ten to the `exponent`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Magnitude {
    exponent: i64,
    digits: String,
}

impl Magnitude {
    fn of(literal: &str) -> Self {
        let unsigned = literal.trim_start_matches('-');
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let digits = all.trim_start_matches('0');
        // As a float, a power of any length parses; the cast then saturates.
        let power = power.parse::<f64>().unwrap_or_default() as i32;
        Self {
            exponent: match digits.len() {
                0 => i64::MIN,
                length => i64::from(power) + length as i64 - fraction.len() as i64,
            },
            digits: digits.trim_end_matches('0').to_owned(),
        }
    }

    /// Its digits, if it is whole and has few enough for 64 bits.
    fn whole(&self) -> Option<String> {
        let width = usize::try_from(self.exponent).ok()?;
        (self.digits.len()..=20)
            .contains(&width)
            .then(|| format!("{:0<width$}", self.digits))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_is_exact_or_says_that_it_is_not() {
        for (literal, stand_in, is_exact) in [
            ("1234567890123456789.0", "1234567890123456789", true),
            ("-1.234567890123456789e18", "-1234567890123456789", true),
            ("0.1", "0.1", true),
            ("10.50e-1", "1.05", true),
            ("0.0e999", "0.0", true),
            ("0.99999999999999999999", "0.9999999999999999", false),
            ("-1.00000000000000000001", "-1.0000000000000002", false),
            ("0.10000000000000000001", "0.1", false),
            ("1e-99999999999999999999", "5e-324", false),
            ("9007199254740993.5", "9007199254740994.0", false),
        ] {
            let (number, exact) = super::read(literal);
            assert_eq!((&*number.to_string(), exact), (stand_in, is_exact));
        }
    }
}
