//! The result for one trace and workload, as JSON and as a table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_core::spec::Settings;
use trimtab_harness::simulate::Workload;
use trimtab_harness::tune::Score;

pub const OBJECTIVE: f64 = 0.01;

/// A policy's result, with the settings that repeat it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub cost: f64,
    pub missed: f64,
    pub settings: Settings,
}

impl Entry {
    fn rank(&self) -> (f64, f64, f64) {
        Score { cost: self.cost, missed: self.missed }.rank(OBJECTIVE)
    }

    pub fn better(self, other: Self) -> Self {
        if other.rank() < self.rank() { other } else { self }
    }

    fn cell(&self) -> String {
        format!("{:.0} ({:.2}%)", self.cost, self.missed * 100.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub trace: String,
    /// As it was simulated. With `floor`, it tells whether saved baselines are for this line.
    pub workload: Workload,
    pub floor: f64,
    pub baselines: BTreeMap<String, Entry>,
    /// `forecast`, or for an LLM server `inference`.
    pub ours: Option<Entry>,
}

impl Line {
    /// The cheapest that meets the objective, if any does.
    fn best_baseline(&self) -> Option<Entry> {
        self.baselines.values().cloned().reduce(Entry::better).filter(|it| it.missed <= OBJECTIVE)
    }

    /// The share of the best baseline's cost that ours saves. A loss is negative.
    fn saving(&self) -> Option<f64> {
        Some(1.0 - self.ours.as_ref()?.cost / self.best_baseline()?.cost)
    }
}

/// In Markdown: a table for each of our policies.
pub fn tables(lines: &[Line]) -> String {
    let (llms, services): (Vec<_>, Vec<_>) =
        lines.iter().partition(|line| line.workload.llm.is_some());
    let both = [table("forecast", &services), table("inference", &llms)];
    Vec::from_iter(both.into_iter().flatten()).join("\n")
}

fn table(ours: &str, lines: &[&Line]) -> Option<String> {
    let names = lines.first()?.baselines.keys().map(String::as_str).chain([ours]);
    let headings: String = names.clone().map(|name| format!(" `{name}` |")).collect();
    let mut text = format!(
        "| Trace | Start-up |{headings} Saving |\n|---|--:|{}--:|\n",
        "--:|".repeat(names.count())
    );
    for line in lines {
        let cells = line
            .baselines
            .values()
            .map(Entry::cell)
            .chain([line.ours.as_ref().map_or("-".into(), Entry::cell)]);
        let saving = line.saving().map_or("-".into(), |saving| format!("{:+.1}%", saving * 100.0));
        let name = trimtab_core::text::printable(&line.trace);
        text += &format!(
            "| {name} | {} | {} | {saving} |\n",
            line.workload.start_up,
            Vec::from_iter(cells).join(" | ")
        );
    }
    Some(text + &summary(ours, lines).unwrap_or_default())
}

fn summary(ours: &str, lines: &[&Line]) -> Option<String> {
    let compared =
        lines.iter().filter_map(|line| Some((100.0 * line.saving()?, line.ours.as_ref()?.missed)));
    let (savings, misses): (Vec<_>, Vec<_>) = compared.unzip();
    Some(format!(
        "\nA baseline meets 1% on {} of {} lines. There `{ours}` misses at most {:.2}%, and saves {:+.1}% on average and {:+.1}% at worst.\n",
        savings.len(),
        lines.len(),
        100.0 * misses.into_iter().reduce(f64::max)?,
        savings.iter().sum::<f64>() / savings.len() as f64,
        savings.iter().copied().reduce(f64::min)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_saving_is_on_the_cheapest_baseline_that_meets_the_objective() {
        let entry = |cost, missed| Entry { cost, missed, settings: Settings::new() };
        let line = |missed| Line {
            trace: "t".into(),
            workload: Workload::default(),
            floor: 1.0,
            baselines: [("a".into(), entry(50.0, 0.02)), ("b".into(), entry(100.0, missed))].into(),
            ours: Some(entry(90.0, 0.012)),
        };
        let text = tables(&[line(0.01), line(0.011)]);
        assert!(
            text.contains(
                "on 1 of 2 lines. There `forecast` misses at most 1.20%, and saves +10.0%"
            ),
            "{text}"
        );
    }
}
