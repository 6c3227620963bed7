//! The distribution of latency (the wait, then an exponential service) in fixed memory.
//!
//! Waits are gathered by their shape, which takes constant time. Service is added only when a
//! figure is asked for. Times are in seconds.

use super::queue::{Departure, Wait};

/// Bins grow by 2%, from this to beyond a day.
const SHORTEST: f64 = 1e-5;
const LOG_GROWTH: f64 = 0.02;
const BINS: usize = 1200;

/// What turns a wait into a latency.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    pub time: f64,
    pub timeout: f64,
}

impl Service {
    /// The share of the requests with this wait that took longer than `limit`. One that timed out
    /// took as long as the time-out.
    fn longer_than(self, wait: Wait, limit: f64) -> f64 {
        let after = |waited: f64| ((waited - limit).min(0.0) / self.time).exp();
        match wait {
            Wait::TimedOut => f64::from(u8::from(self.timeout > limit)),
            Wait::Backlog(first, last) => after(first.midpoint(last)),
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
            Wait::ByChance { .. } => after(0.0),
        }
    }

    /// The latency that a share `quantile` of the requests with this wait stayed within.
    pub fn quantile(self, wait: Wait, quantile: f64) -> f64 {
        self.solve(1.0 - quantile, |limit| self.longer_than(wait, limit))
    }

    /// Bisects on a logarithmic scale, to about one part in a million.
    fn solve(self, share: f64, longer_than: impl Fn(f64) -> f64) -> f64 {
        let (mut low, mut high) = (SHORTEST, self.timeout + 30.0 * self.time);
        for _ in 0..24 {
            let middle = (low * high).sqrt();
            *(if longer_than(middle) > share { &mut low } else { &mut high }) = middle;
        }
        high
    }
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

#[derive(Clone, Debug)]
pub struct Latencies {
    service: Service,
    total: f64,
    at_once: f64,
    timed_out: f64,
    /// By the scale of the wait.
    by_chance: Histogram,
    in_backlog: Histogram,
}

impl Latencies {
    pub fn new(service: Service) -> Self {
        let (by_chance, in_backlog) = (Histogram::new(), Histogram::new());
        Self { service, total: 0.0, at_once: 0.0, timed_out: 0.0, by_chance, in_backlog }
    }

    pub fn add(&mut self, Departure { count, wait }: Departure) {
        if count <= 0.0 {
            return;
        }
        self.total += count;
        match wait {
            Wait::TimedOut => self.timed_out += count,
            Wait::Backlog(a, b) => self.in_backlog.add_evenly(count, a.min(b), a.max(b)),
            Wait::ByChance { share, scale } => {
                self.at_once += count * (1.0 - share);
                self.by_chance.add_at(Histogram::index(scale), count * share, scale);
            }
        }
    }

    fn share(&self, count: f64) -> f64 {
        if self.total > 0.0 { (count / self.total).clamp(0.0, 1.0) } else { 0.0 }
    }

    fn served_longer_than(&self, limit: f64) -> f64 {
        let by_chance = self.by_chance.bins();
        let by_chance =
            by_chance.map(|(count, scale)| (count, Wait::ByChance { share: 1.0, scale }));
        let in_backlog =
            self.in_backlog.bins().map(|(count, wait)| (count, Wait::Backlog(wait, wait)));
        let all = by_chance.chain(in_backlog).chain([(self.at_once, Wait::Backlog(0.0, 0.0))]);
        all.map(|(count, wait)| count * self.service.longer_than(wait, limit)).sum()
    }

    pub fn timed_out(&self) -> f64 {
        self.share(self.timed_out)
    }

    /// The share that took longer than `objective`, or was never served.
    pub fn missed(&self, objective: f64) -> f64 {
        self.share(self.served_longer_than(objective) + self.timed_out)
    }

    /// None if there were no requests.
    pub fn quantile(&self, quantile: f64) -> Option<f64> {
        let longer_than = |limit| {
            let timed_out = self.timed_out * self.service.longer_than(Wait::TimedOut, limit);
            self.share(self.served_longer_than(limit) + timed_out)
        };
        (self.total > 0.0).then(|| self.service.solve(1.0 - quantile, longer_than))
    }
}
