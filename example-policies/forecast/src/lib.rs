//! Keeps the share of late requests within an objective, by forecasting a metric of offered load.

mod settings;
#[cfg(test)]
mod tests;

use forecasting::{DEPTH, Demand, Learning, Memory, State, decide_each, short};
use trimtab_sdk::{Context, Decision, Policy, Proposal, RequiredMetric, Result, Target};

use settings::Settings;

const REMEMBERED: usize = 24;
/// A pool of any size with this much of a replica idle makes at most 1% wait nine service times.
const SPARE: f64 = 0.5;

struct Forecast;

impl Policy for Forecast {
    type Settings = Settings;
    type State = State;

    fn decide(context: &Context, settings: &Settings, state: &mut State) -> Result<Decision> {
        Ok(decide_each(context, state, REMEMBERED, |target, memory: &mut Memory, learning| {
            propose(context, target, settings, memory, learning)
                .unwrap_or_else(|why| memory.unable(context, target, &why))
        }))
    }

    fn required_metrics(settings: &Settings, _: &str) -> Option<Vec<RequiredMetric>> {
        let load = RequiredMetric::new(&settings.metric).with_depth(DEPTH);
        Some(
            [load]
                .into_iter()
                .chain(settings.late_metric.iter().map(RequiredMetric::new))
                .collect(),
        )
    }

    fn validate(settings: &Settings) -> Result<()> {
        Ok(settings.validate()?)
    }

    fn schema() -> Option<String> {
        Some(include_str!("settings.schema.json").to_owned())
    }
}

trimtab_sdk::export_policy!(Forecast);

fn propose(
    context: &Context,
    target: &Target,
    settings: &Settings,
    memory: &mut Memory,
    learning: Learning,
) -> Result<Proposal, String> {
    let Settings { metric, per_replica, late_metric, .. } = settings;
    let sample = Demand::sample(target, metric)?;
    let demand = Demand {
        at: sample.at,
        load: sample.value / per_replica,
        series: &[(metric, per_replica.recip())],
        measure: settings.measure(),
        spare: SPARE,
        backlog: None,
        late: Demand::late(target, late_metric.as_deref().unwrap_or("late")),
    };
    let advice = memory.advise(context, target, settings.terms(), demand, learning)?;
    let reason = format!("{metric} at {}{}", short(sample.value), advice.explain(*per_replica));
    Ok(target.propose(advice.replicas, reason))
}
