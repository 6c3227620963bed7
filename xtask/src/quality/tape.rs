//! A simulation without its sandbox, guard and queue, which a search can replay a thousand times.
//!
//! It holds only for the comparison's own workload: nothing waits, `min` is 1, `max` never binds,
//! and the metric delay and the start-up time are whole ticks.

use std::collections::VecDeque;

use trimtab_core::{Span, Timestamp};
use trimtab_harness::simulate::Simulation;
use trimtab_harness::tune::Score;

pub const TICK: Span = Span::seconds(15);
pub const TICK_S: f64 = 15.0;
pub const CONCURRENCY: f64 = 5.0;
const DAY: usize = (Span::days(1).0 / TICK.0) as usize;
const EXCERPT_DAYS: usize = 21;

pub struct Tape {
    start: Timestamp,
    initial: u32,
    start_up_ticks: usize,
    /// The requests in service, as each tick is told.
    pub samples: Vec<f64>,
    /// The sum of the samples before each.
    sums: Vec<f64>,
    /// The time before the first tick, then the time after each.
    periods: Vec<Period>,
    /// Loads and their seconds, for the scored periods in order.
    steps: Vec<(f64, f64)>,
    /// All that is scored, in replica-seconds.
    load: f64,
}

#[derive(Clone, Copy)]
struct Period {
    peak: f64,
    scored_seconds: f64,
    steps: (u32, u32),
}

/// What a policy knows at a tick, besides the samples up to `tick`.
#[derive(Clone, Copy)]
pub struct Moment {
    pub tick: usize,
    pub desired: u32,
    pub ready: u32,
}

impl Tape {
    pub fn new(simulation: &Simulation) -> Self {
        let (workload, length) = (simulation.workload(), simulation.length());
        let initial = workload.initial.unwrap_or(workload.min);
        let opening = simulation.trace().rate_at(0).min(f64::from(initial) * CONCURRENCY);
        let mut samples = vec![opening; (workload.metric_delay.0 / TICK.0) as usize];
        let (mut periods, mut steps) = (Vec::new(), Vec::<(f64, f64)>::new());
        for from in (0..length.0).step_by(TICK.0 as usize).map(Span) {
            let (first, mut work, mut peak, mut scored_seconds) = (steps.len(), 0.0, 0.0_f64, 0.0);
            for (load, lasts) in simulation.load_steps(from, length.min(Span(from.0 + TICK.0))) {
                let seconds = lasts.as_secs_f64();
                work += load * CONCURRENCY * seconds;
                if from >= workload.warm_up {
                    (peak, scored_seconds) = (peak.max(load), scored_seconds + seconds);
                    match steps[first..].last_mut() {
                        Some(last) if last.0 == load => last.1 += seconds,
                        _ => steps.push((load, seconds)),
                    }
                }
            }
            samples.push((work / TICK_S * 1e9).round() / 1e9);
            let steps = (first as u32, steps.len() as u32);
            periods.push(Period { peak, scored_seconds, steps });
        }
        let (start, start_up_ticks) = (simulation.start(), (workload.start_up.0 / TICK.0) as usize);
        let (sums, load) = (Vec::new(), 0.0);
        Self { start, initial, start_up_ticks, samples, sums, periods, steps, load }.summed()
    }

    fn summed(self) -> Self {
        let mut sums = vec![0.0];
        for sample in &self.samples {
            sums.push(sums[sums.len() - 1] + sample);
        }
        let steps = self.periods.iter().flat_map(|period| self.steps_of(period));
        Self { load: steps.map(|(load, seconds)| load * seconds).sum(), sums, ..self }
    }

    fn steps_of(&self, period: &Period) -> &[(f64, f64)] {
        &self.steps[period.steps.0 as usize..period.steps.1 as usize]
    }

