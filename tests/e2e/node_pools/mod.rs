//! Node pools on real clusters, with the stand-in for Compute Engine as their cloud.

mod kubernetes;
mod ray;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, from_value, json};
use trimtab_core::model::Quantity;
use trimtab_gce_stand_in::{PROJECT, StandIn, TOKEN, ZONE};
use trimtab_platforms::pool::Cluster;
use trimtab_platforms::{Clock, Connect, PlatformConfig};

use crate::support::server::Server;

/// `trimtab serve`, running `node-mix` over some pools.
struct Scaling {
    cloud: StandIn,
    controller: Server,
    _api: trimtab_gce_stand_in::Server,
}

impl Scaling {
    fn start(folder: &Path, cluster: &Value, mut pools: Value) -> Self {
        pools.as_object_mut().unwrap().values_mut().for_each(|pool| pool["zone"] = ZONE.into());
        let names: Vec<_> = pools.as_object().unwrap().keys().map(String::as_str).collect();
        let cloud = StandIn::new(&names);
        let api = cloud.serve();
        let gce = json!({
            "project": PROJECT, "address": api.address, "token_file": "gce.token",
            "cluster": "cluster", "pools": pools,
        });
        let target = |name| json!({ "name": name, "resource": name, "min": 0, "max": 3 });
        let scaler = json!({
            "name": "nodes", "platform": "cloud", "policy": "node-mix", "tick": "1s",
            // Every node here is this machine, whose load says nothing of theirs.
            "settings": { "idle_timeout_s": 5, "observed_use": false },
            "targets": names.iter().map(target).collect::<Vec<_>>(),
        });
        let config = json!({ "platforms": { "cluster": cluster, "cloud": { "gce": gce } }, "scalers": [scaler] });
        let path = |name| folder.join(name).display().to_string();
        std::fs::write(path("gce.token"), TOKEN).unwrap();
        std::fs::write(path("trimtab.yaml"), config.to_string()).unwrap();
        let controller = Server::serve(&path("trimtab.yaml"), &path("data"), &[]);
        Self { cloud, controller, _api: api }
    }

    /// For `wait_for`: whether these pools have so many instances.
    fn has(&self, expected: &[(&str, usize)]) -> Result<(), String> {
        let count = |&(pool, _)| (pool, self.cloud.instances(pool).len());
        let seen: Vec<_> = expected.iter().map(count).collect();
        if seen == expected { Ok(()) } else { Err(format!("{seen:?}\n{}", self.controller.log())) }
    }
}

/// A platform's side of a pool, with no controller around it.
fn connect(folder: &Path, platform: &Value) -> Arc<dyn Cluster> {
    let config: PlatformConfig = from_value(platform.clone()).unwrap();
    config.connect(Connect { clock: Clock::system(), folder }, None).unwrap().cluster().unwrap()
}

/// Such as `cpu=2 memory=1024`.
fn written(quantities: &[Quantity]) -> String {
    let each: Vec<_> = quantities.iter().map(|it| format!("{}={}", it.name, it.amount)).collect();
    each.join(" ")
}
