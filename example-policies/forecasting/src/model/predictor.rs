//! Forecasts the load, and how far above the forecast it may turn out. Both are linear in their
//! inputs, with weights that are learned from each forecast as its time comes.
//!
//! Load is not transformed: forecasting its logarithm or square root is no better on smooth load,
//! and costs far more on spiky load.
//!
//! The time until the metric's next update is deliberately not an input. A trace holds each row's
//! load until the next, so a simulation would reward dropping all headroom between rows. Real load
//! keeps changing, and a source that is slow to update looks just like such a trace.

use super::algebra::{Moments, blend, dot, share};
use super::pack::{Packed, Visitor};
use super::season::Season;
use super::{DAY, HOUR, MINUTE};

/// The memories of the running means of load. Their differences are trends at each time scale.
const LEVELS: [f64; 5] = [MINUTE, 4.0 * MINUTE, 16.0 * MINUTE, HOUR, 4.0 * HOUR];
const USUAL_MEMORY: f64 = 7.0 * DAY;
/// The memories of the running means of the error's size.
const ERRORS: [f64; 3] = [10.0 * MINUTE, 2.0 * HOUR, USUAL_MEMORY];
/// While the errors of the last hours are this many times smaller than a shock, the load has calmed,
/// and the usual error fades faster.
const CALM: f64 = 8.0;
const CALM_MEMORY: f64 = 8.0 * HOUR;
const FORECAST_MEMORY: f64 = 14.0 * DAY;
const SPREAD_MEMORY: f64 = 7.0 * DAY;
const FORECAST_INPUTS: usize = 12;
const SPREAD_INPUTS: usize = 9;
/// The weights take days to learn that a cycle has stopped. So each cycle also counts by how far the
/// changes that it foresaw came true in this long.
const TRUST_MEMORY: f64 = 6.0 * HOUR;
const TRUST_RIDGE: f64 = 0.003;
/// With this share come true, it is trusted in full.
const FULL_TRUST: f64 = 0.5;

/// The share of errors that should be below the spread.
const SPREAD_COVERS: f64 = 0.97;
/// Until it knows better, it takes its errors to be this share of the load.
const FIRST_ERROR: f64 = 0.05;
/// Errors beyond this many usual ones teach the forecast no more than that.
const OUTLIER: f64 = 3.0;
/// Load this many recent errors above the forecast is a surprise, and is taken to last.
const SURPRISE: f64 = 5.0;
/// Headroom of more than this many spreads is for shocks, of which recent errors say little.
/// Shocks come in calm periods too, so sizing all headroom by the spread costs more on spiky load.
const ORDINARY: f64 = 2.5;
/// Even ordinary headroom follows the size of shocks by this power, and the spread by the rest.
const STEADINESS: f64 = 0.2;
/// Near the record load, a shock may still add this share of the forecast.
const GROWTH_IN_SHOCK: f64 = 0.5;
/// The memories of the highest load.
const PEAKS: [f64; 2] = [DAY, 56.0 * DAY];
/// In replicas. With less, no headroom could decide which way a count is rounded.
const LEAST_SPREAD: f64 = 0.05;
/// Less than this many replicas' worth is no surprise.
const LEAST_SURPRISE: f64 = 0.25;
/// The spread is at most this many recent errors, so that it soon follows a load that has shrunk.
const WIDEST_SPREAD: f64 = 12.0;
/// In a running mean, a value counts as at most this many times the mean, so that a spike fades.
const WILDEST_ERROR: f64 = 20.0;
const WILDEST_LOAD: f64 = 4.0;
/// One piece of evidence, unless the lead is longer: forecasts that overlap are not independent.
const EVIDENCE: f64 = 5.0 * MINUTE;
/// These keep the weights of inputs that hardly vary near 0.
const FORECAST_RIDGE: f64 = 0.003;
const SPREAD_RIDGE: f64 = 0.02;

/// What is expected one lead from now, in replicas' worth of load.
#[derive(Clone, Copy, Default)]
pub struct Outlook {
    /// The load when it was made.
    pub load: f64,
    /// What the weights make of it, and the same unless the load is a surprise.
    expected: f64,
    pub forecast: f64,
    spread: f64,
    /// The units of ordinary headroom and of that for shocks, and the most that any shock may add.
    unit: f64,
    shock: f64,
    worst_shock: f64,
}

impl Outlook {
    pub fn surprised(&self) -> bool {
        self.forecast > self.expected
    }

    pub fn headroom(&self, caution: f64) -> f64 {
        let ordinary = caution.min(ORDINARY) * self.unit;
        let with_shocks = ordinary + (caution - ORDINARY).max(0.0) * self.shock;
        // Without this cap, bursts from zero load cost many times what a reactive policy pays.
        with_shocks.min(self.worst_shock.max(1.0))
    }
}

