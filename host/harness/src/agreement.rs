//! How a target in a dry run agreed with the count that another autoscaler set.

use serde::Serialize;
use trimtab_core::{Rule, Span, Timestamp, Verdict};

/// What became known at one time. It holds until the next of its kind.
pub enum Event {
    Decided(Box<Verdict>),
    /// The other autoscaler set this count.
    Set(u32),
}

/// A stretch of time in which the scaler wanted more throughout, or fewer, or could not decide.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub from: Timestamp,
    pub length: Span,
    /// The counts when they were furthest apart. None if it could not decide.
    pub wanted: Option<u32>,
    pub set: u32,
    pub reason: String,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Agreement {
    pub compared: Span,
    pub higher: Span,
    pub lower: Span,
    /// A metric was missing, the policy faulted, or the controller was not running.
    pub undecided: Span,
    /// Of the count, by the other autoscaler.
    pub changes: u32,
    /// The longest first.
    pub differences: Vec<Difference>,
}

/// What a scaler must show before it takes over.
pub struct Bar {
    pub time: Span,
    pub percent: f64,
}

/// To hold for lack of a metric is not to agree.
fn wanted(verdict: &Verdict) -> Option<u32> {
    let failures =
        [Rule::MetricMissing, Rule::Fault, Rule::Malformed, Rule::BackedOff, Rule::Outage];
    let has_decided = verdict.proposed.is_some()
        && verdict.unable.is_none()
        && !failures.into_iter().any(|rule| verdict.has(rule));
    has_decided.then_some(verdict.allowed)
}

impl Difference {
    fn side(&self) -> Option<bool> {
        self.wanted.map(|wanted| wanted > self.set)
    }

    fn gap(&self) -> Option<u32> {
        self.wanted.map(|wanted| wanted.abs_diff(self.set))
    }
}

impl Agreement {
    /// Compares from `since`, or from the first decision. The two decide at different moments, so a
    /// difference counts only if it outlasts `grace`.
    pub fn of(
        mut events: Vec<(Timestamp, Event)>,
        since: Timestamp,
        until: Timestamp,
        grace: Span,
    ) -> Self {
        events.sort_by_key(|(at, _)| *at);
        let mut agreement = Self::default();
        let ends = events.iter().skip(1).map(|(at, _)| *at).chain([until]);
        let (mut last, mut set) = (None, None);
        for ((at, event), end) in events.iter().zip(ends) {
            let count = match event {
                Event::Decided(verdict) => last.insert(verdict).before,
                Event::Set(count) => *count,
            };
            let has_changed = set.replace(count).is_some_and(|before| before != count);
            let Some(verdict) = last else { continue };
            agreement.changes += u32::from(has_changed && *at >= since);
            let from = since.max(*at);
            let length = end.min(until).since(from);
            agreement.compared = agreement.compared + length;
            let wanted = wanted(verdict);
            if wanted != Some(count) && length > Span::ZERO {
                let mut verdict = Verdict::clone(verdict);
                verdict.rules.retain(|ruling| ruling.rule != Rule::DryRun);
                agreement.differ(Difference {
                    from,
                    length,
                    wanted,
                    set: count,
                    reason: verdict.explanation(),
                });
            }
        }
        agreement.differences.retain(|difference| difference.length > grace);
        agreement.differences.sort_by_key(|difference| std::cmp::Reverse(difference.length));
        let total = |side| {
            let of_side = agreement.differences.iter().filter(|it| it.side() == side);
            Span(of_side.map(|it| it.length.0).sum())
        };
        Self {
            higher: total(Some(true)),
            lower: total(Some(false)),
            undecided: total(None),
            ..agreement
        }
    }

    fn differ(&mut self, next: Difference) {
        let goes_on =
            |it: &&mut Difference| it.from + it.length == next.from && it.side() == next.side();
        match self.differences.last_mut().filter(goes_on) {
            Some(last) if next.gap() > last.gap() => {
                *last = Difference { from: last.from, length: last.length + next.length, ..next };
            }
            Some(last) => last.length = last.length + next.length,
            None => self.differences.push(next),
        }
    }

