//! What the tests of every platform need.

use std::path::Path;

use trimtab_core::Timestamp;
use trimtab_core::metric::{MetricState, Missing};
use trimtab_core::model::Cause;
use trimtab_core::operation::{Operation, OperationStatus};
use trimtab_core::spec::MetricSpec;

use crate::{Clock, Connect, Probe};

pub fn connect() -> Connect<'static> {
    Connect { clock: Clock::system(), folder: Path::new("") }
}

pub fn operation(to: u32) -> Operation {
    Operation {
        id: "5a1f3c1e-7a0b-4c59-9d0e-2f6b8a4d7c31".into(),
        scaler: "scaler".into(),
        target: "target".into(),
        from: 0,
        to,
        remove: Vec::new(),
        cause: Cause::Policy,
        reason: String::new(),
        created: Timestamp(0),
        finished: None,
        status: OperationStatus::Pending,
        attempts: 0,
        last_error: None,
    }
}

/// What a policy would see of one measurement.
pub async fn value(probe: &dyn Probe) -> Result<f64, Missing> {
    let mut metric = MetricState::new(MetricSpec::unwindowed("metric"));
    let (measurement, now) = (probe.measure().await, Clock::system().now());
    metric.record(now, measurement);
    metric.latest(now).map(|sample| sample.value)
}

/// Serves `routes` on loopback until the test ends, and gives the port.
pub async fn serve(routes: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, routes).into_future());
    port
}