/// An outlook, with what is needed to learn from it later.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    pub outlook: Outlook,
    /// The size of error to expect. Examples are divided by it, so that all count alike.
    scale: f64,
    /// The change that each cycle foresaw.
    foreseen: [f64; 2],
    forecast_inputs: [f64; FORECAST_INPUTS],
    spread_inputs: [f64; SPREAD_INPUTS],
}

impl Packed for Prediction {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        let Outlook { load, expected, forecast, spread, unit, shock, worst_shock } =
            &mut self.outlook;
        visitor.each_single([load, expected, forecast, spread, unit, shock, worst_shock]);
        visitor.each_single([&mut self.scale]);
        visitor.singles(&mut self.foreseen);
        visitor.singles(&mut self.forecast_inputs);
        visitor.singles(&mut self.spread_inputs);
    }
}

#[derive(Default)]
pub struct Predictor {
    levels: [f64; LEVELS.len()],
    usual_load: f64,
    /// The highest load of the last day and of the last weeks, and a running mean of the first.
    peaks: [f64; 2],
    usual_peak: f64,
    errors: [f64; ERRORS.len()],
    /// The seconds that its lessons cover.
    taught: f64,
    /// Least squares for the change of load. With no weights, the forecast is the present load.
    forecast_moments: Moments<FORECAST_INPUTS>,
    forecast_products: [f64; FORECAST_INPUTS],
    forecast_weights: [f64; FORECAST_INPUTS],
    /// For each cycle, running means of what it foresaw times what came, and times itself.
    came_true: [[f64; 2]; 2],
    /// Quantile regression for the error.
    spread_moments: Moments<SPREAD_INPUTS>,
    spread_weights: [f64; SPREAD_INPUTS],
}

impl Packed for Predictor {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.singles(&mut self.levels);
        visitor.singles(self.came_true.as_flattened_mut());
        visitor.doubles(self.errors.each_mut());
        visitor.doubles(self.peaks.each_mut());
        visitor.doubles([&mut self.usual_load, &mut self.usual_peak, &mut self.taught]);
        self.forecast_moments.visit(visitor);
        visitor.singles(&mut self.forecast_products);
        visitor.singles(&mut self.forecast_weights);
        self.spread_moments.visit(visitor);
        visitor.singles(&mut self.spread_weights);
    }
}

impl Predictor {
    pub fn new(load: f64) -> Self {
        let mut spread_weights = [0.0; SPREAD_INPUTS];
        spread_weights[..ERRORS.len()].copy_from_slice(&[0.75, 0.75, 0.5]);
        Self {
            levels: [load; LEVELS.len()],
            usual_load: load,
            errors: [FIRST_ERROR * load; ERRORS.len()],
            spread_weights,
            ..Self::default()
        }
    }

    /// Takes in a load that stands for `elapsed` seconds, having seen `age` seconds before them.
    /// After a gap, `since_last` is longer.
    pub fn observe(&mut self, load: f64, since_last: f64, elapsed: f64, age: f64) {
        for (level, memory) in self.levels.iter_mut().zip(LEVELS) {
            blend(level, load, share(since_last, memory.min(age)));
        }
        for (peak, memory) in self.peaks.iter_mut().zip(PEAKS) {
            *peak = load.max(*peak * (1.0 - share(elapsed, memory)));
        }
        blend(&mut self.usual_peak, self.peaks[0], share(elapsed, USUAL_MEMORY.min(age)));
        let ordinary = load.min(WILDEST_LOAD * self.usual_load + 1.0);
        blend(&mut self.usual_load, ordinary, share(elapsed, USUAL_MEMORY.min(age)));
    }

