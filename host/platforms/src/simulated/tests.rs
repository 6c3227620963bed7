use std::time::Duration;

use trimtab_core::model::Phase;

use super::*;
use crate::testing::{connect, operation, value};

fn platform() -> Arc<dyn Platform> {
    let config = SimulatedConfig { load: LoadConfig::Constant(12.0), ..Default::default() };
    config.connect(connect()).unwrap()
}

async fn counts(target: &dyn Target) -> (u32, u32, u32) {
    let seen = target.observe().await.unwrap();
    (seen.desired, seen.current, seen.ready)
}

#[tokio::test(start_paused = true)]
async fn the_queue_drains_only_when_new_replicas_have_started() {
    let platform = platform();
    let web = platform.target("web").unwrap();
    let queued = platform.probe("web", &MetricSpec::new(QUEUED)).unwrap();
    web.scale(&operation(3)).await.unwrap();
    tokio::time::advance(Duration::from_secs(29)).await;
    assert_eq!((counts(&*web).await, value(&*queued).await), ((3, 3, 1), Ok(7.0)));
    assert_eq!(web.observe().await.unwrap().replicas[2].phase, Phase::Pending);
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!((counts(&*web).await, value(&*queued).await), ((3, 3, 3), Ok(0.0)));
    assert_eq!(counts(&*platform.target("api").unwrap()).await, (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn named_replicas_go_first_and_a_retry_takes_no_more() {
    let web = platform().target("web").unwrap();
    web.scale(&operation(4)).await.unwrap();
    let shrink = Operation { remove: vec!["replica-2".into()], ..operation(2) };
    for _ in 0..2 {
        web.scale(&shrink).await.unwrap();
        let replicas = web.observe().await.unwrap().replicas;
        assert_eq!(
            replicas.iter().map(|it| &it.id).collect::<Vec<_>>(),
            ["replica-1", "replica-3"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_count_fills_the_cluster_and_no_more() {
    let web = platform().target("web").unwrap();
    web.scale(&operation(MAX_REPLICAS)).await.unwrap();
    assert_eq!(counts(&*web).await, (MAX_REPLICAS, MAX_RUNNING, 1));
}

#[tokio::test(start_paused = true)]
async fn a_recalled_count_replaces_only_a_fleet_that_differs() {
    let web = platform().target("web").unwrap();
    web.scale(&operation(6)).await.unwrap();
    web.recall(6);
    assert_eq!(counts(&*web).await, (6, 6, 1));
    web.recall(2);
    assert_eq!(counts(&*web).await, (2, 2, 2));
}

#[tokio::test]
async fn an_unknown_metric_is_refused() {
    let invalid = platform().probe("web", &MetricSpec::new("cpu")).err().unwrap();
    assert!(invalid.message.contains("not `cpu`"), "{invalid}");
}
