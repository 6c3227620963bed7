//! Kubernetes' amounts. The HPA reckons in whole thousandths, rounded up.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::Value;

/// Thousandths, wide enough to sum any number of pods.
pub type Milli = u128;

/// None for a negative amount, which no load or request can be.
pub fn milli(amount: f64) -> Option<Milli> {
    let scaled = amount * 1000.0;
    // 2.007 scales to just over 2007. Under half a billionth, or a float's last digits, is noise.
    let noise = (scaled * 2.0 * f64::EPSILON).max(5e-7);
    let whole = if scaled - scaled.floor() <= noise { scaled.floor() } else { scaled.ceil() };
    (amount >= 0.0).then_some((whole as u64).into())
}

/// An amount in a reason.
pub struct Shown(pub Milli);

impl fmt::Display for Shown {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (whole, 0) => write!(formatter, "{whole}"),
            (whole, part) => {
                formatter.write_str(format!("{whole}.{part:03}").trim_end_matches('0'))
            }
        }
    }
}

/// An amount in the settings: a number, or text such as `500m`, `1.5Gi` or `1e3`.
#[derive(Clone, Copy, Debug)]
pub struct Quantity(pub f64);

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

fn parse(text: &str) -> Option<f64> {
    let decimal = (-3..).zip(DECIMAL).find_map(|(thousands, suffix): (i32, _)| {
        format!("{}e{}", text.strip_suffix(suffix)?, 3 * thousands).parse().ok()
    });
    let binary = (1..).zip(BINARY).find_map(|(power, suffix)| {
        Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * 1024_f64.powi(power))
    });
    decimal.or(binary).or_else(|| text.parse().ok())
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        match written.as_f64().or_else(|| parse(written.as_str()?.trim())) {
            Some(amount @ 0.0..=f64::MAX) => Ok(Self(amount)),
            _ => Err(D::Error::custom(format_args!(
                "{written} is not a quantity of 0 or more, such as 10, 500m or 4Gi"
            ))),
        }
    }
}
