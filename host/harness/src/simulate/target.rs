//! One target of a simulation, with the load that is offered to it.

use trimtab_core::Span;
use trimtab_core::spec::{Invalid, require};
use trimtab_input::Trace;
use trimtab_input::trace::Tokens;

use super::llm::Mix;
use super::outcomes::Outcomes;
use super::queue::{Departure, Wait};
use super::scorecard::replicas_for;
use super::service::Model;
use super::workload::{LoadScaling, Workload};

/// Automatic scaling looks only at this much, so that what comes later cannot change a decision.
const OPENING: Span = Span::minutes(10);

#[derive(Clone, Debug)]
pub struct Target {
    /// With every default filled in.
    pub workload: Workload,
    /// After scaling. If its load flows from other targets: what it gets while they keep up.
    pub trace: Trace,
    /// The places of those targets, and the requests that each one served there makes here.
    pub(super) upstream: Vec<(usize, f64)>,
    pub(super) model: Model,
}

impl Target {
    /// `trace` is None if, and only if, its load comes `from` some of the `earlier` targets.
    pub(super) fn new(
        workload: &Workload,
        trace: Option<&Trace>,
        earlier: &[Self],
        notes: Option<&mut Vec<String>>,
    ) -> Result<Self, Invalid> {
        let place = |name: &String| earlier.iter().position(|it| it.workload.name == *name);
        let upstream: Vec<_> = workload
            .from
            .iter()
            .filter_map(|(name, factor)| Some((place(name)?, *factor)))
            .collect();
        let trace = trace.cloned().unwrap_or_else(|| sum(&upstream, earlier));
        let has_tokens = |llm: &super::llm::Llm| trace.tokens.is_some() || llm.mix().is_some();
        require(workload.llm.as_ref().is_none_or(has_tokens), "llm", || {
            "the load has no tokens: give `input_tokens` and `output_tokens` here, or name the \
             trace's columns with --input-tokens and --output-tokens"
                .into()
        })?;
        let mut target =
            Self { workload: workload.clone(), trace, upstream, model: Model::of(workload) };
        if let Some(cache) = workload.llm.as_ref().and_then(|llm| llm.filled().kv_cache_tokens) {
            let Mix { input, output } = target.mean_mix();
            require(input + output <= cache, "llm.kv_cache_tokens", || {
                format!("a request has {:.0} tokens on average, which do not fit", input + output)
            })?;
        }
        let scale = target.upstream.is_empty().then(|| target.load_scale(notes)).transpose()?;
        if let Some(scale) = scale.filter(|scale| *scale != 1.0) {
            target.trace = target.trace.scaled(scale);
        }
        let opening = replicas_for(2.0 * target.load(0, workload.tick.0));
        target.workload = Workload {
            initial: workload.initial.or(Some(opening.clamp(workload.min, workload.max))),
            load: LoadScaling { scale, mean_replicas: None },
            ..workload.filled()
        };
        Ok(target)
    }

    /// The mean requests a second between two offsets.
    pub(super) fn rate(&self, from: u64, until: u64) -> f64 {
        self.trace.arrivals(from as i64, until as i64) / Span(until - from).as_secs_f64()
    }

    /// A request's tokens at an offset.
    pub(super) fn mix(&self, at: u64) -> Mix {
        let own = || self.workload.llm.as_ref()?.mix();
        let of_trace = self.trace.tokens_at(at as i64).map(|(input, output)| Mix { input, output });
        let Mix { input, output } =
            of_trace.or_else(own).unwrap_or(Mix { input: 1.0, output: 1.0 });
        Mix { input: input.max(1.0), output: output.max(1.0) }
    }

    /// In replicas' worth of work, between two offsets within one row of the trace.
    pub(super) fn load(&self, from: u64, until: u64) -> f64 {
        self.rate(from, until) / self.model.replica_rate(self.mix(from))
    }

    /// Over the whole trace, by request.
    pub fn mean_mix(&self) -> Mix {
        let (mut sum, mut requests) = (Mix { input: 0.0, output: 0.0 }, 0.0);
        for (from, until) in self.rows() {
            let (count, mix) = (self.trace.arrivals(from as i64, until as i64), self.mix(from));
            sum = Mix {
                input: sum.input + count * mix.input,
                output: sum.output + count * mix.output,
            };
            requests += count;
        }
        match requests > 0.0 {
            true => Mix { input: sum.input / requests, output: sum.output / requests },
            false => self.mix(0),
        }
    }

