//! The result for one trace and start-up time, as JSON and as a table.

use serde::{Deserialize, Serialize};

use super::case::{Entry, OBJECTIVE};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub trace: String,
    /// Of the file, so that saved baselines are not taken for those of another trace.
    pub sha256: String,
    pub start_up_s: u64,
    pub objective: f64,
    /// How many settings each baseline was allowed to try.
    pub budget: usize,
    /// Whether only the baselines' goals and windows were tuned.
    #[serde(default)]
    pub only_windows: bool,
    pub hpa: Entry,
    pub knative: Entry,
    #[serde(rename = "ray-serve")]
    pub ray_serve: Entry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Entry>,
    pub clairvoyant: Entry,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The cheapest baseline that meets the objective, or else the one that misses least.
    pub best_baseline: &'static str,
    /// Whether it meets the objective, which puts this line in the average.
    pub in_average: bool,
    /// The objective, or else the best baseline's miss rate.
    pub at_missed: f64,
    /// Whether `forecast` misses no more than that.
    pub forecast_meets: bool,
    /// The share of the best baseline's cost that `forecast` saves. A loss is negative.
    pub saving: f64,
    /// Outside the average, the run of `forecast` that the two above are about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast_at_that_rate: Option<Entry>,
}

impl Line {
    pub fn best_baseline(&self) -> (&'static str, &Entry) {
        let rank = |entry: &Entry| entry.score().rank(OBJECTIVE);
        let others = [("knative", &self.knative), ("ray-serve", &self.ray_serve)].into_iter();
        others
            .fold(("hpa", &self.hpa), |best, it| if rank(it.1) < rank(best.1) { it } else { best })
    }

    /// `forecast` is its run with the defaults, or at the best baseline's miss rate if that is higher
    /// than the objective.
    pub fn compare(&self, forecast: &Entry) -> Comparison {
        let (best_baseline, best) = self.best_baseline();
        let (in_average, at_missed) = (best.missed <= OBJECTIVE, best.missed.max(OBJECTIVE));
        Comparison {
            best_baseline,
            in_average,
            at_missed,
            forecast_meets: forecast.missed <= at_missed,
            saving: 1.0 - forecast.cost / best.cost,
            forecast_at_that_rate: (!in_average).then(|| forecast.clone()),
        }
    }
}

fn cell(entry: &Entry) -> String {
    format!("{:.0} ({:.2}%)", entry.cost, entry.missed * 100.0)
}

fn saving(comparison: &Comparison) -> String {
    let mut text = format!("{:+.1}% on {}", comparison.saving * 100.0, comparison.best_baseline);
    if let Some(entry) = &comparison.forecast_at_that_rate {
        text += &format!(", at {}; not averaged", cell(entry));
    }
    if !comparison.forecast_meets {
        text += "; misses more";
    }
    text
}

/// In Markdown, lined up so that it reads in a terminal too.
pub fn table(lines: &[Line]) -> String {
    let headings =
        ["trace", "start-up", "hpa", "knative", "ray-serve", "forecast", "clairvoyant", "saving"];
    let mut rows = vec![headings.map(String::from), headings.map(|_| "---".into())];
    rows.extend(lines.iter().map(|line| {
        [
            trimtab_core::text::printable(&line.trace).into(),
            format!("{} s", line.start_up_s),
            cell(&line.hpa),
            cell(&line.knative),
            cell(&line.ray_serve),
            line.forecast.as_ref().map_or("-".into(), cell),
            cell(&line.clairvoyant),
            line.comparison.as_ref().map_or("-".into(), saving),
        ]
    }));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let mut text = "Replica-hours, and the share of load above ready capacity:\n\n".to_owned();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("| {cell:0$} ", width(at)));
        text += &(cells.collect::<String>() + "|\n");
    }
    text + &summary(lines).unwrap_or_default()
}

fn summary(lines: &[Line]) -> Option<String> {
    let compared = lines.iter().filter_map(|line| line.comparison.as_ref());
    let counted: Vec<_> = compared.filter(|comparison| comparison.in_average).collect();
    // What was saved by missing more is no saving.
    let credit = |it: &&Comparison| if it.forecast_meets { it.saving } else { it.saving.min(0.0) };
    let savings = || counted.iter().map(credit).map(|saving| saving * 100.0);
    let (least, count) = (savings().reduce(f64::min)?, counted.len());
    let met = counted.iter().filter(|comparison| comparison.forecast_meets).count();
    Some(format!(
        "\nA baseline meets the objective of {}% on {count} of {} lines. There forecast meets it on \
         {met}, and saves {:+.1}% on average and {least:+.1}% at worst.\n",
        OBJECTIVE * 100.0,
        lines.len(),
        savings().sum::<f64>() / count as f64,
    ))
}
