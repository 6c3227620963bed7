//! `trimtab serve` over several runs on one data folder, and what its journal holds.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Child;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_core::model::ScaleEvent;
use trimtab_core::{FaultKind, Tick, Timestamp};
use trimtab_platforms::Clock;

use crate::support::{Ran, trimtab};

pub struct Controller {
    folder: PathBuf,
    process: Option<Child>,
    /// From each start to its kill.
    pub runs: Vec<Range<Timestamp>>,
}

pub fn now() -> Timestamp {
    Clock::system().now()
}

impl Controller {
    pub fn new(folder: &Path, config: &Value) -> Self {
        fs::write(folder.join("trimtab.yaml"), config.to_string()).unwrap();
        Self { folder: folder.into(), process: None, runs: Vec::new() }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub fn start(&mut self) {
        self.runs.push(now()..Timestamp::MAX);
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.join("trimtab.log"))
            .unwrap();
        let mut serve = trimtab();
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--config"])
            .arg(self.folder.join("trimtab.yaml"));
        serve.arg("--data-dir").arg(self.data_dir()).stdout(log.try_clone().unwrap()).stderr(log);
        // Nothing listens there, so Ray is reached only if loopback goes round the proxy.
        serve.env("HTTP_PROXY", "http://127.0.0.1:1").env_remove("NO_PROXY").env_remove("no_proxy");
        self.process = Some(serve.spawn().unwrap());
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        let mut process = self.process.take().unwrap();
        assert_eq!(process.try_wait().unwrap(), None, "it had stopped already:\n{}", self.log());
        process.kill().unwrap();
        process.wait().unwrap();
        self.runs.last_mut().unwrap().end = now();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("trimtab.log")).unwrap()
    }

    fn journal<T: DeserializeOwned>(&self, arguments: &[&str]) -> Vec<T> {
        let ran =
            Ran::of(trimtab().args(arguments).arg("--json").arg("--data-dir").arg(self.data_dir()));
        let lines = ran.exits(0).json_lines().into_iter();
        lines.map(|line| serde_json::from_value(line).unwrap()).collect()
    }

    /// Oldest first.
    pub fn ticks(&self, scaler: &str) -> Vec<Tick> {
        self.last_ticks(scaler, 10_000)
    }

    /// Every decision must replay identically, unless it ran out of wall time.
    pub fn check_replay(&self, scaler: &str) {
        let (ticks, rows) = (self.ticks(scaler), self.journal::<Value>(&["replay", scaler]));
        assert_eq!(ticks.len(), rows.len());
        for (tick, row) in ticks.iter().zip(rows) {
            let timed_out = tick.fault().is_some_and(|fault| fault.kind == FaultKind::Timeout);
            assert!(row["result"] == "identical" || timed_out, "{scaler}: {row}");
        }
        eprintln!("{} decisions of {scaler} replayed", ticks.len());
    }

    pub fn last_ticks(&self, scaler: &str, limit: usize) -> Vec<Tick> {
        self.journal(&["decisions", scaler, "--limit", &limit.to_string()])
    }

    /// Oldest first.
    pub fn history(&self, scaler: &str, target: &str) -> Vec<ScaleEvent> {
        #[derive(Deserialize)]
        struct Line {
            target: String,
            #[serde(flatten)]
            event: ScaleEvent,
        }
        let lines = self.journal::<Line>(&["history", scaler]).into_iter();
        lines.filter(|line| line.target == target).map(|line| line.event).collect()
    }
}
