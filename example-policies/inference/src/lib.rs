//! Scales LLM servers to objectives for the time to the first token and between tokens. It learns
//! from vLLM's metrics what a replica can do, and leaves the forecast to `forecasting`.

mod mix;
mod pool;
mod reading;
mod replica;
mod servers;
mod settings;
mod speeds;
#[cfg(test)]
mod tests;

use forecasting::{DEPTH, State, decide_each};
use trimtab_sdk::{Context, Decision, Policy, RequiredMetric, Result, Target};

use pool::{Call, Pool, Role};
use reading::{GENERATION_TOKENS, METRICS, PROMPT_TOKENS};
use settings::Settings;

const REMEMBERED: usize = 20;

struct Inference;

impl Policy for Inference {
    type Settings = Settings;
    type State = State;

    fn decide(context: &Context, settings: &Settings, state: &mut State) -> Result<Decision> {
        let named = |name: &str| context.targets().iter().find(|target| target.name == name);
        let pair = named(&settings.prefill_target).zip(named(&settings.decode_target));
        let role = |target: &Target| match pair {
            Some((prefill, _)) if prefill.name == target.name => Role::Prefill,
            Some((prefill, decode)) if decode.name == target.name => Role::Decode(prefill),
            _ => Role::Both,
        };
        Ok(decide_each(context, state, REMEMBERED, |target, pool: &mut Pool, learning| {
            pool.propose(Call { context, target, settings, role: role(target) }, learning)
        }))
    }

    fn required_metrics(_: &Settings, _: &str) -> Option<Vec<RequiredMetric>> {
        let required = |name| match name {
            PROMPT_TOKENS | GENERATION_TOKENS => RequiredMetric::new(name).with_depth(DEPTH),
            _ => RequiredMetric::new(name),
        };
        Some(METRICS.map(required).into())
    }

    fn validate(settings: &Settings) -> Result<()> {
        Ok(settings.validate()?)
    }

    fn schema() -> Option<String> {
        Some(include_str!("settings.schema.json").to_owned())
    }
}

trimtab_sdk::export_policy!(Inference);