    /// A shorter tape for the early search: the end of the warm-up, then some of the scored days,
    /// chosen evenly from the calmest to the busiest.
    pub fn excerpt(&self) -> Self {
        let scored = self.periods.partition_point(|period| period.scored_seconds == 0.0);
        let day = |from: usize| from..self.periods.len().min(from + DAY);
        let peak = |from| self.periods[day(from)].iter().map(|it| it.peak).fold(0.0, f64::max);
        let mut days: Vec<_> = (scored..self.periods.len()).step_by(DAY).collect();
        days.sort_by_cached_key(|from| peak(*from).to_bits());
        let count = days.len().min(EXCERPT_DAYS);
        let mut chosen: Vec<_> =
            (0..count).map(|rank| days[((rank + 1) * days.len()).div_ceil(count) - 1]).collect();
        chosen.sort_unstable();
        let warm_up = scored.saturating_sub(2 * DAY)..scored;
        let kept: Vec<_> = warm_up.chain(chosen.into_iter().flat_map(day)).collect();
        Self {
            samples: kept.iter().map(|index| self.samples[*index]).collect(),
            periods: kept.iter().map(|index| self.periods[*index]).collect(),
            steps: self.steps.clone(),
            sums: Vec::new(),
            ..*self
        }
        .summed()
    }

    pub fn time_ms(&self, tick: usize) -> i64 {
        self.start.0 + TICK.0 as i64 * (tick as i64 + 1)
    }

    /// Of the `count` samples that end with that of `tick`.
    #[inline(always)]
    pub fn sum(&self, tick: usize, count: usize) -> f64 {
        match count {
            1 => self.samples[tick],
            _ => self.sums[tick + 1] - self.sums[tick + 1 - count],
        }
    }

    /// Scores a policy, which is given each moment and answers with a count.
    pub fn replay(&self, mut decide: impl FnMut(Moment) -> u32) -> Score {
        let (mut desired, mut ready, mut billed, mut above) =
            (self.initial, self.initial, 0.0, 0.0);
        // The newest replicas stop first, so those ready are the fewest desired over a start-up.
        let mut fewest = Extreme::new(self.start_up_ticks, |old: u32, new| old < new);
        for (index, period) in self.periods.iter().enumerate() {
            if let Some(tick) = index.checked_sub(1) {
                desired = decide(Moment { tick, desired, ready }).max(1);
            }
            let serving = f64::from(ready.min(desired));
            ready = fewest.add(index, desired);
            billed += f64::from(desired) * period.scored_seconds;
            if period.peak > serving {
                let steps = self.steps_of(period).iter();
                above += steps.map(|it| (it.0 - serving).max(0.0) * it.1).sum::<f64>();
            }
        }
        Score { cost: billed / 3600.0, missed: above / self.load }
    }
}

/// The highest or the lowest value of the last so many ticks.
pub struct Extreme<T, F> {
    ticks: usize,
    /// Whether an older value may still matter once a newer one has come.
    outranks: F,
    leader: Option<(usize, T)>,
    /// Those that may lead once it has expired, oldest first.
    heirs: VecDeque<(usize, T)>,
}

impl<T: Copy, F: Fn(T, T) -> bool> Extreme<T, F> {
    pub fn new(ticks: usize, outranks: F) -> Self {
        Self { ticks, outranks, leader: None, heirs: VecDeque::new() }
    }

    /// Takes the value of a tick, and returns the extreme.
    #[inline(always)]
    pub fn add(&mut self, tick: usize, value: T) -> T {
        while self.leader.is_some_and(|(at, _)| tick - at >= self.ticks) {
            self.leader = self.heirs.pop_front();
        }
        match self.leader {
            Some((_, leader)) if (self.outranks)(leader, value) => {
                while self.heirs.back().is_some_and(|(_, old)| !(self.outranks)(*old, value)) {
                    self.heirs.pop_back();
                }
                self.heirs.push_back((tick, value));
                leader
            }
            _ => {
                self.heirs.clear();
                self.leader = Some((tick, value));
                value
            }
        }
    }
}

/// `ceil` for a count, without the call that it is on a processor of the baseline instruction set.
#[inline(always)]
pub fn rounded_up(count: f64) -> u32 {
    let whole = count as i64;
    whole.saturating_add(i64::from((whole as f64) < count)).clamp(0, u32::MAX.into()) as u32
}

/// The ticks, the present one included, that are less than `seconds` old.
pub fn ticks_within(seconds: u32) -> usize {
    (f64::from(seconds) / TICK_S).ceil().max(1.0) as usize
}
