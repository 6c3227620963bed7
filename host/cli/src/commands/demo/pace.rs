//! Holding the demo's clock to a speed that people can follow.

use std::time::Duration;

use trimtab_core::Span;

const FRAME: Duration = Duration::from_millis(20);
/// In case the work waits for a timer after all, as a failing journal does.
const LONGEST_FREEZE: Duration = Duration::from_secs(60);

/// Ends after `length` of simulated time. At speed 0 nothing is held back.
pub async fn run(speed: u32, length: Option<Span>) {
    let frames = async {
        if speed == 0 {
            return std::future::pending().await;
        }
        loop {
            let began = std::time::Instant::now();
            tokio::time::sleep(FRAME * speed).await;
            // The paused clock stands still while a blocking task runs.
            let rest = FRAME.saturating_sub(began.elapsed());
            let _ = tokio::task::spawn_blocking(move || std::thread::sleep(rest)).await;
        }
    };
    match length {
        Some(length) => tokio::time::timeout(length.into(), frames).await.unwrap_or(()),
        None => frames.await,
    }
}

/// Runs `work` while the clock stands still.
pub async fn frozen<T>(work: impl Future<Output = T>) -> T {
    let (_until_dropped, released) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || released.recv_timeout(LONGEST_FREEZE));
    work.await
}
