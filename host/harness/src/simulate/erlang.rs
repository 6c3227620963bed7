//! The steady state of an M/M/c queue whose requests give up after a fixed wait, in constant time.

use std::f64::consts::TAU;

/// Up to this many servers Erlang's recursion is used, and is exact.
const EXACT_UP_TO: f64 = 40.0;

/// Erlang B: the chance that all `servers` are busy when nobody may wait. `load` is the mean
/// number of requests that would be in service if there were servers for all.
fn blocking(servers: f64, load: f64) -> f64 {
    if servers <= EXACT_UP_TO {
        return 1.0 / (1..=servers as u32).fold(1.0, |sum, n| 1.0 + sum * f64::from(n) / load);
    }
    let excess = load - servers;
    if excess > servers.sqrt() {
        // A continued fraction for the mean number of idle servers, which converges fast here.
        let term = |rest, n: f64| n * (servers + 1.0 - n) / (excess + 2.0 * n + rest);
        return (excess + (1..=16).rev().map(f64::from).fold(0.0, term)) / load;
    }
    // Poisson's probability of `servers` (by Stirling) over that of no more (by Wilson and Hilferty).
    let exponent = servers - load + servers * (load / servers).ln() - 1.0 / (12.0 * servers);
    let exactly = exponent.exp() / (TAU * servers).sqrt();
    let variance = 1.0 / (9.0 * (servers + 1.0));
    let z = (1.0 - variance - (load / (servers + 1.0)).cbrt()) / variance.sqrt();
    exactly / normal_cdf(z)
}

/// Page's approximation, within 0.0002.
pub fn normal_cdf(z: f64) -> f64 {
    1.0 / (1.0 + (-1.595_769 * z * (1.0 + 0.044_715 * z * z)).exp())
}

/// What becomes of an arrival. The rest are served at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chances {
    pub waits: f64,
    pub times_out: f64,
}

/// Times are in mean service times. Waits fall off exponentially at `scale`, which in a steady state
/// is `1 / (servers - load)`.
pub fn chances(servers: f64, load: f64, scale: f64, timeout: f64) -> Chances {
    if load <= 0.0 || scale == 0.0 {
        return Chances::default();
    }
    let within = -(-timeout / scale).exp_m1();
    let last_free = blocking(servers - 1.0, load);
    let waits = last_free * load * scale * within;
    let times_out = last_free * load / servers * (1.0 - within);
    let all = 1.0 + waits + times_out;
    Chances { waits: waits / all, times_out: times_out / all }
}

/// The mean number of busy servers when `load` is above `servers`. With little patience some are
/// idle even then, because chance empties the queue.
pub fn busy_in_overload(servers: f64, load: f64, timeout: f64) -> f64 {
    let excess = load - servers;
    if servers == 0.0 || excess * timeout > 20.0 {
        return servers;
    }
    (load * (1.0 - chances(servers, load, -1.0 / excess.max(1e-9), timeout).times_out)).min(servers)
}

/// The mean of an exponential wait of this `scale`, among those that end within `timeout`.
pub fn mean_wait(scale: f64, timeout: f64) -> f64 {
    match timeout / scale {
        ratio if ratio > 1e-4 => scale - timeout / ratio.exp_m1(),
        _ => timeout / 2.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_approximation_is_close_to_the_recursion() {
        for servers in [41_u32, 100, 1000, 100_000] {
            for deviations in [-50.0, -1.1, -1.0, 0.0, 0.5, 1.0, 3.0] {
                let load = f64::from(servers) - deviations * f64::from(servers).sqrt();
                let exact = (1..=servers).fold(1.0, |b, n| load * b / (f64::from(n) + load * b));
                let ratio = blocking(servers.into(), load) / exact;
                assert!((ratio - 1.0).abs() < 2e-3, "{servers} servers, load {load}: {ratio}");
            }
        }
    }

    #[test]
    fn the_extremes_of_patience_are_erlang_c_and_b() {
        // Two servers and a load of one: C = 1/3 and B = 1/5.
        assert!((chances(2.0, 1.0, 1.0, 1e6).waits - 1.0 / 3.0).abs() < 1e-12);
        assert!((chances(2.0, 1.0, 1.0, 0.0).times_out - 0.2).abs() < 1e-12);
    }
}
