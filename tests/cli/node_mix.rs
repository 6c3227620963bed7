//! The built-in `node-mix` in the real sandbox.

use serde_json::{Value, json};

use crate::support::{Scratch, run};

#[test]
fn a_large_cluster_is_planned_within_the_default_limits() {
    let pool = |pool: u32| {
        let nodes = (0..50).map(|node| {
            json!({
                "id": format!("gke-production-europe-west4-pool-{pool}-8f3c2a1b-{node:04}"),
                "allocated": { "cpu": 1 + node % 15, "memory": format!("{}Gi", 1 + node % 13) },
            })
        });
        let capacity =
            json!({ "cpu": 16, "memory": format!("{}Gi", 16 * (pool + 1)), "pods": 110 });
        json!({
            "name": format!("pool-{pool}"), "pool": true, "replicas": nodes.collect::<Value>(),
            "offer": { "capacity": capacity, "price_per_hour": 5 + pool },
            "metrics": { "cpu": { "each": 15.9 }, "memory": { "each": "15Gi" } },
        })
    };
    // No two are alike, so none is merged, and one in ten is of a gang.
    let demand = |number: u32| {
        let (cpu, memory) = (format!("{}m", 500 + number), format!("{}Mi", 9000 - number));
        let mut demand = json!({ "needs": { "cpu": cpu, "memory": memory, "pods": 1 } });
        if number.is_multiple_of(10) {
            demand["gang"] = json!(format!("gang-{}", number / 40));
        }
        demand
    };
    let context = json!({
        "settings": { "pressure_delay_s": 0 },
        "targets": (0..10).map(pool).collect::<Value>(),
        "pending": (0..5000).map(demand).collect::<Value>(),
        // Fuel is the limit under test; a loaded machine must not trip the clock behind it.
        "limits": { "wall_time": "1m" },
    });
    let scratch = Scratch::new();
    let file = scratch.write("context.json", context.to_string());
    let tick = run(&["eval", "--policy", "node-mix", "--json", &file]).exits(0).json();

    assert_eq!(tick["log"], json!([]), "some work was not planned");
    let verdicts = tick["verdicts"].as_array().unwrap();
    let nodes: u64 = verdicts.iter().map(|verdict| verdict["replicas"].as_u64().unwrap()).sum();
    // The work asks for 15,000 cores, which is 938 nodes' worth, less the room that gangs find.
    assert!((500 + 840..500 + 2 * 938).contains(&nodes), "{nodes} nodes");
    assert!(tick["fuel"].as_u64().unwrap() < 700_000_000, "{}", tick["fuel"]);
}

/// For each of three seeds, the output of comparing `node-mix` with itself blind to observed use.
fn against_blind(workload: &str) -> impl Iterator<Item = Value> {
    let file = format!("example-policies/node-mix/workloads/{workload}.yaml");
    let policies = "--policy node-mix --policy node-mix --set observed_use=false";
    ["1", "2", "3"].into_iter().map(move |seed| {
        let words = ["compare", "--json", "--workload", &file, "--seed", seed];
        run(&words.into_iter().chain(policies.split(' ')).collect::<Vec<_>>()).exits(0).json()
    })
}

/// A figure of the seeing run, and of the blind one.
fn both(output: &Value, key: &str) -> [f64; 2] {
    [0, 1].map(|run| output["runs"][run]["scorecard"][key].as_f64().unwrap())
}

#[test]
fn observed_use_saves_a_fifth_where_it_differs_from_requests_and_costs_nothing_elsewhere() {
    for (mismatched, matched) in against_blind("mismatched").zip(against_blind("matched")) {
        for (output, most) in [(&mismatched, 0.8), (&matched, 1.0)] {
            let ([cost, blind_cost], seed) = (both(output, "cost"), &output["seed"]);
            assert!(cost <= most * blind_cost, "seed {seed}: {cost} against {blind_cost}");
            let [starved, blind] = both(output, "starved_hours");
            assert!(starved <= blind, "seed {seed}: {starved} hours against {blind}");
            assert_eq!(both(output, "unfinished"), [0.0, 0.0]);
        }
        let mut as_requested = mismatched["workload"].clone();
        for job in as_requested["jobs"].as_array_mut().unwrap() {
            job["uses"] = json!({});
        }
        assert_eq!(as_requested, matched["workload"]);
    }
}

#[test]
fn a_pool_workload_prints_a_table_and_warns_of_work_left_undone() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "pools.yaml",
        "{ duration: 1h, tick: 30m, pools: [{ name: small, capacity: { cpu: 2 }, price_per_hour: 1 }],
           jobs: [{ name: huge, per_hour: 20, run_time: 1m, requests: { cpu: 3 } }] }",
    );
    let simulate = ["simulate", "--policy", "node-mix", "--workload", &file];
    run(&simulate).exits(0).says("Task-hours starved").says("tasks of `huge` unfinished");
    let page = scratch.path("report.html");
    run(&[&simulate[..], &["--report", &page]].concat()).exits(2).says("for pools, use --json");
}