    /// Counts the time for which the controller has no ticks as undecided.
    pub fn with_ticks_for(mut self, running: Span) -> Self {
        self.undecided = self.undecided + Span(self.compared.0.saturating_sub(running.0));
        self
    }

    pub fn percent(&self) -> f64 {
        let differed = self.higher + self.lower + self.undecided;
        100.0 * self.compared.0.saturating_sub(differed.0) as f64 / self.compared.0.max(1) as f64
    }

    /// Why it is not ready to take over. Empty if it is.
    pub fn objections(&self, bar: &Bar) -> Vec<String> {
        let objections = [
            (self.compared < bar.time, format!("compared for less than {}", bar.time)),
            (self.changes == 0, "the count never changed, which shows nothing".into()),
            (
                self.percent() < bar.percent,
                format!("agreed less than {}% of the time", bar.percent),
            ),
            // Too many replicas cost money, but too few are an outage.
            (self.lower > Span::ZERO, "wanted fewer replicas than were set".into()),
        ];
        objections.into_iter().filter_map(|(applies, why)| applies.then_some(why)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use trimtab_core::guard::{GuardInput, judge};
    use trimtab_core::model::{Cause, Proposal};

    use super::*;

    const BAR: Bar = Bar { time: Span::minutes(100), percent: 90.0 };

    fn minute(number: u64) -> Timestamp {
        Timestamp(0) + Span::minutes(number)
    }

    fn decided(at: u64, before: u32, wanted: Option<u32>) -> (Timestamp, Event) {
        let input = GuardInput { desired: before, max: 100, ..GuardInput::default() };
        let replicas = wanted.unwrap_or(before).into();
        let proposal =
            Proposal { target: String::new(), replicas, remove: Vec::new(), reason: "why".into() };
        let verdict = judge(&input, minute(at), Some((&proposal, Cause::Policy)), &HashSet::new());
        let unable = wanted.is_none().then(|| "no metric".into());
        (minute(at), Event::Decided(Box::new(Verdict { unable, ..verdict })))
    }

    fn over_100_minutes(events: Vec<(Timestamp, Event)>) -> Agreement {
        Agreement::of(events, minute(0), minute(100), Span::minutes(1))
    }

    #[test]
    fn being_a_tick_ahead_is_agreement() {
        let agreement = over_100_minutes(vec![
            decided(0, 2, Some(2)),
            decided(10, 2, Some(5)),
            (minute(11), Event::Set(5)),
        ]);
        assert_eq!((agreement.percent(), agreement.changes), (100.0, 1));
        assert_eq!(agreement.objections(&BAR), [""; 0]);
        assert_eq!(agreement.with_ticks_for(Span::minutes(60)).percent(), 60.0);
    }

    #[test]
    fn a_lasting_difference_is_one_stretch_at_its_widest() {
        let agreement = over_100_minutes(vec![
            decided(0, 2, Some(2)),
            (minute(10), Event::Set(4)),
            (minute(11), Event::Set(9)),
            decided(13, 9, Some(9)),
        ]);
        let Difference { from, length, wanted, set, .. } = agreement.differences[0];
        assert_eq!((from, length, wanted, set), (minute(10), Span::minutes(3), Some(2), 9));
        assert_eq!(agreement.objections(&BAR), ["wanted fewer replicas than were set"]);
    }

    #[test]
    fn holding_without_a_metric_is_not_agreement() {
        let agreement = over_100_minutes(vec![decided(0, 2, Some(2)), decided(50, 2, None)]);
        assert_eq!((agreement.undecided, agreement.percent()), (Span::minutes(50), 50.0));
        assert_eq!(agreement.objections(&BAR).len(), 2);
    }
}
