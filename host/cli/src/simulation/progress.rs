//! How far a long run has come, on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A run that is over sooner shows nothing.
const QUIET_ON_TERMINAL: Duration = Duration::from_millis(500);
const BETWEEN_LINES: Duration = Duration::from_secs(5);
const BAR_STEPS: u64 = 1000;

/// A bar on a terminal, which goes when this is dropped; otherwise a line now and then.
pub struct Progress {
    bar: Option<ProgressBar>,
    quiet_until: Mutex<Instant>,
}

impl Progress {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("simulating {wide_bar} {percent}%, {eta} left");
        let bar = style.ok().filter(|_| io::stderr().is_terminal()).map(|style| {
            ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        let quiet = if bar.is_some() { QUIET_ON_TERMINAL } else { BETWEEN_LINES };
        Self { bar, quiet_until: Mutex::new(Instant::now() + quiet) }
    }

    pub fn show(&self, share: f64) {
        let mut quiet_until = self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        match &self.bar {
            _ if now < *quiet_until => {}
            Some(bar) => bar.set_position((share * BAR_STEPS as f64) as u64),
            None => {
                *quiet_until = now + BETWEEN_LINES;
                // A closed stream is no reason to lose the run.
                let _ = writeln!(io::stderr(), "simulating: {:.0}%", share * 100.0);
            }
        }
    }
}
