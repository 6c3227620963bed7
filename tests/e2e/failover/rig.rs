//! Replicas on one database.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use crate::postgres::rig::Postgres;
use crate::support::api::{Client, Reply};
use crate::support::server::Server;
use crate::support::{Ran, Scratch, trimtab};
use crate::wait::wait_for;

pub struct Site {
    pub postgres: Postgres,
    pub scratch: Scratch,
}

pub struct Replica {
    pub server: Server,
    pub admin: Client,
    data_dir: String,
}

/// Scalers `sN` that grow their targets `tN` from 2 to 4 while their pushed `queue` is over 10.
pub fn fleet(numbers: Range<u32>) -> Value {
    let scaler = |number| {
        let queue = json!({ "name": "queue", "source": "push", "window": "0s", "max_age": "1h" });
        json!({
            "name": format!("s{number}"),
            "platform": "lab",
            "policy": "steps",
            "tick": "200ms",
            "settings": { "rules": [{ "when": { "queue": { "above": 10 } }, "add": 1, "wait_s": 0 }] },
            "targets": [{ "name": format!("t{number}"), "max": 4, "metrics": [queue] }],
        })
    };
    json!({
        "platforms": { "lab": { "simulated": { "start_up": "0s", "initial_replicas": 2 } } },
        "api": { "requests_per_second": 10_000 },
        "scalers": Vec::from_iter(numbers.map(scaler)),
    })
}

impl Site {
    pub fn new() -> Self {
        let (postgres, scratch) = (Postgres::start(), Scratch::new());
        // As Notepad saves it.
        scratch.write("url", format!("\u{feff}{}\r\n", postgres.create("site")));
        Self { postgres, scratch }
    }

    pub fn start(&self, name: &str, config: &Value) -> Replica {
        self.start_with(name, config, &[])
    }

    /// Replicas with one name have one data folder.
    pub fn start_with(&self, name: &str, config: &Value, flags: &[&str]) -> Replica {
        let config = self.scratch.write(&format!("{name}.yaml"), config.to_string());
        let store = self.scratch.path("url");
        let data_dir = self.scratch.path(name);
        let flags = [&["--store-file", &store, "--replica-name", name], flags].concat();
        let server = Server::serve(&config, &data_dir, &flags);
        Replica { server, admin: Client::local(&data_dir), data_dir }
    }
}

impl Replica {
    /// A command, as it is run beside the replica.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(trimtab().args(arguments).env("TRIMTAB_DATA_DIR", &self.data_dir))
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        let (prefix, page) = (format!("trimtab_{name} "), self.server.get("/metrics").1);
        page.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    /// Waits until each replica has ticked this many scalers, and there are no others.
    #[track_caller]
    pub fn sees_shares(&self, wanted: &[(&str, usize)]) {
        wait_for(&format!("the shares {wanted:?}"), || {
            let mut shares = BTreeMap::<_, usize>::new();
            owners(self).into_values().for_each(|owner| *shares.entry(owner).or_default() += 1);
            let found = shares.iter().map(|(owner, count)| (owner.as_str(), *count));
            found.eq(wanted.iter().copied()).then_some(()).ok_or(format!("{shares:?}"))
        });
    }
}

/// By scaler. Empty for one that has not ticked at its owner.
pub fn owners(replica: &Replica) -> BTreeMap<String, String> {
    let owner = |it: &Value| {
        let owner = it["owner"].as_str().filter(|_| !it["last_tick_at"].is_null());
        (it["name"].as_str().unwrap().into(), owner.unwrap_or_default().into())
    };
    replica.admin.get("/v1/scalers")["items"].as_array().unwrap().iter().map(owner).collect()
}

pub fn pushed_to(replica: &Replica, scaler: &str, queue: f64) -> Reply {
    let value = json!({ "metric": "queue", "value": queue });
    replica.admin.call("POST", &format!("/v1/scalers/{scaler}/metrics"), value)
}
