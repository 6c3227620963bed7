//! Several troubles at once, drawn from a seed.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::Probe;
use super::cases::{self, Draft, merged};
use crate::scenario::format::Scenario;

const COUNTS: [u32; 6] = [0, 1, 2, 3, 10, 120];

pub(super) fn scenario(probe: &Probe, number: u32) -> Scenario {
    let mut random = ChaCha8Rng::seed_from_u64(probe.seed);
    random.set_stream(number.into());
    let random = &mut random;

    let targets = probe.targets.iter().map(|name| target(probe, name, random)).collect();
    let given = if random.random_bool(0.5) { pick(&cases::starts(), random).1 } else { json!({}) };
    let mut steps = vec![json!({})];
    for _ in 0..3 {
        let timeline = pick(&cases::timelines(probe), random).1;
        let metrics = json!({ "metrics": probe.each_metric(|| level(random)) });
        let trouble = timeline.last().filter(|_| random.random_bool(0.5));
        steps.push(trouble.cloned().unwrap_or(metrics));
    }
    let name = format!("random context {number} of seed {}", probe.seed);
    Draft { name, given, targets, steps }.finish()
}

fn target(probe: &Probe, name: &str, random: &mut ChaCha8Rng) -> Value {
    let (desired, current) = (pick(&COUNTS, random), pick(&COUNTS, random));
    let (ready, min) = (random.random_range(0..=current), pick(&COUNTS[..4], random));
    let max = min + pick(&COUNTS, random);
    let keys = match random.random_bool(0.5) {
        true => merged(json!({ "desired": 3, "max": 100 }), &pick(&cases::targets(), random).1),
        false => {
            json!({ "desired": desired, "current": current, "ready": ready, "min": min, "max": max })
        }
    };
    let metrics = probe.each_metric(|| match random.random_bool(0.3) {
        true => pick(&cases::metrics(), random).1,
        false => level(random),
    });
    merged(merged(json!({ "name": name }), &keys), &json!({ "metrics": metrics }))
}

/// From a thousandth to a million, to three figures.
fn level(random: &mut ChaCha8Rng) -> Value {
    let text = format!("{}e{}", random.random_range(100..1000), random.random_range(-5..=3));
    json!({ "shared": text, "value": text })
}

fn pick<T: Clone>(items: &[T], random: &mut ChaCha8Rng) -> T {
    items.choose(random).expect("no list of choices is empty").clone()
}
