use trimtab_sdk::testing::TestScaler;
use trimtab_sdk::{Container, Demand, Offer, Reading, Replica, Verdict};

use super::*;

#[test]
fn it_writes_the_example_in_the_readme() {
    let mut scaler = TestScaler::<Conformance>::new(r#"{"label": "é", "factor": 2.007}"#).unwrap();
    let now = Timestamp::from_millis(600_000);
    let mut replica = Replica::new("web-0");
    replica.started = Some(now - 5 * MINUTE);
    replica.capacity = [("cpu", 0.5), ("memory", 1e9)].into();
    let mut offer = Offer::default();
    offer.price_per_hour = Some(0.25);
    let mut verdict = Verdict::new(now - MINUTE, f64::NAN, 20);
    verdict.rules.push("malformed".to_owned());
    scaler.set_now(now).set_seed(u64::MAX);
    scaler.set_pending([Demand::new([("cpu", 2.0)], ["web"], now - MINUTE)]);
    scaler
        .target("web")
        .replicas(20)
        .bounds(1, 30)
        .metric("load", 12.5)
        .series("load", MINUTE / 2, [1.0, 2.0, 3.0, 5.0])
        .reading("load", Reading::new("web-0", now, -0.0015))
        .missing_metric("queue")
        .scaled(5 * MINUTE, 1, 20)
        .last_verdict(verdict)
        .replica(replica)
        .container(Container::new("web-0", "app", [("cpu", 0.5)]))
        .next_replica(offer);

    let outcome = scaler.decide().unwrap();
    let Some(proposal) = outcome.proposal("web") else { panic!("no proposal") };
    let (count, remove, reason) = (proposal.replicas, &proposal.remove, &proposal.reason);
    let example = format!(
        "```text\n{}\n```\n\nIt proposes {count}, removing {remove:?}, with the reason `{reason}`.",
        outcome.log.join("\n"),
    );
    let readme = include_str!("../../README.md").replace("\r\n", "\n");
    assert!(readme.contains(&example), "{example}");
    assert!(scaler.decide().unwrap().reason("web").ends_with("call 2"));
}
