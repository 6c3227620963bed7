//! What the name of a column says about it.

use super::{DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS};

const TIME: &str = "time timestamp ts t date datetime epoch unix unixtime day minute min hour \
    second sec s ms millis millisecond offset elapsed arrival arrived bucket period interval when";
/// These may stand beside a word for time, as in `start_time_utc`.
const BESIDE_TIME: &str = "start started at utc gmt local stamp event request created in of since \
    from us ns iso";
const TRAFFIC: &str = "request requestcount req rps qps tps rpm qpm reqps hit query queries arrival traffic load \
    throughput call invocation view pageview visit";
const AMOUNT: &str = "count cnt value val rate total sum n y event message job op";
const UTILISATION: &str = "cpu usage util utilization utilisation";
/// Measures of one request, and labels that happen to be numbers.
const NOT_LOAD: &str = "token byte size length len id index idx unnamed row no \
    status code port latency duration time timestamp ms p50 p90 p95 p99 error failed failure year month";

/// A column's name as lower-case words: `RequestCount`, `request_count` and `REQUEST COUNT` are alike.
pub(super) struct Name(Vec<String>);

impl Name {
    pub fn new(name: &str) -> Self {
        let mut spaced = String::new();
        let mut previous = ' ';
        // Prometheus labels say nothing of what is measured.
        for c in name.chars().take_while(|c| *c != '{') {
            if c.is_uppercase() && previous.is_lowercase() {
                spaced.push(' ');
            }
            match c {
                '/' => spaced.push_str(" per "),
                _ if c.is_alphanumeric() => spaced.extend(c.to_lowercase()),
                _ => spaced.push(' '),
            }
            previous = c;
        }
        Self(spaced.split_whitespace().map(str::to_owned).collect())
    }

    pub fn has(&self, vocabulary: &str) -> bool {
        self.0.iter().any(|word| is_among(word, vocabulary))
    }

    pub fn has_only(&self, vocabularies: &[&str]) -> bool {
        self.0.iter().all(|word| vocabularies.iter().any(|words| is_among(word, words)))
    }

    pub fn is_time(&self) -> bool {
        // `arrival` is a time, but `arrivals` is a count.
        self.0 != ["arrivals"] && self.has(TIME) && self.has_only(&[TIME, BESIDE_TIME])
    }

    /// The unit of a column of times, in milliseconds, if the name gives one.
    pub fn time_unit_ms(&self) -> Option<i64> {
        self.0.iter().rev().find_map(|word| unit_ms(word))
    }

    pub fn is_calendar(&self) -> bool {
        self.has("date datetime")
    }

    pub fn is_not_load(&self) -> bool {
        self.rate_unit_ms().is_none() && (self.has(NOT_LOAD) || self.is_time())
    }

    /// How strongly the name speaks of load; 0 if it does not.
    pub fn load_rank(&self) -> usize {
        let ranks = [UTILISATION, AMOUNT, TRAFFIC].iter().rposition(|words| self.has(words));
        match ranks {
            _ if self.has(NOT_LOAD) && self.rate_unit_ms().is_some() => 1,
            _ if self.is_not_load() => 0,
            // `cpu_usage` says more than `memory_usage`.
            Some(0) => 1 + usize::from(self.has("cpu")),
            Some(rank) => 2 + rank,
            None => usize::from(self.rate_unit_ms().is_some()),
        }
    }

    /// If the name is that of a rate, the time that it is per, in milliseconds.
    pub fn rate_unit_ms(&self) -> Option<i64> {
        let mut per = self.0.windows(2).filter(|pair| pair[0] == "per");
        per.find_map(|pair| unit_ms(&pair[1]))
            .or_else(|| self.has("rpm qpm").then_some(MINUTE_MS))
            .or_else(|| self.has("rate irate rps qps tps reqps").then_some(SECOND_MS))
    }
}

/// Whether a name is that of a Prometheus counter itself, not of a function of one.
pub(super) fn is_counter(name: &str) -> bool {
    let metric = name.split('{').next().unwrap_or(name).to_lowercase();
    let is_derived = Name::new(name).has("rate irate increase delta");
    !is_derived && metric.trim_end_matches(')').ends_with("_total") || metric.contains("cumulative")
}

pub(super) fn unit_ms(word: &str) -> Option<i64> {
    [
        ("ms milli millisecond", 1),
        ("s sec second", SECOND_MS),
        ("m min minute", MINUTE_MS),
        ("h hr hour", HOUR_MS),
        ("d day", DAY_MS),
    ]
    .into_iter()
    .find_map(|(words, ms)| is_among(word, words).then_some(ms))
}

/// Whether `word`, or its singular, is one of the words in `vocabulary`.
pub(super) fn is_among(word: &str, vocabulary: &str) -> bool {
    let singular = word.strip_suffix('s').filter(|singular| singular.len() > 1);
    vocabulary.split(' ').any(|known| known == word || Some(known) == singular)
}
