//! One target during a run: its replicas, its queue, its samples and its score.
//! Times are milliseconds from the start of the trace.

use std::collections::{BTreeSet, VecDeque};

use trimtab_core::metric::{Measurement, MetricState};
use trimtab_core::target::TargetState;
use trimtab_core::{Span, Tick, Timestamp, Verdict};

use super::TargetRun;
use super::feed::Feed;
use super::fleet::Fleet;
use super::llm::Mix;
use super::outcomes::Outcomes;
use super::queue::{Departure, Occupancy, Queue, Wait};
use super::scorecard::{Scorecard, Stretch, Tally};
use super::service::Regime;
use super::signal::Gauges;
use super::target::Target;
use super::timeline::Timeline;

pub struct Served<'a> {
    target: &'a Target,
    feeds: &'a [Feed],
    start: Timestamp,
    pub fleet: Fleet,
    queue: Queue,
    /// Means over about one service time, since the batch holds what arrived in that long.
    recent: Recent,
    regime: Regime,
    /// The requests a second that it took in during the last step.
    pub admitted: f64,
    /// Sums since the last sample, and the seconds that they cover.
    sums: (Gauges, f64),
    /// Taken, but still within the metric delay. There is one for each tick, in order.
    samples: VecDeque<Gauges>,
    tally: Tally,
    outcomes: Outcomes,
    timeline: Option<Timeline>,
}

struct Recent {
    rate: f64,
    mix: Mix,
}

impl Recent {
    fn add(&mut self, rate: f64, mix: Mix, weight: f64) {
        self.rate += weight * (rate - self.rate);
        let share = if self.rate > 0.0 { weight * rate / self.rate } else { 0.0 };
        self.mix.input += share * (mix.input - self.mix.input);
        self.mix.output += share * (mix.output - self.mix.output);
    }
}

/// A trace of single requests has chance in it already, which the model would count again.
const LEAST_SMOOTHING_S: f64 = 10.0;

impl<'a> Served<'a> {
    pub fn new(target: &'a Target, feeds: &'a [Feed], with_timeline: bool) -> Self {
        let (workload, start) = (&target.workload, Timestamp(target.trace.start_ms()));
        let (ready, rate, mix) =
            (workload.initial.unwrap_or(workload.min), target.trace.rate_at(0), target.mix(0));
        let regime = target.model.steady(mix, rate / f64::from(ready.max(1)));
        let slots = f64::from(ready) * regime.slots;
        // The first ticks read samples from before the trace, when the load was as it opens.
        let occupancy = Occupancy { serving: (rate * regime.service_time).min(slots), queued: 0.0 };
        let load = rate / target.model.replica_rate(mix);
        let mut opening = Gauges::of_step(&regime, ready, (rate, load), occupancy, 1.0);
        opening.add_departure(
            &regime,
            Departure { count: opening.completed, wait: Wait::NONE },
            0.0,
        );
        let length = Span(target.trace.duration_ms().unsigned_abs());
        Self {
            target,
            feeds,
            start,
            fleet: Fleet::new(workload, start, ready),
            queue: Queue::new(regime.service_time, regime.latency.timeout, slots, rate),
            recent: Recent { rate, mix },
            regime,
            admitted: 0.0,
            sums: Default::default(),
            samples: vec![
                opening.mean(1.0, ready);
                (workload.metric_delay.0 / workload.tick.0) as usize
            ]
            .into(),
            tally: Tally::default(),
            outcomes: Outcomes::new(workload),
            timeline: with_timeline.then(|| Timeline::new(start, length, workload.tick)),
        }
    }

