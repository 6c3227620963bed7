//! Decides two targets together, and reports what it read, so that a test can check the host.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab_sdk::{Context, Decision, Policy, Proposal, Result, Target, Timestamp, log};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    goal: f64,
    #[serde(default, rename = "cooldown_s", with = "trimtab_sdk::seconds")]
    cooldown: Duration,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    calls: u64,
}

struct Coordinated;

impl Policy for Coordinated {
    type Settings = Settings;
    type State = State;

    fn decide(context: &Context, settings: &Settings, state: &mut State) -> Result<Decision> {
        let [first, second] = context.targets() else {
            return Err("this policy needs exactly two targets".into());
        };
        state.calls += 1;
        let after_cooldown = |target: &Target, wanted: u32| {
            let cooling = target.scaled_up_within(settings.cooldown);
            if cooling { wanted.max(target.desired) } else { wanted }
        };
        let counts = match first.metric("ongoing_requests") {
            Some(requests) => {
                let lead = after_cooldown(first, (requests / settings.goal).ceil() as u32);
                [lead, after_cooldown(second, lead.clamp(first.min, first.max).div_ceil(2))]
            }
            None => [first.desired, second.desired],
        };
        let proposals = [first, second].into_iter().zip(counts);
        Ok(proposals.map(|(target, count)| report(target, count, state.calls)).collect())
    }

    fn validate(settings: &Settings) -> Result<()> {
        if settings.goal > 0.0 { Ok(()) } else { Err("goal: must be above 0".into()) }
    }
}

trimtab_sdk::export_policy!(Coordinated);

fn report(target: &Target, count: u32, calls: u64) -> Proposal {
    let history = target.history_since(Timestamp::UNIX_EPOCH).into_iter().map(|event| {
        let cause = event.cause.as_str();
        json!({"at": event.at, "before": event.before, "after": event.after, "cause": cause})
    });
    let report = json!({
        "target": target.name,
        "calls": calls,
        "last_scale_up": target.last_scale_up,
        "last_scale_down": target.last_scale_down,
        "history": history.collect::<Vec<_>>(),
    });
    log!("{report}");
    target.propose(count, report.to_string())
}
