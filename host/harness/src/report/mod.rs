//! The results of simulations, for people: a table for the terminal, and one HTML file.

mod caveats;
mod figures;
mod pools;
mod setting;
pub mod tuning;

use std::collections::HashMap;

pub use caveats::{caveats, savings};
pub use figures::{floor, table};
pub use pools::{pool_table, pool_warnings};
use serde_json::{Value, json};
pub use setting::setting;

use crate::simulate::{Column, Run, Simulation, Target, TargetRun, Timeline};

const PAGE: &str = include_str!("page.html");
const STYLES: &str = concat!(
    include_str!("../../../assets/uplot/uPlot.min.css"),
    include_str!("../../../assets/theme.css"),
    include_str!("report.css")
);
const SCRIPTS: &str = concat!(
    "<script>/*\n",
    include_str!("../../../assets/uplot/LICENSE"),
    "*/\n",
    include_str!("../../../assets/uplot/uPlot.iife.min.js"),
    "</script>\n<script>",
    include_str!("../../../assets/plot.js"),
    include_str!("frame.js"),
    include_str!("charts.js"),
    include_str!("page.js"),
    "</script>\n",
);

/// A page that needs no other file and no network. Only runs that kept a timeline get charts.
pub fn html(title: &str, simulation: &Simulation, runs: &[Run]) -> String {
    let workload = simulation.workload();
    let replica_rates: Vec<_> = simulation.targets().iter().map(Target::replica_rate).collect();
    let charted = runs.iter().flat_map(|run| {
        let targets = run.targets.iter().zip(simulation.targets()).zip(&replica_rates);
        targets.map(move |((own, target), rate)| chart_data(run, own, target, *rate))
    });
    let data = json!({
        "title": title,
        "setting": setting(simulation),
        "notes": simulation.notes(),
        "warnings": caveats(simulation, runs),
        "labels": Vec::from_iter(runs.iter().map(|run| &run.label)),
        "rows": figures::rows(runs, &floor(simulation, runs)),
        "tickMs": workload.tick.0,
        "warmUpMs": workload.warm_up.0,
        "runs": charted.collect::<Vec<_>>(),
    });
    assemble(PAGE, STYLES, SCRIPTS, &data)
}

fn assemble(page: &str, styles: &str, scripts: &str, data: &Value) -> String {
    // All text reaches the page as JSON, in which `<` can only be inside a string. Without it,
    // nothing can end the element or open a comment.
    let data = data.to_string().replace('<', "\\u003c");
    let scripts =
        format!("<script type=\"application/json\" id=\"data\">{data}</script>\n{scripts}");
    let styled = page.replacen("</head>", &format!("<style>{styles}</style></head>"), 1);
    styled.replacen("</body>", &format!("{scripts}</body>"), 1)
}

/// One target of one run.
fn chart_data(run: &Run, own: &TargetRun, target: &Target, replica_rate: f64) -> Value {
    let mut data = own.timeline.as_ref().map_or_else(|| json!({}), timeline_data);
    data["label"] = match run.targets.len() {
        1 => json!(run.label),
        _ => json!(format!("{}: {}", run.label, own.name)),
    };
    data["target"] = json!(own.name);
    data["settings"] = json!(run.settings);
    data["members"] = json!(figures::member_rows(&own.scorecard.members));
    data["cost"] = json!(figures::number(own.scorecard.cost));
    data["missed"] = json!(figures::percent(own.scorecard.missed));
    data["objective"] = json!(target.workload.latency_objective().as_secs_f64());
    data["latency"] =
        json!(if target.workload.llm.is_some() { "First token p95" } else { "Latency p95" });
    data["replicaRate"] = json!(replica_rate);
    data
}

/// Four digits are more than a chart can show.
fn short(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn timeline_data(timeline: &Timeline) -> Value {
    let each =
        |value: &dyn Fn(&Column) -> Value| timeline.columns.iter().map(value).collect::<Value>();
    // Reasons repeat, so each is written once.
    let (mut reasons, mut places) = (Vec::new(), HashMap::new());
    let mut decisions = Vec::new();
    for column in &timeline.columns {
        let kept = column.decisions.iter().map(|decision| {
            let reason = *places.entry(&decision.reason).or_insert_with(|| {
                reasons.push(&decision.reason);
                reasons.len() - 1
            });
            let offset = decision.at.since(timeline.start).0;
            json!([offset, decision.before, decision.after, u8::from(decision.fault), reason])
        });
        decisions.push(kept.collect::<Value>());
    }
    let timed_out = |column: &Column| (column.timed_out / column.requests * 1e4).round() as u32;
    json!({
        "startMs": timeline.start.0,
        "widthMs": timeline.width.0,
        "load": each(&|column| json!(short(column.peak_load))),
        "shortfall": each(&|column| json!(short(column.peak_shortfall))),
        "ready": each(&|column| json!(column.least_ready)),
        "starting": each(&|column| json!(column.most_starting)),
        "billed": each(&|column| json!(column.most_billed)),
        "p95": each(&|column| json!(column.worst_p95().map(short))),
        "timedOut": each(&|column| json!(timed_out(column))),
        "events": each(&|column| json!(column.events)),
        "decisions": decisions,
        "reasons": reasons,
    })
}
