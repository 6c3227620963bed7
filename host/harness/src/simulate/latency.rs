//! The distribution of latency (the wait, then an exponential service) in fixed memory.
//!
//! Waits are gathered by their shape, which takes constant time. Service is added only when a
//! figure is asked for. Times are in seconds.

use std::collections::BTreeMap;

use super::erlang::mean_wait;
use super::queue::{Departure, Wait};

/// Bins grow by 2%, from this to beyond a day.
const SHORTEST: f64 = 1e-5;
const LOG_GROWTH: f64 = 0.02;
const BINS: usize = 1200;
/// Services whose times are within this factor, as a logarithm, are taken for one.
const SERVICE_GROWTH: f64 = 0.1;

/// What turns a wait into a latency.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    pub time: f64,
    pub timeout: f64,
    /// A fixed time on top.
    pub offset: f64,
}

impl Service {
    /// The share of the requests with this wait that took longer than `limit`. One that timed out
    /// took as long as the time-out.
    pub fn longer_than(self, wait: Wait, limit: f64) -> f64 {
        if wait == Wait::TimedOut {
            return f64::from(u8::from(self.timeout > limit));
        }
        let limit = (limit - self.offset).max(0.0);
        let after = |waited: f64| ((waited - limit).min(0.0) / self.time).exp();
        match wait {
            Wait::Backlog(first, last) if (last - first).abs() > 1e-6 * self.time => {
                let (low, high) = (first.min(last), first.max(last));
                let beyond = (high - limit.max(low)).max(0.0);
                (beyond + self.time * (after(high) - after(low))) / (high - low)
            }
            Wait::Backlog(wait, _) => after(wait),
            Wait::ByChance { share, scale } if share > 0.0 => {
                let ended_by = |time: f64| -(-time / scale).exp_m1();
                let reach = limit.min(self.timeout);
                let still_waiting = ended_by(self.timeout) - ended_by(reach);
                // The integral, over waits up to `reach`, of a service that outlasts the rest.
                let slope = (1.0 / scale - 1.0 / self.time).abs().max(1e-12);
                let highest = after(0.0).max(after(reach) * (-reach / scale).exp());
                let in_service = highest * -(-slope * reach).exp_m1() / (slope * scale);
                (1.0 - share) * after(0.0)
                    + share * (still_waiting + in_service) / ended_by(self.timeout)
            }
            _ => after(0.0),
        }
    }

    /// The latency that a share `quantile` of the requests with this wait stayed within.
    pub fn quantile(self, wait: Wait, quantile: f64) -> f64 {
        solve(self.longest(), 1.0 - quantile, |limit| self.longer_than(wait, limit))
    }

    fn longest(self) -> f64 {
        self.timeout + self.offset + 30.0 * self.time
    }

    pub fn mean_wait(self, wait: Wait) -> f64 {
        match wait {
            Wait::TimedOut => self.timeout,
            Wait::Backlog(first, last) => first.midpoint(last),
            Wait::ByChance { share, scale } => share * mean_wait(scale, self.timeout),
        }
    }

    pub fn mean(self, wait: Wait) -> f64 {
        self.mean_wait(wait) + self.offset + self.time
    }
}

/// The time at which `longer_than` falls to `share`. It bisects on a logarithmic scale, to about
/// one part in a million.
pub fn solve(longest: f64, share: f64, longer_than: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (SHORTEST, longest);
    for _ in 0..24 {
        let middle = (low * high).sqrt();
        *(if longer_than(middle) > share { &mut low } else { &mut high }) = middle;
    }
    high
}

/// Counts by the logarithm of a time, each with the sum of its times, so that its mean is exact.
#[derive(Clone, Debug)]
struct Histogram(Vec<(f64, f64)>);

impl Histogram {
    fn new() -> Self {
        Self(vec![(0.0, 0.0); BINS])
    }

