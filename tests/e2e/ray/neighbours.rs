//! Scalers whose policies misbehave, in the same controller as the healthy one.

use serde_json::{Value, json};
use trimtab_core::FaultKind;

use super::TICK;
use super::controller::Controller;
use crate::support::in_repository;

pub const PLATFORM: &str = "lab";
pub const REPLICAS: u32 = 2;

/// Each misdeed, its fault, and words with which that tells the author what to fix.
const FAULTS: [(&str, FaultKind, &str); 7] = [
    ("loop", FaultKind::Fuel, "limits.fuel"),
    ("trap", FaultKind::Trap, "unreachable"),
    ("recurse", FaultKind::StackOverflow, "recursion"),
    ("hog", FaultKind::Memory, "limits.memory"),
    ("sleep", FaultKind::Sleep, "sleep"),
    ("huge-decision", FaultKind::Output, "limits.output"),
    ("nan", FaultKind::Malformed, "NaN"),
];
const FLOOD: &str = "flood";

pub fn misdeeds() -> impl Iterator<Item = &'static str> {
    FAULTS.iter().map(|(misdeed, ..)| *misdeed).chain([FLOOD])
}

pub fn scalers() -> impl Iterator<Item = Value> {
    misdeeds().map(|misdeed| {
        json!({
            "name": misdeed,
            "platform": PLATFORM,
            "policy": in_repository("tests/policies/misbehave/policy.wasm"),
            "settings": { "do": misdeed },
            "tick": TICK,
            "targets": [{ "name": misdeed, "max": 5 }],
        })
    })
}

pub fn check_contained(controller: &Controller) {
    let calls = |misdeed| {
        let ticks = controller.ticks(misdeed);
        let mut verdicts = ticks.iter().flat_map(|tick| &tick.verdicts);
        assert!(verdicts.all(|verdict| verdict.replicas == REPLICAS), "`{misdeed}` did not hold");
        let calls: Vec<_> = ticks.into_iter().flat_map(|tick| tick.calls).collect();
        // On a starved machine the wall-time backstop can come before the limit that is meant to.
        calls
            .into_iter()
            .filter(|call| call.fault.as_ref().is_none_or(|it| it.kind != FaultKind::Timeout))
    };
    for (misdeed, kind, advice) in FAULTS {
        let faults: Vec<_> = calls(misdeed).map(|call| call.fault.expect(misdeed)).collect();
        assert!(faults.len() >= 3, "`{misdeed}` faulted {} times", faults.len());
        for fault in faults {
            assert!(fault.kind == kind && fault.message.contains(advice), "`{misdeed}`: {fault}");
        }
    }
    let floods: Vec<_> = calls(FLOOD).collect();
    assert!(floods.len() >= 3, "`{FLOOD}` ran {} times", floods.len());
    for call in floods {
        assert!(call.log.text.len() <= call.limits.log.as_usize() && call.log.cut_bytes > 0);
    }
}
