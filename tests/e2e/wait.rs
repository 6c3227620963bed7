//! Waiting for a condition, with patience enough for a loaded machine.

use std::thread;
use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(180);
pub const POLL: Duration = Duration::from_millis(300);

/// Calls `look` until it succeeds. Its error says what it saw, and is shown if time runs out.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Ok(found) => {
                eprintln!("{:5.1}s for {what}", started.elapsed().as_secs_f64());
                return found;
            }
            Err(seen) => {
                assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}: {seen}")
            }
        }
        thread::sleep(POLL);
    }
}
