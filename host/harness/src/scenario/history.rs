//! The scale history that a scenario gives a target.

use trimtab_core::Timestamp;
use trimtab_core::history::{HistoryData, MAX_EVENTS, NumberedEvent};
use trimtab_core::model::{Cause, ScaleEvent};
use trimtab_core::spec::{Invalid, require};
use trimtab_core::target::Observation;

use super::format::{EventSetup, TargetSetup};

/// The history that `setup` gives, if it gives one, as a journal would hold it.
pub(super) fn given(
    setup: &TargetSetup,
    seen: &Observation,
    now: Timestamp,
) -> Result<Option<HistoryData>, Invalid> {
    if setup.history.is_none() && setup.last_scale_up.or(setup.last_scale_down).is_none() {
        return Ok(None);
    }
    let written = setup.history.as_deref().unwrap_or_default();
    require(written.len() <= MAX_EVENTS, "history", || {
        format!("a history has at most {MAX_EVENTS} events")
    })?;
    let last = (0..written.len()).max_by_key(|index| written[*index].at.at(now));
    let mut events = Vec::new();
    for (index, setup) in written.iter().enumerate() {
        let ready = (Some(index) == last).then_some(seen.ready);
        let event = event(setup, ready, now);
        events.push(event.map_err(|invalid| invalid.within(format_args!("history[{index}]")))?);
    }
    events.sort_by_key(|event| event.at);

    let mut short = [(setup.last_scale_up, true), (setup.last_scale_down, false)]
        .map(|(moment, up)| (moment.flatten().map(|moment| moment.at(now)), up));
    // Newest first, so that each can end at the count where the next one starts.
    short.sort_by(|a, b| b.cmp(a));
    for (at, up) in short {
        if let Some(at) = at {
            add_last(&mut events, at, up, seen.desired, now)?;
        }
    }
    let events = (1..).zip(events).map(|(number, event)| NumberedEvent { number, event });
    Ok(Some(HistoryData { desired: Some(seen.desired), events: events.collect() }))
}

fn require_past(at: Timestamp, now: Timestamp, key: &str) -> Result<(), Invalid> {
    require(at <= now, key, || format!("{at} has not come yet: it is now {now}"))
}

/// `ready` is given for the last event, which may still be under way.
fn event(setup: &EventSetup, ready: Option<u32>, now: Timestamp) -> Result<ScaleEvent, Invalid> {
    let (at, before, after) = (setup.at.at(now), setup.before, setup.after);
    require_past(at, now, "at")?;
    require(before != after, "after", || "`before` and `after` must differ".into())?;
    let reached = |ready| if after > before { ready >= after } else { ready <= after };
    let settled = match setup.settled {
        Some(settled) => settled.map(|settled| settled.at(now)),
        None => ready.is_none_or(reached).then_some(at),
    };
    let (cause, reason) = (setup.cause.unwrap_or(Cause::Policy), setup.reason.clone());
    Ok(ScaleEvent { at, before, after, cause, reason, settled })
}

/// Makes `at` the time of the last rise or fall, with a change of one replica if none is there.
fn add_last(
    events: &mut Vec<ScaleEvent>,
    at: Timestamp,
    up: bool,
    desired: u32,
    now: Timestamp,
) -> Result<(), Invalid> {
    let key = if up { "last_scale_up" } else { "last_scale_down" };
    require_past(at, now, key)?;
    if let Some(event) = events.iter().rfind(|event| event.is_up() == up && event.at >= at) {
        return require(event.at == at, key, || {
            format!("`history` has a later one, at {}", event.at)
        });
    }
    let place = events.partition_point(|event| event.at < at);
    let count = events.get(place).map_or(desired, |next| next.before);
    let low = if up { count.saturating_sub(1) } else { count.min(u32::MAX - 1) };
    let (before, after) = if up { (low, low + 1) } else { (low + 1, low) };
    let (cause, reason) = (Cause::Policy, String::new());
    events.insert(place, ScaleEvent { at, before, after, cause, reason, settled: Some(at) });
    Ok(())
}
