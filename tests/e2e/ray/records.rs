//! Three records of one past must agree: what Ray logged and the test did, what `trimtab history`
//! prints, and what the policy says that it read.

use std::ops::Range;

use serde::Deserialize;
use trimtab_core::model::{Cause, ScaleEvent};
use trimtab_core::{Span, Tick, Timestamp};

use super::controller::{Controller, now};
use super::rig::Ray;
use super::{COOLDOWN, SCALER, TICK};
use crate::wait::wait_for;

const TARGETS: [&str; 2] = ["Front", "Model"];
/// Two processes read the clock, each to the millisecond.
const CLOCK_SLACK: Span = Span(50);
/// How long after a change a running controller may take to record it, on a loaded machine.
const NOTICE: Span = Span::seconds(20);

/// What the policy logs for each target at each call.
#[derive(Debug, Deserialize)]
struct Report {
    target: String,
    calls: usize,
    last_scale_up: Option<Timestamp>,
    last_scale_down: Option<Timestamp>,
    history: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
struct Event {
    at: Timestamp,
    before: u32,
    after: u32,
    cause: Cause,
}

impl From<ScaleEvent> for Event {
    fn from(ScaleEvent { at, before, after, cause, .. }: ScaleEvent) -> Self {
        Self { at, before, after, cause }
    }
}

fn report(tick: &Tick, target: &str) -> Option<Report> {
    let call = tick.calls.first()?;
    assert_eq!(call.fault, None);
    let mut reports =
        call.log.text.lines().map(|line| serde_json::from_str::<Report>(line).unwrap());
    Some(reports.find(|report| report.target == target).unwrap())
}

fn history(controller: &Controller, target: &str) -> Vec<Event> {
    controller.history(SCALER, target).into_iter().map(Event::from).collect()
}

/// A change that the test made.
struct Meddling {
    target: &'static str,
    during: Range<Timestamp>,
    before: u32,
    after: u32,
}

/// Knows what really happened, without asking Trimtab.
pub struct Script<'a> {
    ray: &'a Ray,
    meddlings: Vec<Meddling>,
}

impl<'a> Script<'a> {
    pub fn new(ray: &'a Ray) -> Self {
        Self { ray, meddlings: Vec::new() }
    }

    /// Changes a count from `before` to `after` behind the controller's back.
    pub fn outside(&mut self, target: &'static str, before: u32, after: u32, act: impl FnOnce()) {
        let began = now();
        act();
        self.meddlings.push(Meddling { target, during: began - CLOCK_SLACK..now(), before, after });
    }

    fn truth(&self, target: &str) -> Vec<Event> {
        let meddlings: Vec<_> = self.meddlings.iter().filter(|it| it.target == target).collect();
        // Ray logs the test's calls to its scaling API as well, but not the reset of a redeploy.
        let by_policy = self.ray.scalings(target).into_iter().filter(|scaling| {
            !meddlings.iter().any(|it| it.during.contains(&scaling.at) && it.after == scaling.after)
        });
        let event = |at, before, after, cause| Event { at, before, after, cause };
        let mut events: Vec<_> =
            by_policy.map(|it| event(it.at, it.before, it.after, Cause::Policy)).collect();
        events.extend(
            meddlings.iter().map(|it| event(it.during.start, it.before, it.after, Cause::Outside)),
        );
        events.sort_by_key(|event| event.at);
        events
    }

    /// Waits until Ray runs `counts`, and the policy has read all that led there.
    pub fn settles_at(&self, counts: [u32; 2], controller: &Controller) {
        self.ray.wait_for_counts(counts);
        let since = now();
        wait_for("the policy to read what happened", || {
            let tick = controller.last_ticks(SCALER, 1).pop().filter(|tick| tick.at > since);
            let tick = tick.ok_or_else(|| format!("no new tick:\n{}", controller.log()))?;
            for (target, count) in TARGETS.into_iter().zip(counts) {
                let read =
                    report(&tick, target).ok_or_else(|| format!("{:?}", tick.skipped))?.history;
                let (truth, printed) = (self.truth(target), history(controller, target));
                let settled = truth.last().is_some_and(|event| event.after == count);
                if !(settled && read == printed && records(&printed, &truth, controller)) {
                    return Err(format!(
                        "{target}\ntruth {truth:?}\nprinted {printed:?}\nread {read:?}"
                    ));
                }
            }
            Ok(())
        });
        self.ray.wait_for_counts(counts);
    }

    /// At every call, in every run, the policy had its state and all of the past until then.
    pub fn check_every_tick(&self, controller: &Controller) {
        let ticks = controller.ticks(SCALER);
        for target in TARGETS {
            let whole = history(controller, target);
            eprintln!(
                "{target}: {:?}",
                whole.iter().map(|it| (it.after, it.cause)).collect::<Vec<_>>()
            );
            let reports = ticks.iter().filter_map(|tick| Some((tick.at, report(tick, target)?)));
            for (index, (at, report)) in reports.enumerate() {
                assert_eq!(report.calls, index + 1, "state was lost at {at}");
                let known = whole.partition_point(|event| event.at + TICK < at);
                assert!(
                    whole.starts_with(&report.history) && report.history.len() >= known,
                    "{at}: {report:?}"
                );
                let last = |up| {
                    report.history.iter().rfind(|it| (it.after > it.before) == up).map(|it| it.at)
                };
                assert_eq!(
                    (report.last_scale_up, report.last_scale_down),
                    (last(true), last(false))
                );
            }
        }

        // The policy acted on what it read: it undid each rise of the test's, but not too soon.
        let model = history(controller, "Model");
        let undone = model
            .windows(2)
            .filter(|pair| pair[0].cause == Cause::Outside && pair[0].after > pair[0].before);
        let waits: Vec<_> = undone.map(|pair| pair[1].at.since(pair[0].at)).collect();
        assert!(waits.len() == 2 && waits.iter().all(|&wait| wait >= COOLDOWN), "{waits:?}");
    }
}

/// Whether `recorded` has the events of `truth`, each soon after it could first be known.
fn records(recorded: &[Event], truth: &[Event], controller: &Controller) -> bool {
    let same = |(recorded, truth): (&Event, &Event)| {
        let run = controller.runs.iter().find(|run| run.end > truth.at).unwrap();
        let knowable = truth.at.max(run.start);
        (knowable - CLOCK_SLACK..knowable + NOTICE).contains(&recorded.at)
            && *recorded == Event { at: recorded.at, ..*truth }
    };
    recorded.len() == truth.len() && recorded.iter().zip(truth).all(same)
}

pub fn check_no_tick_was_missed(controller: &Controller) {
    let ticks = controller.ticks(SCALER);
    for run in &controller.runs {
        let times: Vec<_> =
            ticks.iter().map(|tick| tick.at).filter(|at| run.contains(at)).collect();
        for pair in times.windows(2) {
            assert_eq!(pair[1].since(pair[0]), TICK, "a tick was missed after {}", pair[0]);
        }
        let (first, last) = (times[0], times[times.len() - 1]);
        assert!(
            first < run.start + NOTICE && last + NOTICE > run.end,
            "{first} to {last} of {run:?}"
        );
    }
    eprintln!("{} ticks in {} runs, none missed", ticks.len(), controller.runs.len());
}
