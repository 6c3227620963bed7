//! Ray's `autoscaling_config`, with its names and defaults, and overrides for single targets.
//!
//! The reader is written out, rather than derived, to tell users where Ray's other keys went.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

/// The values in force for one target.
pub struct Config {
    pub goal: f64,
    pub up_factor: f64,
    pub down_factor: f64,
    pub up_delay_s: f64,
    pub down_delay_s: f64,
    pub to_zero_delay_s: f64,
}

/// As written: at the top, or under one of `targets`.
#[derive(Debug, Default)]
pub struct Settings {
    goal: Option<f64>,
    up_factor: Option<f64>,
    down_factor: Option<f64>,
    up_smoothing: Option<f64>,
    down_smoothing: Option<f64>,
    smoothing: Option<f64>,
    up_delay_s: Option<f64>,
    down_delay_s: Option<f64>,
    to_zero_delay_s: Option<f64>,
    targets: Vec<(String, Settings)>,
}

impl Settings {
    pub fn overridden_targets(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(|(name, _)| name.as_str())
    }

    pub fn config(&self, target: &str) -> Config {
        let own = self.targets.iter().find(|(name, _)| name == target);
        let own = own.map_or(self, |(_, own)| own);
        let down_delay_s = own.down_delay_s.or(self.down_delay_s).unwrap_or(600.0);
        Config {
            goal: own.goal.or(self.goal).unwrap_or(2.0),
            up_factor: own.up_factor().or(self.up_factor()).unwrap_or(1.0),
            down_factor: own.down_factor().or(self.down_factor()).unwrap_or(1.0),
            up_delay_s: own.up_delay_s.or(self.up_delay_s).unwrap_or(30.0),
            down_delay_s,
            to_zero_delay_s: own.to_zero_delay_s.or(self.to_zero_delay_s).unwrap_or(down_delay_s),
        }
    }

    fn up_factor(&self) -> Option<f64> {
        self.up_factor.or(self.up_smoothing).or(self.smoothing)
    }

    fn down_factor(&self) -> Option<f64> {
        self.down_factor.or(self.down_smoothing).or(self.smoothing)
    }
}

fn refusal(key: &str) -> &'static str {
    match key {
        "min_replicas" => "set `min` on the target instead",
        "max_replicas" => "set `max` on the target instead",
        "initial_replicas" => "set the deployment's `num_replicas` in Ray instead",
        "look_back_period_s" => "set `window` on the metric ongoing_requests instead",
        "aggregation_function" => "set the aggregation of the metric ongoing_requests instead",
        "metrics_interval_s" => "leave it out: the controller reads the metrics itself",
        "policy" => "set `policy` on the scaler instead",
        "max_ongoing_requests" => "it stays in Ray, as an option of the deployment",
        "target_num_ongoing_requests_per_replica" => "it is now called target_ongoing_requests",
        "targets" => "a target cannot have targets of its own",
        _ => {
            "unknown setting; expected target_ongoing_requests, upscale_delay_s, \
             downscale_delay_s, downscale_to_zero_delay_s, upscaling_factor, \
             downscaling_factor or targets"
        }
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Level { top: true })
    }
}

/// Each reader below is both the seed and its visitor.
macro_rules! seed {
    ($reader:ty, $value:ty, $method:ident) => {
        impl<'de> DeserializeSeed<'de> for $reader {
            type Value = $value;

            fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<$value, D::Error> {
                from.$method(self)
            }
        }
    };
}

struct Level {
    top: bool,
}

seed!(Level, Settings, deserialize_map);

impl<'de> Visitor<'de> for Level {
    type Value = Settings;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map of settings")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Settings, M::Error> {
        use Number::{NotNegative, Positive, Refused};
        let mut settings = Settings::default();
        while let Some(key) = map.next_key::<String>()? {
            let (field, number) = match key.as_str() {
                "target_ongoing_requests" => (&mut settings.goal, Positive),
                "upscale_delay_s" => (&mut settings.up_delay_s, NotNegative),
                "downscale_delay_s" => (&mut settings.down_delay_s, NotNegative),
                "downscale_to_zero_delay_s" => (&mut settings.to_zero_delay_s, NotNegative),
                "upscaling_factor" => (&mut settings.up_factor, Positive),
                "downscaling_factor" => (&mut settings.down_factor, Positive),
                "upscale_smoothing_factor" => (&mut settings.up_smoothing, Positive),
                "downscale_smoothing_factor" => (&mut settings.down_smoothing, Positive),
                "smoothing_factor" => (&mut settings.smoothing, Positive),
                "targets" if self.top => {
                    settings.targets = map.next_value_seed(Targets)?;
                    continue;
                }
                other => (&mut None, Refused(refusal(other))),
            };
            *field = map.next_value_seed(number)?;
        }
        Ok(settings)
    }
}

struct Targets;

seed!(Targets, Vec<(String, Settings)>, deserialize_map);

impl<'de> Visitor<'de> for Targets {
    type Value = Vec<(String, Settings)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map from a target's name to its settings")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut targets = Vec::new();
        while let Some(name) = map.next_key()? {
            targets.push((name, map.next_value_seed(Level { top: false })?));
        }
        Ok(targets)
    }
}

/// What a key's value may be. Failing on the value makes the SDK name the key. Null is unset.
enum Number {
    Positive,
    NotNegative,
    Refused(&'static str),
}

impl<'de> DeserializeSeed<'de> for Number {
    type Value = Option<f64>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Option<f64>, D::Error> {
        if let Self::Refused(why) = self {
            return Err(D::Error::custom(why));
        }
        match (self, Option::<f64>::deserialize(from)?) {
            (Self::Positive, Some(..=0.0)) => Err(D::Error::custom("must be above 0")),
            (_, Some(..0.0)) => Err(D::Error::custom("must not be negative")),
            (_, number) => Ok(number),
        }
    }
}