    pub fn predict(&self, load: f64, season: &Season) -> Prediction {
        let trusted = |index: usize| {
            let [came, foreseen] = self.came_true[index].map(|mean| mean + TRUST_RIDGE);
            season.cycles[index].times((came / foreseen / FULL_TRUST).clamp(0.0, 1.0))
        };
        let ([a, b, c, d, e], [daily, weekly]) = (self.levels, [0, 1].map(trusted));
        let usual = self.usual_load.max(1e-3);
        let forecast_inputs = [
            load - a,
            a - b,
            b - c,
            c - d,
            d - e,
            e - usual,
            daily.step,
            daily.drift,
            daily.known * (daily.level - load),
            weekly.step,
            weekly.drift,
            weekly.known * (weekly.level - load),
        ];
        let expected = (load + dot(&self.forecast_weights, &forecast_inputs)).max(0.0);

        let [recent, lately, usually] = self.errors.map(|error| error + 1e-3 * usual);
        let by_size = |load: f64| (load / usual - 1.0).min(WILDEST_ERROR) * usually;
        let spread_inputs = [
            recent,
            lately,
            usually,
            (load - c).max(0.0),
            (c - load).max(0.0),
            by_size(expected),
            by_size(d),
            daily.known * by_size(daily.level),
            daily.step.abs() + weekly.step.abs(),
        ];
        let spread = dot(&self.spread_weights, &spread_inputs)
            .min(WIDEST_SPREAD * recent.max(lately))
            .max(0.2 * lately.min(usually));
        // Shock headroom grows with the load, since a spike that has begun tends to keep rising.
        // Noise grows as the square root of load, and swings of demand in proportion to it:
        // this is the power between them.
        let size = 0.1 + 0.9 * load.max(expected) / usual;
        let shock = 2.0 * usually * (size * size.sqrt()).sqrt();
        let unit = (spread * (shock / spread).powf(STEADINESS)).max(LEAST_SPREAD);
        let surprising = load > expected + SURPRISE * recent.max(lately) + LEAST_SURPRISE;
        let forecast = if surprising { load } else { expected };
        // The next record may outdo the last by as much as that outdid the usual peak.
        let record = self.peaks[1] * self.peaks[1] / self.usual_peak.max(1e-3);
        let worst_shock = (record - forecast).max(GROWTH_IN_SHOCK * forecast);
        Prediction {
            outlook: Outlook { load, expected, forecast, spread, unit, shock, worst_shock },
            foreseen: season.cycles.map(|cycle| cycle.step),
            scale: 0.5 * usually + 0.25 * (recent + lately) + 0.15 * (load - b).abs(),
            forecast_inputs,
            spread_inputs,
        }
    }

    /// Learns that `actual` came of a prediction, which stands for `elapsed` seconds.
    pub fn learn(&mut self, prediction: &Prediction, actual: f64, elapsed: f64, lead: f64) {
        let Prediction { outlook, scale, .. } = prediction;
        let (error, scale) = (actual - outlook.expected, scale.max(1e-6));
        let least = 0.01 * actual.min(self.usual_load + 1.0);
        for (mean, memory) in self.errors.iter_mut().zip(ERRORS) {
            let size = error.abs().min(WILDEST_ERROR * (*mean + least));
            blend(mean, size, share(elapsed, memory.min(self.taught + EVIDENCE)));
        }
        if CALM * self.errors[1] < outlook.shock.min(2.0 * self.errors[2]) {
            self.errors[2] *= 1.0 - share(elapsed, CALM_MEMORY);
        }
        for ([came, foreseen], change) in self.came_true.iter_mut().zip(prediction.foreseen) {
            let (unit, recent) = (scale.max(change.abs() / OUTLIER), share(elapsed, TRUST_MEMORY));
            let real = ((actual - outlook.load) / unit).clamp(-OUTLIER, OUTLIER);
            blend(came, change / unit * real, recent);
            blend(foreseen, (change / unit).powi(2), recent);
        }
        let weight_in_fit = share(elapsed, FORECAST_MEMORY.min(self.taught));
        let before = self.taught;
        self.taught += elapsed;
        let unit = lead.max(EVIDENCE);
        let youth = unit / self.taught;

        let inputs = prediction.forecast_inputs.map(|input| input / scale);
        let weight = (OUTLIER * scale / error.abs()).min(1.0);
        self.forecast_moments.add(&inputs, weight, weight_in_fit);
        for (product, input) in self.forecast_products.iter_mut().zip(inputs) {
            blend(product, weight * input * (actual - outlook.load) / scale, weight_in_fit);
        }
        // The weights move slowly, and solving for them is the dearest step.
        if (before / EVIDENCE).floor() != (self.taught / EVIDENCE).floor() {
            let weights =
                self.forecast_moments.solve(FORECAST_RIDGE + youth, &self.forecast_products);
            self.forecast_weights = weights.map(|weight| weight.clamp(-3.0, 3.0));
        }

        // A natural-gradient step on the pinball loss, in which a spike counts as just one miss.
        let inputs = prediction.spread_inputs.map(|input| input / scale);
        self.spread_moments.add(&inputs, 1.0, weight_in_fit);
        let direction = self.spread_moments.solve(SPREAD_RIDGE + youth, &inputs);
        let pull =
            if error > outlook.spread { SPREAD_COVERS / (1.0 - SPREAD_COVERS) } else { -1.0 };
        let rate = 1.5 * share(elapsed, SPREAD_MEMORY.min(0.5 * self.taught + 25.0 * unit));
        // At a bound, the weights would otherwise wind up against it.
        let unbounded = dot(&self.spread_weights, &prediction.spread_inputs);
        if (unbounded - outlook.spread) * pull <= 0.5 * scale * pull.abs() {
            for (weight, direction) in self.spread_weights.iter_mut().zip(direction) {
                *weight += rate * pull * direction;
            }
        }
    }
}
