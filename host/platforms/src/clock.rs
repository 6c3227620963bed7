//! The controller's time.

use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;
use trimtab_core::{Span, Timestamp};

/// Wall time at the start plus monotonic time since, so that a step of the system's clock cannot
/// shorten a cooldown. It follows tokio's clock, which the demo and the tests run fast.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Timestamp,
    started: Instant,
}

fn wall_time() -> Timestamp {
    Timestamp(0) + Span::from(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

impl Clock {
    pub fn system() -> Self {
        Self::starting_at(wall_time())
    }

    pub fn starting_at(origin: Timestamp) -> Self {
        Self { origin, started: Instant::now() }
    }

    pub fn origin(&self) -> Timestamp {
        self.origin
    }

    pub fn now(&self) -> Timestamp {
        self.origin + Span::from(self.started.elapsed())
    }

    /// When to wake for `time`.
    pub fn instant(&self, time: Timestamp) -> Instant {
        self.started + std::time::Duration::from(time.since(self.origin))
    }

    /// Moves a time that another machine stamped onto this clock, keeping its age.
    pub fn adopt(&self, stamped: Timestamp) -> Timestamp {
        // The two clocks tick over their milliseconds apart; a stamp must not jitter with that.
        let drift = self.now().0 - wall_time().0;
        if drift.abs() < 1000 { stamped } else { Timestamp(stamped.0.saturating_add(drift)) }
    }
}
