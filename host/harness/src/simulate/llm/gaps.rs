//! The distribution of requests' mean time between tokens, as a mixture of log-normal ones.

use std::collections::BTreeMap;

use crate::simulate::erlang::normal_cdf;

/// Of the logarithm of the mean, and of the spread.
const BIN_WIDTH: f64 = 0.01;

/// The share of requests over `limit`, for a mean and the deviation of its logarithm.
pub fn share_over((mean, spread): (f64, f64), limit: f64) -> f64 {
    let spread = spread.max(1e-6);
    normal_cdf((mean / limit).ln() / spread - spread / 2.0)
}

#[derive(Clone, Debug, Default)]
pub struct Gaps(BTreeMap<(i32, i32), f64>);

impl Gaps {
    pub fn add(&mut self, count: f64, (mean, spread): (f64, f64)) {
        let bin = |value: f64| (value / BIN_WIDTH).round() as i32;
        if count > 0.0 {
            *self.0.entry((bin(mean.ln()), bin(spread))).or_default() += count;
        }
    }

    /// In seconds. None if no request was decoded.
    pub fn quantile(&self, quantile: f64) -> Option<f64> {
        let over = |limit| {
            let each = self.0.iter().map(|(&(mean, spread), count)| {
                let [log_mean, spread] = [mean, spread].map(|bin| f64::from(bin) * BIN_WIDTH);
                count * share_over((log_mean.exp(), spread), limit)
            });
            each.sum::<f64>()
        };
        let total: f64 = self.0.values().sum();
        (total > 0.0).then(|| crate::simulate::latency::solve(1e6, (1.0 - quantile) * total, over))
    }
}
