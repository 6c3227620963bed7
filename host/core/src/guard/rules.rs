//! From a sound proposal, or none, to a verdict.

use std::collections::HashSet;

use super::{GuardInput, MAX_REASON_BYTES, Rule, Ruling, Verdict};
use crate::model::{Cause, Proposal};
use crate::text::shorten;
use crate::time::Timestamp;

/// `proposal` must have passed [`super::check_soundness`], which also gives `protected`.
pub fn judge(
    input: &GuardInput,
    now: Timestamp,
    proposal: Option<(&Proposal, Cause)>,
    protected: &HashSet<String>,
) -> Verdict {
    let before = input.desired;
    let mut verdict = Verdict {
        target: input.target.clone(),
        replicas: before,
        before,
        proposed: None,
        allowed: before,
        cause: Cause::Operator,
        reason: String::new(),
        unable: None,
        rules: Vec::new(),
        remove: Vec::new(),
        votes: Vec::new(),
    };
    if let Some((proposal, cause)) = proposal {
        verdict.proposed = Some(proposal.replicas);
        // The cast saturates, so a huge count meets `max` like any other.
        verdict.allowed = proposal.replicas.ceil() as u32;
        verdict.cause = cause;
        verdict.reason = shorten(&proposal.reason, MAX_REASON_BYTES);
    }

    if let Some(pin) = input.pin {
        verdict.cause = Cause::Operator;
        verdict.rule(
            pin.replicas,
            Rule::Pinned,
            format!("pinned at {} until {}", pin.replicas, pin.until),
        );
        verdict.fill_last_group(input);
        verdict.bound(input);
    } else if input.switched_off {
        let detail =
            format!("someone else set it to 0, below min {}; set it above 0 to resume", input.min);
        verdict.rule(0, Rule::SwitchedOff, detail);
    } else {
        let proposal = proposal.filter(|_| input.removable_nodes.is_none());
        if let Some((proposal, _)) = proposal {
            verdict.spare_protected(input, proposal, protected);
        }
        verdict.hold_outage_floor(input);
        verdict.fill_last_group(input);
        verdict.pace(input, now);
        verdict.bound(input);
        if let Some((proposal, _)) = proposal {
            verdict.choose_removals(input, proposal, protected);
        }
    }
    verdict.judge_pool(input, proposal.map(|(proposal, _)| proposal), protected);

    match &input.hold {
        Some(hold) if verdict.allowed != before => verdict.rules.push(hold.clone()),
        _ => verdict.replicas = verdict.allowed,
    }
    verdict
}

impl Verdict {
    pub(super) fn rule(&mut self, allowed: u32, rule: Rule, detail: String) {
        self.allowed = allowed;
        self.rules.push(Ruling { rule, detail });
    }

    /// Lets the count move by at most `room`, in whichever direction it is going.
    pub(super) fn limit_move(&mut self, room: u32, rule: Rule, detail: impl FnOnce() -> String) {
        let limited =
            self.allowed.clamp(self.before.saturating_sub(room), self.before.saturating_add(room));
        if limited != self.allowed {
            self.rule(limited, rule, detail());
        }
    }

    pub(super) fn wait_while_unavailable(&mut self, input: &GuardInput) {
        if let Some(until) = input.unavailable_until {
            self.limit_move(0, Rule::Unavailable, || {
                format!("a launch failed; no growth until {until}")
            });
        }
    }

    fn hold_outage_floor(&mut self, input: &GuardInput) {
        if let Some((outage, why)) = input.guardrails.outage.as_ref().zip(input.outage.as_ref())
            && self.allowed < outage.replicas
        {
            self.rule(
                outage.replicas,
                Rule::Outage,
                format!("at least {} since {why}", outage.replicas),
            );
        }
    }

    fn pace(&mut self, input: &GuardInput, now: Timestamp) {
        let guardrails = &input.guardrails;
        let (pace, moved, last_change) = if self.allowed > self.before {
            if input.removable_nodes.is_none() {
                self.wait_while_unavailable(input);
            }
            (guardrails.up, input.added, input.last_up.map(|at| at + input.downtime_since_up))
        } else {
            if let Some(missing) = &input.missing_metric
                && !guardrails.shrink_on_missing_metric
            {
                self.limit_move(0, Rule::MetricMissing, || format!("no shrinking while {missing}"));
            }
            let last_change = input.last_up.max(input.last_down);
            (guardrails.down, input.removed, last_change.map(|at| at + input.downtime_since_change))
        };
        if let (Some(cooldown), Some(last)) = (pace.cooldown, last_change)
            && now < last + cooldown
        {
            let left = (last + cooldown).since(now).whole_seconds();
            self.limit_move(0, Rule::Cooldown, || {
                format!("{left} left of the {cooldown} cooldown")
            });
        }
        if let Some(step) = pace.step {
            self.limit_move(step.of(self.before), Rule::Step, || {
                format!("at most {step} at a time")
            });
        }
        if let Some(rate) = pace.rate {
            self.limit_move(rate.replicas.saturating_sub(moved), Rule::Rate, || {
                format!("at most {} per {}, of which {moved} used", rate.replicas, rate.per)
            });
        }
    }

    /// Last, because min and max outrank the other rules.
    fn bound(&mut self, input: &GuardInput) {
        let detail = |key: &str, count: u32| match &input.narrowed_by {
            Some(owner) => format!("{key} is {count}, within the bounds of {owner}"),
            None => format!("{key} is {count}"),
        };
        if self.allowed > input.max {
            self.rule(input.max, Rule::Max, detail("max", input.max));
        } else if self.allowed < input.min {
            self.rule(input.min, Rule::Min, detail("min", input.min));
        }
        self.keep_groups_whole(input);
    }

    /// A protected replica is not traded for one of the platform's choosing: the count falls less.
    fn spare_protected(
        &mut self,
        input: &GuardInput,
        proposal: &Proposal,
        protected: &HashSet<String>,
    ) {
        let spared = proposal.remove.iter().filter(|id| protected.contains(*id)).count();
        if input.chooses_replicas && spared > 0 && self.allowed < self.before {
            let room = u32::try_from(proposal.remove.len() - spared).unwrap_or(u32::MAX);
            self.limit_move(room, Rule::Protected, || {
                format!("{spared} of the named replicas may not be removed")
            });
        }
    }

    fn choose_removals(
        &mut self,
        input: &GuardInput,
        proposal: &Proposal,
        protected: &HashSet<String>,
    ) {
        let fall = self.before.saturating_sub(self.allowed) as usize;
        if fall == 0 || proposal.remove.is_empty() {
            return;
        }
        if input.chooses_replicas {
            let removable = proposal.remove.iter().filter(|id| !protected.contains(*id));
            self.remove = removable.take(fall).cloned().collect();
        } else {
            self.rules
                .push(Ruling::new(Rule::CannotChoose, "the platform picks which replicas stop"));
        }
    }
}
