//! A simulation under the terms of a scaler's definition.

use trimtab_core::spec::{Invalid, MetricSpec, ScalerSpec, require};
use trimtab_core::text::list;

use super::{MAX_REPLICAS, MAX_TICKS, Signal, Simulation, Workload, feed};

impl Workload {
    /// The place of each of its targets among the scaler's. Lone targets need not have one name.
    pub fn places_in(&self, spec: &ScalerSpec) -> Result<Vec<usize>, Invalid> {
        if let ([_], [_]) = (self.each(), &spec.targets[..]) {
            return Ok(vec![0]);
        }
        let place = |own: &Self| spec.targets.iter().position(|it| it.name == own.name);
        let places = self.each().iter().map(place).collect::<Option<Vec<_>>>();
        places.filter(|places| places.len() == spec.targets.len()).ok_or_else(|| {
            let names = list(spec.targets.iter().map(|target| &target.name));
            Invalid::new(
                "targets",
                format!("the workload's `targets` must be those of `{}`: {names}", spec.name),
            )
        })
    }

    /// What to multiply a metric of this target by, to get requests a second. It ranks higher if it
    /// is less distorted by a lack of replicas. None if it does not tell.
    pub fn requests_for_each(&self, metric: &MetricSpec) -> Option<(u8, f64)> {
        let feed = feed::of_definition(metric, self).ok()?;
        let (service, is_plain) = (self.service_time().as_secs_f64(), self.llm.is_none());
        let (rank, factor) = match feed.signal {
            Signal::RequestsPerSecond => (4, 1.0),
            Signal::Load if is_plain => (3, f64::from(self.concurrency()) / service),
            Signal::Completed => (2, 1.0),
            Signal::OngoingRequests if is_plain => (1, 1.0 / service),
            Signal::Cpu if is_plain => (0, f64::from(self.concurrency()) / service),
            _ => return None,
        };
        let is_total = feed.spec.across.is_none_or(|it| it == trimtab_core::spec::Across::Sum);
        (is_total && feed.factor > 0.0).then(|| (rank, factor / feed.factor))
    }

    pub fn signal_of(&self, metric: &MetricSpec) -> Option<Signal> {
        feed::of_definition(metric, self).ok().map(|feed| feed.signal)
    }
}

impl Simulation {
    /// With the scaler's tick and limits, and its targets' names, bounds, guardrails and prices.
    pub fn under(&self, spec: &ScalerSpec) -> Result<Self, Invalid> {
        require((1..=MAX_TICKS).contains(&(self.length().0 / spec.tick.0)), "tick", || {
            format!(
                "a run has 1 to {MAX_TICKS} ticks of {}, but the trace is {} long",
                spec.tick,
                self.length()
            )
        })?;
        let mut adapted = self.clone();
        (adapted.workload.tick, adapted.workload.limits) = (spec.tick, spec.limits);
        for (target, place) in adapted.targets.iter_mut().zip(self.workload.places_in(spec)?) {
            let (own, defined) = (&target.workload, &spec.targets[place]);
            let (min, max) = (defined.min.min(MAX_REPLICAS), defined.max.min(MAX_REPLICAS));
            target.workload = Workload {
                name: defined.name.clone(),
                min,
                max,
                initial: own.initial.map(|count| count.clamp(min, max)),
                guardrails: defined.guardrails.clone(),
                price_per_hour: defined.price_per_hour.unwrap_or(own.price_per_hour),
                tick: spec.tick,
                limits: spec.limits,
                ..own.clone()
            };
        }
        Ok(adapted.with_targets_in_workload())
    }
}
