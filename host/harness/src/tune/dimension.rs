//! One setting that is searched, and the values that it may take, laid along a line from 0 to 1.

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_input::Document;

use super::Key;

const MAX_CHOICES: usize = 256;
const LARGEST: f64 = 1e15;
/// A range whose ends are this many times apart is searched by ratios, not differences.
const WIDE: f64 = 4.0;

/// Written as `KEY=LOW..HIGH`, `KEY=LOW..HIGH:STEP` or `KEY=A,B,C`.
#[derive(Clone, Debug)]
pub struct Dimension {
    pub key: Key,
    written: String,
    values: Values,
}

#[derive(Clone, Debug)]
enum Values {
    Range(Range),
    Choices(Vec<Value>),
}

#[derive(Clone, Copy, Debug)]
struct Range {
    low: f64,
    high: f64,
    step: Option<f64>,
    /// The numbers are milliseconds, and the policy takes text such as `1m 30s`.
    as_duration: bool,
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, written) =
            text.split_once('=').ok_or("expected KEY=LOW..HIGH, or KEY=A,B,C for choices")?;
        let (key, written) = (key.parse::<Key>()?, written.trim());
        let range = written.split_once("..").filter(|_| !written.starts_with(['[', '"', '\'']));
        let values = match range {
            Some((low, rest)) => Values::Range(Range::parse(&key, low, rest)?),
            None => Values::Choices(choices(&key, written)?),
        };
        Ok(Self { key, written: written.into(), values })
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.written)
    }
}

/// The milliseconds in the unit that a key's name gives, if it gives one.
fn unit_ms(key: &Key) -> Option<f64> {
    let ends = |endings: &[&str]| endings.iter().any(|ending| key.last().ends_with(ending));
    let seconds = ends(&["_s", "_secs", "_seconds", "Seconds"]).then_some(1000.0);
    seconds.or(ends(&["_ms", "Ms", "Millis"]).then_some(1.0))
}

/// A policy that wants an integer would refuse `3.0`.
fn number(value: f64) -> Value {
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}

fn to_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

fn choices(key: &Key, written: &str) -> Result<Vec<Value>, String> {
    let read = |text: &str| Document::parse("the choices", text).map(|document| document.value());
    let mut all = match read(&format!("[{written}]")).map_err(|error| error.to_string())? {
        Value::Array(all) => all,
        _ => Vec::new(),
    };
    if let [Value::Array(inner)] = &all[..] {
        all = inner.clone();
    }
    if !(2..=MAX_CHOICES).contains(&all.len()) {
        return Err(format!(
            "give a range such as 1..10, or 2 to {MAX_CHOICES} choices such as a,b; --set fixes one value"
        ));
    }
    let in_unit = |choice: &Value| {
        let span = choice.as_str()?.parse::<Span>().ok()?;
        Some(number(span.0 as f64 / unit_ms(key)?))
    };
    Ok(all.into_iter().map(|choice| in_unit(&choice).unwrap_or(choice)).collect())
}

impl Range {
    fn parse(key: &Key, low: &str, rest: &str) -> Result<Self, String> {
        let (high, step) = rest.split_once(':').map_or((rest, None), |(a, b)| (a, Some(b.trim())));
        let (low, high) = (low.trim(), high.trim());
        let parts = || [low, high].into_iter().chain(step);
        let timed = parts().any(|part| part.parse::<f64>().is_err());
        let unit = unit_ms(key).unwrap_or(1.0);
        let read = |part: &str| match (part.parse::<f64>(), part.parse::<Span>()) {
            (Ok(number), _) if !timed || unit_ms(key).is_some() => Ok(number),
            (_, Ok(span)) => Ok(span.0 as f64 / unit),
            (Ok(_), Err(why)) => Err(why),
            _ => Err(format!("`{part}` is neither a number nor a duration such as 30s")),
        };
        // A word that is neither is the likelier mistake, so it is named first.
        parts()
            .filter(|part| part.parse::<f64>().is_err())
            .try_for_each(|it| read(it).map(drop))?;
        let (from, until, step) = (read(low)?, read(high)?, step.map(read).transpose()?);
        if !(from.abs() <= LARGEST && until.abs() <= LARGEST) {
            return Err(format!("the ends of a range are numbers within ±{LARGEST:e}"));
        }
        if from >= until {
            return Err(format!("{low} must be below {high}"));
        }
        if step.is_some_and(|step| !(1e-12..=until - from).contains(&step)) {
            return Err("the step must be above 0, and no longer than the range".into());
        }
        let second = 1000.0 / unit;
        let natural = match timed {
            true if from % second == 0.0 && until - from >= 10.0 * second => Some(second),
            true => Some(1.0 / unit),
            false => parts().all(|part| part.parse::<i64>().is_ok()).then_some(1.0),
        };
        let as_duration = timed && unit_ms(key).is_none();
        Ok(Self { low: from, high: until, step: step.or(natural), as_duration })
    }

    /// Small values get more of the line, since 15 s and 30 s differ more than 50 and 51 minutes.
    fn unrounded(&self, place: f64) -> f64 {
        match *self {
            Self { low: 0.0, high, .. } => high * place.powi(3),
            Self { low, high, .. } if low > 0.0 && high >= WIDE * low => {
                low * (high / low).powf(place)
            }
            Self { low, high, .. } => low + (high - low) * place,
        }
    }

    fn at(&self, place: f64) -> f64 {
        let (value, width) = (self.unrounded(place), self.high - self.low);
        let rounded = match self.step {
            Some(step) => {
                let steps = ((value - self.low) / step).round().min((width / step + 1e-9).floor());
                to_digits(self.low + steps * step, 15)
            }
            // Few enough digits to paste, and enough to tell a narrow range's values apart.
            None => to_digits(value, 4 + (value.abs() / width).log10().clamp(0.0, 11.0) as usize),
        };
        rounded.clamp(self.low, self.high)
    }
}

impl Dimension {
    pub fn is_range(&self) -> bool {
        matches!(self.values, Values::Range(_))
    }

    /// `place` is from 0 to 1.
    pub fn at(&self, place: f64) -> Value {
        match &self.values {
            Values::Choices(all) => {
                all[((place * all.len() as f64) as usize).min(all.len() - 1)].clone()
            }
            Values::Range(range) if range.as_duration => {
                Span(range.at(place) as u64).to_string().into()
            }
            Values::Range(range) => number(range.at(place)),
        }
    }

    /// Where on the line a value is, or the nearest to it.
    pub fn place_of(&self, value: &Value) -> Option<f64> {
        let range = match &self.values {
            Values::Range(range) => range,
            Values::Choices(all) => {
                let index = all.iter().position(|choice| choice == value)?;
                return Some((index as f64 + 0.5) / all.len() as f64);
            }
        };
        let value = match range.as_duration {
            true => value.as_str()?.parse::<Span>().ok()?.0 as f64,
            false => value.as_f64()?,
        };
        let (mut low, mut high) = (0.0_f64, 1.0);
        for _ in 0..50 {
            let middle = low.midpoint(high);
            *(if range.unrounded(middle) < value { &mut low } else { &mut high }) = middle;
        }
        Some(if value <= range.low { 0.0 } else { high })
    }
}