    fn index(time: f64) -> usize {
        (((time / SHORTEST).ln() / LOG_GROWTH) as usize).min(BINS - 1)
    }

    fn add_at(&mut self, index: usize, count: f64, time: f64) {
        let (total, sum) = &mut self.0[index];
        *total += count;
        *sum += count * time;
    }

    fn add_evenly(&mut self, count: f64, low: f64, high: f64) {
        let (first, last) = (Self::index(low), Self::index(high));
        if first >= last {
            return self.add_at(first, count, low.midpoint(high));
        }
        let (density, growth) = (count / (high - low), LOG_GROWTH.exp());
        let (mut from, mut edge) = (low, SHORTEST * (first as f64 * LOG_GROWTH).exp());
        for index in first..=last {
            edge *= growth;
            let until = if index == last { high } else { edge.clamp(from, high) };
            self.add_at(index, density * (until - from), from.midpoint(until));
            from = until;
        }
    }

    /// The count and the mean time of each bin in use.
    fn bins(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().filter(|(count, _)| *count > 0.0).map(|(count, sum)| (*count, sum / count))
    }
}

/// The waits of requests that had much the same service.
#[derive(Clone, Debug)]
struct Waits {
    /// Its times are means over the requests.
    service: Service,
    total: f64,
    at_once: f64,
    timed_out: f64,
    /// By the scale of the wait.
    by_chance: Histogram,
    in_backlog: Histogram,
}

impl Waits {
    fn new(service: Service) -> Self {
        let (by_chance, in_backlog) = (Histogram::new(), Histogram::new());
        Self { service, total: 0.0, at_once: 0.0, timed_out: 0.0, by_chance, in_backlog }
    }

    fn add(&mut self, Departure { count, wait }: Departure, service: Service) {
        self.total += count;
        self.service.time += (service.time - self.service.time) * count / self.total;
        self.service.offset += (service.offset - self.service.offset) * count / self.total;
        match wait {
            Wait::TimedOut => self.timed_out += count,
            Wait::Backlog(a, b) => self.in_backlog.add_evenly(count, a.min(b), a.max(b)),
            Wait::ByChance { share, scale } => {
                self.at_once += count * (1.0 - share);
                self.by_chance.add_at(Histogram::index(scale), count * share, scale);
            }
        }
    }

    /// Each shape of wait that there was, with its count.
    fn shapes(&self) -> impl Iterator<Item = (f64, Wait)> {
        let by_chance = self.by_chance.bins();
        let by_chance =
            by_chance.map(|(count, scale)| (count, Wait::ByChance { share: 1.0, scale }));
        let in_backlog =
            self.in_backlog.bins().map(|(count, wait)| (count, Wait::Backlog(wait, wait)));
        by_chance
            .chain(in_backlog)
            .chain([(self.at_once, Wait::NONE), (self.timed_out, Wait::TimedOut)])
    }
}

#[derive(Clone, Debug, Default)]
pub struct Latencies(BTreeMap<i32, Waits>);

impl Latencies {
    pub fn add(&mut self, departure: Departure, service: Service) {
        if departure.count > 0.0 {
            let bin = ((service.time + service.offset).ln() / SERVICE_GROWTH).round() as i32;
            self.0.entry(bin).or_insert_with(|| Waits::new(service)).add(departure, service);
        }
    }

    /// None if there were no requests.
    pub fn quantile(&self, quantile: f64) -> Option<f64> {
        let each = self.0.values().flat_map(|it| it.shapes().map(|shape| (it.service, shape)));
        let all: Vec<_> = each.collect();
        let longer_than = |limit| {
            all.iter()
                .map(|(service, (count, wait))| count * service.longer_than(*wait, limit))
                .sum()
        };
        let longest = self.0.values().map(|it| it.service.longest()).reduce(f64::max)?;
        let total: f64 = self.0.values().map(|it| it.total).sum();
        Some(solve(longest, (1.0 - quantile) * total, longer_than))
    }
}
