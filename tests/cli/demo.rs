use crate::support::server::Server;
use crate::support::{Scratch, run, trimtab};

#[test]
fn the_demo_scales_both_ways_with_reasons_and_leaves_a_journal() {
    let scratch = Scratch::new();
    let data = scratch.path("data");
    let demo = run(&["demo", "--for", "2h", "--data-dir", &data])
        .exits(0)
        .says("↑")
        .says("↓")
        .says("goal 4 each");
    let shown = demo.stdout.lines().filter(|line| line.contains("shop/web")).count();
    let history = || run(&["history", "shop", "--data-dir", &data, "--json"]).exits(0).json_lines();
    assert_eq!(history().len(), shown);
    assert_eq!(demo.stdout.matches("faults (fuel), so the fallback decides").count(), 1);
    assert!(demo.stdout.contains("thumbnails/workers") && demo.stderr.is_empty());

    // A second run goes on from the first: in time, and with the fleet as it was left.
    run(&["demo", "--for", "1h", "--data-dir", &data]).exits(0);
    let events = history();
    assert!(
        events.len() > shown && events.iter().all(|event| event["cause"] == "policy"),
        "{events:?}"
    );
    assert!(events.windows(2).all(|pair| pair[0]["after"] == pair[1]["before"]));
}

#[test]
fn a_trace_drives_the_load() {
    let scratch = Scratch::new();
    let trace = scratch.write("load.csv", "time,requests\n0,10\n1200,10\n2400,70\n");
    // Scaled to a mean of 40, the last third is 93.3 requests: 24 replicas at 4 each.
    run(&["demo", "--trace", &trace, "--for", "55m"]).exits(0).says("→ 24");
    run(&["demo", "--trace", &scratch.path("absent.csv")]).exits(2).says("absent.csv");
}

#[test]
fn with_an_address_it_serves_until_it_is_stopped() {
    let mut demo = Server::start(trimtab().args(["demo", "--speed", "3000"]));
    demo.wait_for_log("shop/web");
    assert_eq!(demo.get("/healthz").0, 200);
    assert!(demo.log().contains(&format!("http://{}/#token=trimtab_", demo.address)));
    assert!(demo.get("/").1.contains("dashboard/main.js"));
    assert_eq!(demo.stop(), Some(0));
    assert!(demo.log().contains("scale events"));
}
