//! The controller's status, and its Prometheus metrics.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use trimtab_core::Span;

use super::Result;
use super::scalers::{reload_error, summaries};
use crate::api::call::{Call, Json};
use crate::api::reply::{Exposition, Output};
use crate::api::types::{Health, Status, TargetStatus};
use crate::api::{Api, gather};
use crate::controller::Controller;
use crate::replica::Owner;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_SCALERS_SHOWN: usize = 1000;
const MAX_TARGETS_SHOWN: usize = 2000;

type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge>;

fn no_scalers() -> BTreeMap<Health, u32> {
    Health::ALL.iter().map(|health| (*health, 0)).collect()
}

/// How many scalers have each health, and the age of their oldest pending operation. Those that
/// another replica runs are for that one to count.
fn count(controller: &Controller) -> (BTreeMap<Health, u32>, Span) {
    let (mut by_health, mut oldest) = (no_scalers(), Span::ZERO);
    controller.census(|name, health, age| {
        if !controller.replica().is_some_and(|it| matches!(it.owner(name), Owner::There(_))) {
            *by_health.entry(health).or_default() += 1;
            oldest = oldest.max(age);
        }
    });
    (by_health, oldest)
}

pub async fn get_status(call: Call) -> Result<Json<Status>> {
    let controller = &call.api.controller;
    let (mut scalers, replica) = (no_scalers(), controller.replica());
    gather::census(&call.api, &call.caller, |_, health| *scalers.entry(health).or_default() += 1)
        .await;
    Ok(Json(Status {
        version: VERSION.into(),
        now: call.now(),
        started: controller.clock().origin(),
        scalers,
        journal_error: controller.journal().failure().map(|error| error.to_string()),
        reload_error: reload_error(&call.api, &call.caller),
        replica: replica.map(|it| it.name().into()),
        replicas: replica.map(|it| it.describe(|name| call.caller.sees(name))).unwrap_or_default(),
    }))
}

/// `/metrics`. It needs no token, and so names nothing.
pub async fn totals(State(api): State<Api>) -> Result<Response> {
    let controller = &api.controller;
    let (by_health, oldest) = api.with_clock(|| count(controller));
    let scalers = Gauges::default();
    for (health, count) in by_health {
        scalers.get_or_create(&[("health", health.to_string())]).set(count.into());
    }
    let flag = |holds: bool| ConstGauge::new(i64::from(holds));
    let mut registry = Registry::with_prefix("trimtab");
    registry.register("build", "The version of Trimtab", Info::new([("version", VERSION)]));
    registry.register("scalers", "Scalers by health", scalers);
    registry.register(
        "oldest_operation_age_seconds",
        "Of the pending operations",
        ConstGauge::new(oldest.as_secs_f64()),
    );
    registry.register(
        "journal_up",
        "Whether the journal can be written",
        flag(controller.journal().failure().is_none()),
    );
    registry.register(
        "config_ok",
        "Whether the config file was accepted",
        flag(controller.reload_error().is_none()),
    );
    controller.metrics().register(&mut registry);
    if let Some(replica) = controller.replica() {
        replica.register(&mut registry);
    }
    Ok(Exposition(registry).respond())
}

/// `/v1/metrics`. Where there are too many scalers to show, those in the worst health come first.
pub async fn get_metrics(call: Call) -> Result<Exposition> {
    let mut all = Vec::new();
    gather::census(&call.api, &call.caller, |name, health| {
        all.push((Reverse(health), name.to_owned()))
    })
    .await;
    all.sort();
    let left_out = all.len().saturating_sub(MAX_SCALERS_SHOWN);
    let names: Vec<_> = all.into_iter().take(MAX_SCALERS_SHOWN).map(|(_, name)| name).collect();
    let scalers = summaries(&call.api, &call.caller, &names).await;

    let mut registry = Registry::with_prefix("trimtab");
    registry.register(
        "scalers_left_out",
        "Scalers beyond the most that are shown",
        ConstGauge::new(left_out as i64),
    );
    let health = Gauges::default();
    for scaler in &scalers {
        health
            .get_or_create(&[
                ("scaler", scaler.name.clone()),
                ("health", scaler.health.to_string()),
            ])
            .set(1);
    }
    registry.register("scaler_health", "1 for a scaler's present health", health);

    let mut per_target = |name: &str, help: &str, value: fn(&TargetStatus) -> Option<u32>| {
        let gauges = Gauges::default();
        let targets = scalers
            .iter()
            .flat_map(|scaler| scaler.targets.iter().map(move |target| (scaler, target)));
        for (scaler, target) in targets.take(MAX_TARGETS_SHOWN) {
            if let Some(value) = value(target) {
                gauges
                    .get_or_create(&[
                        ("scaler", scaler.name.clone()),
                        ("target", target.name.clone()),
                    ])
                    .set(value.into());
            }
        }
        registry.register(name, help, gauges);
    };
    per_target("target_desired_replicas", "Absent while it cannot be read", |it| {
        Some(it.counts?.desired)
    });
    per_target("target_ready_replicas", "Absent while it cannot be read", |it| {
        Some(it.counts?.ready)
    });
    per_target("target_min_replicas", "The fewest that it may have", |it| Some(it.min));
    per_target("target_max_replicas", "The most that it may have", |it| Some(it.max));
    Ok(Exposition(registry))
}
