//! What the text of a scalar means.

use std::borrow::Cow;

/// An unquoted scalar where no field says what is wanted.
pub(super) enum Untyped {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text,
}

/// YAML 1.2's core schema, except that digits which a number would lose (`007`, an id too long
/// for 64 bits) stay text.
pub(super) fn untyped(text: &str) -> Untyped {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    match text {
        _ if is_null(text) => Untyped::Null,
        "true" | "True" | "TRUE" => Untyped::Bool(true),
        "false" | "False" | "FALSE" => Untyped::Bool(false),
        _ if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) => Untyped::Text,
        _ => match exact_integer(text) {
            Some(value) => u64::try_from(value)
                .map(Untyped::Unsigned)
                .or_else(|_| i64::try_from(value).map(Untyped::Signed))
                .unwrap_or(Untyped::Text),
            None if unsigned.bytes().all(|b| b.is_ascii_digit()) => Untyped::Text,
            None => float(text).map_or(Untyped::Text, Untyped::Float),
        },
    }
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// A whole number, also when written as `3.0` or `1e9`. A leading zero does not make it octal.
pub(super) fn integer(text: &str) -> Option<i128> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    exact_integer(text.trim()).or_else(|| {
        let value = float(text).filter(|v| v.fract() == 0.0 && v.abs() < EXACT_BELOW)?;
        Some(value as i128)
    })
}

fn exact_integer(text: &str) -> Option<i128> {
    let text = without_separators(text);
    match text.split_at_checked(2) {
        Some(("0x", digits)) => u64::from_str_radix(digits, 16).ok().map(i128::from),
        Some(("0o", digits)) => u64::from_str_radix(digits, 8).ok().map(i128::from),
        _ => text.parse().ok(),
    }
}

/// A number. Only YAML's own spellings give one that is not finite.
pub(super) fn float(text: &str) -> Option<f64> {
    match text.trim() {
        ".nan" | ".NaN" | ".NAN" => Some(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Some(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Some(f64::NEG_INFINITY),
        text => without_separators(text).parse().ok().filter(|value: &f64| value.is_finite()),
    }
}

/// `1_000_000` as `1000000`. Other underscores (`2024_01`) stay, and make it no number.
fn without_separators(text: &str) -> Cow<'_, str> {
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    match text.split_once('_') {
        Some((first, rest))
            if first.ends_with(|c: char| c.is_ascii_digit())
                && rest.split('_').all(|group| digits(group) == 3) =>
        {
            text.replace('_', "").into()
        }
        _ => text.into(),
    }
}