    /// Runs from one offset to another, with `rate` arrivals a second.
    pub fn step(&mut self, from: u64, until: u64, rate: f64) {
        let (workload, at) = (&self.target.workload, self.start + Span(from));
        let (seconds, mix) = (Span(until - from).as_secs_f64(), self.target.mix(from));
        let (ready, billed) = (self.fleet.ready(), self.fleet.desired());
        let load = rate / self.target.model.replica_rate(mix);
        self.follow_load(rate, mix, seconds);
        let (regime, scored) = (self.regime, from >= workload.warm_up.0);
        let slots = f64::from(ready) * regime.slots;

        let mut admitted = 0.0;
        let mut depart = |departure: Departure| {
            if departure.count > 0.0 {
                let late = self.outcomes.add(departure, &regime, scored);
                self.sums.0.add_departure(&regime, departure, late);
                admitted += if departure.wait == Wait::TimedOut { 0.0 } else { departure.count };
                if let Some(timeline) = &mut self.timeline {
                    timeline.departure(at, departure, regime.latency);
                }
            }
        };
        let occupancy = if workload.carry_over {
            self.queue.advance(
                Span(until).as_secs_f64(),
                rate,
                slots,
                regime.service_time,
                &mut depart,
            )
        } else {
            let served = rate.min(slots / regime.service_time);
            depart(Departure { count: served * seconds, wait: Wait::NONE });
            depart(Departure { count: (rate - served) * seconds, wait: Wait::TimedOut });
            // With no backlog to show it, overload would be invisible unless gauges read it all.
            Occupancy { serving: rate * regime.service_time * seconds, queued: 0.0 }
        };
        self.admitted = admitted / seconds;
        self.sums.0.add(&Gauges::of_step(&regime, ready, (rate, load), occupancy, seconds));
        self.sums.1 += seconds;

        // A batch that is half full is more than half of a replica's work, so this goes by requests.
        let completed = (occupancy.serving / seconds).min(slots) / regime.service_time;
        let working = completed / self.target.model.replica_rate(self.recent.mix);
        let stretch =
            Stretch { seconds, rate, load, working: working.min(ready.into()), ready, billed };
        if scored {
            self.tally.stretch(&stretch, workload.min);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.stretch(at, &stretch);
        }
    }

    fn follow_load(&mut self, rate: f64, mix: Mix, seconds: f64) {
        if self.regime.tokens.is_none() {
            return;
        }
        let memory = self.regime.service_time.max(LEAST_SMOOTHING_S);
        self.recent.add(rate, mix, -(-seconds / memory).exp_m1());
        let ready = f64::from(self.fleet.ready().max(1));
        let (rate, running) = match self.queue.has_backlog() {
            true => (f64::INFINITY, f64::INFINITY),
            false => (self.recent.rate / ready, self.queue.busy() / ready),
        };
        self.regime = self.target.model.regime(self.recent.mix, rate, running);
    }

    pub fn take_sample(&mut self) {
        let (sums, seconds) = std::mem::take(&mut self.sums);
        self.samples.push_back(sums.mean(seconds, self.fleet.ready()));
    }

    /// `by_replica` names the metrics that get a reading for each replica.
    pub fn deliver_sample(
        &mut self,
        now: Timestamp,
        metrics: &mut [MetricState],
        by_replica: &BTreeSet<String>,
    ) {
        let workload = &self.target.workload;
        let gauges = self.samples.pop_front().expect("a sample is taken for every tick");
        let at = now - workload.metric_delay;
        for (feed, metric) in self.feeds.iter().zip(metrics) {
            let mut measurement = Measurement::default();
            if let Some((value, of_one)) = feed.values(&gauges) {
                measurement = Measurement::single(at, value);
                if by_replica.contains(&feed.spec.name) {
                    measurement.readings =
                        self.fleet.readings(gauges.ready, at, workload.tick, of_one);
                }
            }
            metric.record(now, Ok(measurement));
        }
    }

    pub fn observe(&self, now: Timestamp, state: &mut TargetState, listed: bool) {
        state.observe(now, self.fleet.observation(listed));
    }

    pub fn carry_out(&mut self, tick: &Tick, verdict: &Verdict, scored: bool) {
        if scored {
            self.tally.verdict(verdict);
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.verdict(tick, verdict);
        }
        if verdict.changes() {
            self.fleet.scale(tick.at, verdict.replicas);
        }
    }

    /// `calls` has the figures of the policy's calls, which all targets share.
    pub fn finish(mut self, calls: &Scorecard) -> TargetRun {
        self.queue.waiting().for_each(|waiting| _ = self.outcomes.add(waiting, &self.regime, true));
        let Scorecard { fuel, faults, unable, .. } = calls.clone();
        let workload = &self.target.workload;
        let scorecard = self.outcomes.score(self.tally.finish(workload.price_per_hour));
        TargetRun {
            name: workload.name.clone(),
            scorecard: Scorecard { fuel, faults, unable, ..scorecard },
            max: workload.max,
            timeline: self.timeline,
        }
    }
}