    /// The requests a second that keep one replica fully busy, with the mean tokens.
    pub fn replica_rate(&self) -> f64 {
        self.model.replica_rate(self.mean_mix())
    }

    /// The share of requests that its service alone makes late.
    pub fn missed_with_no_load(&self) -> f64 {
        let regime = self.model.regime(self.mean_mix(), 0.0, 0.0);
        Outcomes::new(&self.workload).add(
            Departure { count: 1.0, wait: Wait::NONE },
            &regime,
            false,
        )
    }

    /// The stretches within each of which a request's tokens are the same.
    fn rows(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        let length = self.trace.duration_ms().unsigned_abs();
        let width =
            self.trace.tokens.as_ref().map_or(length, |_| self.trace.bucket_ms().unsigned_abs());
        (0..length)
            .step_by(width.max(1) as usize)
            .map(move |from| (from, (from + width).min(length)))
    }

    fn load_scale(&self, notes: Option<&mut Vec<String>>) -> Result<f64, Invalid> {
        let (workload, length) = (&self.workload, self.trace.duration_ms().unsigned_abs());
        if let Some(scale) = workload.load.scale {
            return Ok(scale);
        }
        if let Some(replicas) = workload.load.mean_replicas {
            let work: f64 = self
                .rows()
                .map(|(from, until)| self.load(from, until) * (until - from) as f64)
                .sum();
            let scale = replicas * length as f64 / work;
            require(scale.is_finite(), "load.mean_replicas", || "the trace has no load".into())?;
            return Ok(scale);
        }
        let is_described = workload.service_time.is_some()
            || workload.concurrency.is_some()
            || workload.llm.is_some();
        let Some(notes) = notes.filter(|_| !is_described) else { return Ok(1.0) };
        // The opening is the first stretch with any load.
        let stretches = (0..length).step_by(OPENING.0 as usize);
        let mut loads = stretches.map(|from| self.load(from, (from + OPENING.0).min(length)));
        let opening = loads.find(|load| *load > 0.0);
        let Some(replicas) = opening.filter(|replicas| !(2.0..=200.0).contains(replicas)) else {
            return Ok(1.0);
        };
        let scale = 10_f64.powi((5.0 / replicas).log10().ceil().clamp(-12.0, 12.0) as i32);
        notes.push(format!(
            "the load is multiplied by {scale}, so that it opens at {:.0} replicas' worth of work; \
             to take it as it is, give `service_time` or `load: {{scale: 1}}` in a workload file",
            replicas * scale
        ));
        Ok(scale)
    }
}

/// What flows from some targets. It has the tokens of the first.
fn sum(upstream: &[(usize, f64)], targets: &[Target]) -> Trace {
    let (first, factor) = (&targets[upstream[0].0], upstream[0].1);
    let mut trace = match upstream {
        [_] => first.trace.scaled(factor),
        _ => {
            let widths =
                upstream.iter().map(|(index, _)| targets[*index].trace.bucket_ms().unsigned_abs());
            let (width, length) = (widths.min().unwrap_or(1), first.trace.duration_ms());
            let starts = (0..length.unsigned_abs()).step_by(width as usize);
            let rate = |from| {
                upstream
                    .iter()
                    .map(|(index, it)| it * targets[*index].rate(from, from + width))
                    .sum()
            };
            let mut trace =
                Trace::from_rates(first.trace.start_ms(), width as i64, starts.clone().map(rate));
            let tokens =
                starts.map(|from| first.trace.tokens_at(from as i64)).collect::<Option<_>>();
            trace.tokens = tokens.map(|(input, output)| Tokens { input, output });
            trace.slice(0, length)
        }
    };
    let own =
        first.workload.llm.as_ref().and_then(|llm| llm.mix()).filter(|_| trace.tokens.is_none());
    if let Some(Mix { input, output }) = own {
        trace.tokens = Some(Tokens { input: vec![input], output: vec![output] });
    }
    trace
}
