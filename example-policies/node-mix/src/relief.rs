//! Buys a node for sustained pressure, unless there is room for it already or on its way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_sdk::Timestamp;

use crate::choice::rough;
use crate::pool::{Node, Pool};
use crate::resources::is_accelerator;
use crate::settings::Settings;
use crate::watch::Watch;

/// Relief aims this far below the pressure threshold, as a share of a node.
const MARGIN: f64 = 0.15;
const MAX_SPARES: usize = 200;

/// Idle nodes that are the room for some pressure, by key, each with when that was last so.
/// Removing one as idle would only have it bought again.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Spares(BTreeMap<u32, Timestamp>);

/// A resource, and the accelerators that the work which is short of it holds.
type Shortage = (String, Vec<String>);

#[derive(Default)]
struct Pressure {
    nodes: u32,
    /// Use above the aim.
    amount: f64,
}

/// Returns what to tell the operator of pressure that it could not relieve.
pub fn relieve(
    pools: &mut [Pool],
    watch: &Watch,
    spares: &mut Spares,
    now: Timestamp,
    settings: &Settings,
) -> Option<String> {
    let aim = settings.pressure() - MARGIN;
    let mut pressures = BTreeMap::<Shortage, Pressure>::new();
    for node in pools.iter().flat_map(|pool| &pool.nodes) {
        for gauge in node.pressed(settings).filter(|_| watch.is_long_pressed(node, settings)) {
            let pressure =
                pressures.entry((gauge.resource.clone(), accelerators(node))).or_default();
            pressure.nodes += 1;
            pressure.amount += gauge.used - aim * gauge.capacity;
        }
    }

    let mut problem = None;
    for (shortage, pressure) in &pressures {
        let resource = shortage.0.as_str();
        let mut suited: Vec<_> =
            pools.iter_mut().filter(|it| suits(it, shortage, settings)).collect();
        let nodes = || suited.iter().flat_map(|pool| &pool.nodes).filter(|it| it.replica.ready);
        let in_use = nodes().filter(|node| !node.is_idle());
        let mut short = pressure.amount - in_use.map(|it| room(it, resource, aim)).sum::<f64>();
        for node in nodes().filter(|node| node.is_idle()) {
            if short > 0.0 && node.pressed(settings).next().is_none() {
                short -= aim * node.capacity(resource);
                spares.0.insert(node.key, now);
            }
        }
        if short <= 0.0 || suited.iter().any(|pool| pool.booting > 0 || pool.bought > 0) {
            continue;
        }
        suited.retain(|pool| pool.can_grow());
        let rank = |pool: &&mut Pool| {
            let brings = pool.capacity.get(resource).unwrap_or(0.0);
            // The pool richest in the resource, which is the one that the work will not exhaust.
            let richness = rough(1.0 / pool.richness(resource));
            (pool.is_refused(), richness, rough(pool.price / (aim * brings).min(short)))
        };
        let place = format!("{resource:.64} pressure on {} of the nodes", pressure.nodes);
        match suited.into_iter().min_by_key(rank) {
            Some(pool) => {
                pool.buy(|| {
                    format!("for {place}: the bottleneck is {resource:.64}, by observed use")
                });
            }
            None => problem = Some(format!("no pool can grow to relieve {place}")),
        }
    }

    spares.0.retain(|_, at| *at <= now && now.duration_since(*at) <= settings.idle_timeout_s);
    while spares.0.len() > MAX_SPARES {
        spares.0.pop_last();
    }
    for node in pools.iter_mut().flat_map(|pool| &mut pool.nodes) {
        if spares.0.contains_key(&node.key) || node.pressed(settings).next().is_some() {
            node.kept_for.get_or_insert("relief of pressure");
        }
    }
    problem
}

fn accelerators(node: &Node) -> Vec<String> {
    let held = node.replica.allocated.iter().filter(|(_, amount)| *amount > 0.0);
    let pressed = node.gauges.iter().filter(|it| it.used > it.capacity / 2.0);
    let names = held.map(|(name, _)| name).chain(pressed.map(|it| it.resource.as_str()));
    let mut names: Vec<_> = names.filter(|name| is_accelerator(name)).map(str::to_owned).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// Whether the work could move there. Its selectors are unknown once it runs.
fn suits(pool: &Pool, (resource, accelerators): &Shortage, settings: &Settings) -> bool {
    let has = |name: &String| pool.capacity.get(name).is_some_and(|amount| amount > 0.0);
    settings.relief_pools.as_ref().is_none_or(|names| names.contains(&pool.target.name))
        && has(resource)
        && accelerators.iter().all(has)
        && pool.size.has_accelerator() != accelerators.is_empty()
}

/// What a busy node could still take. With no reading, its requests stand for its use.
fn room(node: &Node, resource: &str, aim: f64) -> f64 {
    let allocated = |name| node.replica.allocated.get(name).unwrap_or(0.0);
    let mut basics = ["cpu", "memory"].into_iter().filter(|name| node.capacity(name) > 0.0);
    if basics.any(|name| allocated(name) >= node.capacity(name)) {
        return 0.0;
    }
    let used = node.gauges.iter().find(|it| it.resource == resource).map_or(0.0, |it| it.used);
    (aim * node.capacity(resource) - used.max(allocated(resource))).max(0.0)
}
