//! One fetch for the many targets and metrics that need the same answer at about the same time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::PlatformError;

struct Finished<T> {
    at: Instant,
    outcome: Result<Arc<T>, PlatformError>,
}

type Flight<T> = watch::Receiver<Option<Finished<T>>>;

/// Callers join a fetch that is under way, or take its outcome for a short while after. A failure
/// is shared too, so that a server in trouble is not asked once for each target.
pub struct SharedFetch<T> {
    keep: Duration,
    latest: Mutex<Option<Flight<T>>>,
}

impl<T: Send + Sync + 'static> SharedFetch<T> {
    pub fn new(keep: Duration) -> Self {
        Self { keep, latest: Mutex::new(None) }
    }

    /// The fetch runs as a task of its own, so no caller's deadline cuts it short for the others.
    /// It must therefore have a deadline itself.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<Arc<T>, PlatformError>
    where
        F: Future<Output = Result<T, PlatformError>> + Send + 'static,
    {
        let mut flight = {
            let mut latest = self.latest.lock();
            latest.take_if(|flight| !self.usable(flight));
            latest.get_or_insert_with(|| launch(fetch())).clone()
        };
        let finished = flight.wait_for(Option::is_some).await;
        match finished.as_deref() {
            Ok(Some(finished)) => finished.outcome.clone(),
            _ => Err(PlatformError::Uncertain("the read was interrupted".into())),
        }
    }

    /// Runs a write. However it ends, even by being dropped, later callers get a new fetch.
    pub async fn invalidated_by<W: Future>(&self, write: W) -> W::Output {
        struct Forget<'a, T>(&'a Mutex<Option<Flight<T>>>);
        impl<T> Drop for Forget<'_, T> {
            fn drop(&mut self) {
                self.0.lock().take();
            }
        }
        let _forget = Forget(&self.latest);
        write.await
    }

    /// Later callers get a new fetch.
    pub fn forget(&self) {
        self.latest.lock().take();
    }

    fn usable(&self, flight: &Flight<T>) -> bool {
        let running = flight.has_changed().is_ok();
        flight.borrow().as_ref().map_or(running, |finished| finished.at.elapsed() < self.keep)
    }
}

fn launch<T: Send + Sync + 'static>(
    fetch: impl Future<Output = Result<T, PlatformError>> + Send + 'static,
) -> Flight<T> {
    let (sender, flight) = watch::channel(None);
    tokio::spawn(async move {
        tokio::select! {
            outcome = fetch => {
                sender.send_replace(Some(Finished { at: Instant::now(), outcome: outcome.map(Arc::new) }));
            }
            // It was invalidated or its owner is gone, and nobody waits for it.
            () = sender.closed() => {}
        }
    });
    flight
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Each fetch takes two seconds, and gives its own number.
    struct Counter(SharedFetch<u32>, AtomicU32);

    impl Counter {
        fn new() -> Self {
            Self(SharedFetch::new(SECOND), AtomicU32::new(1))
        }

        async fn read(&self) -> u32 {
            let fetch = || {
                let number = self.1.fetch_add(1, Ordering::Relaxed);
                async move {
                    sleep(2 * SECOND).await;
                    Ok(number)
                }
            };
            *self.0.get(fetch).await.unwrap()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_fetch_until_it_is_old() {
        let counter = Counter::new();
        assert_eq!(tokio::join!(counter.read(), counter.read()), (1, 1));
        assert_eq!(counter.read().await, 1);
        sleep(SECOND).await;
        assert_eq!(counter.read().await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_outlives_the_caller_that_began_it() {
        let counter = Counter::new();
        timeout(SECOND, counter.read()).await.unwrap_err();
        assert_eq!(timeout(SECOND * 3 / 2, counter.read()).await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_after_a_write_never_joins_one_from_before() {
        let counter = Counter::new();
        let after_a_dropped_write = async {
            timeout(SECOND, counter.0.invalidated_by(std::future::pending::<()>()))
                .await
                .unwrap_err();
            counter.read().await
        };
        assert_eq!(tokio::join!(counter.read(), after_a_dropped_write), (1, 2));
        assert_eq!(counter.read().await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_that_panics_is_tried_again() {
        let counter = Counter::new();
        counter.0.get(|| async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(counter.read().await, 1);
    }
}
