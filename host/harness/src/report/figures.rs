//! Scorecards in words, the same in the terminal and in the report.

use serde::Serialize;
use trimtab_core::text::printable;

use crate::simulate::{Floor, MemberScore, Run, Scorecard, Simulation, TokenScore};

/// One figure, for each run.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub meaning: &'static str,
    pub cells: Vec<String>,
    /// Empty where the floor has no such figure.
    pub floor: String,
    /// Which runs have the lowest, where less is better and they differ. A run in which the policy
    /// faulted or could not decide is not among them: it may be cheap only because it stood still.
    pub lowest: Vec<usize>,
}

impl Row {
    fn with_floor(self, floor: String) -> Self {
        Self { floor, ..self }
    }
}

/// With thousands separated, and fewer decimals the larger it is.
pub(super) fn number(value: f64) -> String {
    let decimals = match value {
        100.0.. => 0,
        10.0.. => 1,
        _ if value > 0.0 && value < 0.01 => return format!("{value:.1e}"),
        _ => 2,
    };
    let text = format!("{value:.decimals$}");
    if decimals > 0 {
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let mut grouped = String::new();
    for (index, digit) in text.chars().enumerate() {
        if index > 0 && (text.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        ..1e-9 => "0%".into(),
        ..0.01 => "<0.01%".into(),
        percent => format!("{}%", number(percent)),
    }
}

fn millis(time: f64) -> String {
    match time {
        1000.0.. => format!("{} s", number(time / 1000.0)),
        _ => format!("{} ms", number(time)),
    }
}

/// The lowest that any of the runs had, since each may have its own bounds.
pub fn floor(simulation: &Simulation, runs: &[Run]) -> Floor {
    let own = runs.iter().filter_map(|run| run.floor);
    own.fold(simulation.floor(), |lowest, it| if it.cost < lowest.cost { it } else { lowest })
}

type Figure<'a> = &'a dyn Fn(&Scorecard) -> Option<f64>;

/// One scorecard of each run.
struct Cards<'a>(Vec<&'a Scorecard>);

impl Cards<'_> {
    fn plain(
        &self,
        name: &str,
        meaning: &'static str,
        show: fn(f64) -> String,
        figure: Figure<'_>,
    ) -> Row {
        let cells = self.0.iter().map(|card| figure(card).map_or("-".into(), show)).collect();
        Row { name: name.into(), meaning, cells, floor: String::new(), lowest: Vec::new() }
    }

    fn ranked(
        &self,
        name: &str,
        meaning: &'static str,
        show: fn(f64) -> String,
        figure: Figure<'_>,
    ) -> Row {
        let row = self.plain(name, meaning, show, figure);
        let is_sound = |at: &usize| self.0[*at].faults.count + self.0[*at].unable.count == 0;
        let sound: Vec<_> = (0..self.0.len()).filter(is_sound).collect();
        let least = sound.iter().filter_map(|&at| figure(self.0[at])).reduce(f64::min).map(show);
        let lowest = Vec::from_iter(
            sound.iter().copied().filter(|&at| Some(&row.cells[at]) == least.as_ref()),
        );
        if lowest.len() < sound.len() { Row { lowest, ..row } } else { row }
    }

    /// Those of a plain service and those of an LLM server, as far as some run has them.
    fn latencies(&self) -> impl Iterator<Item = Row> {
        let plain =
            |name, figure: Figure<'_>| self.ranked(name, "Waiting and service", millis, figure);
        let of_tokens = |name, meaning, show, figure: fn(&TokenScore) -> Option<f64>| {
            self.ranked(name, meaning, show, &|card| figure(card.tokens.as_ref()?))
        };
        let (first, between) = ("Time to first token", "A request's mean time between tokens");
        let rows = [
            plain("Latency p50", &|card| card.p50_ms),
            plain("Latency p95", &|card| card.p95_ms),
            plain("Latency p99", &|card| card.p99_ms),
            of_tokens("TTFT missed", "Requests with a late first token, or none", percent, |it| {
                Some(it.ttft_missed)
            }),
            of_tokens("TTFT p50", first, millis, |it| it.ttft_p50_ms),
            of_tokens("TTFT p95", first, millis, |it| it.ttft_p95_ms),
            of_tokens("TTFT p99", first, millis, |it| it.ttft_p99_ms),
            of_tokens("TBT missed", "Requests with too long between tokens", percent, |it| {
                Some(it.tbt_missed)
            }),
            of_tokens("TBT p50", between, millis, |it| it.tbt_p50_ms),
            of_tokens("TBT p95", between, millis, |it| it.tbt_p95_ms),
            of_tokens("TBT p99", between, millis, |it| it.tbt_p99_ms),
        ];
        rows.into_iter().filter(|row| row.cells.iter().any(|cell| cell != "-"))
    }

    fn rows(&self, floor: &Floor) -> Vec<Row> {
        let times = |ratio: f64| format!("{ratio:.2}x");
        let over_floor = |card: &Scorecard| (floor.cost > 0.0).then(|| card.cost / floor.cost);
        let first = [
            self.ranked("Cost", "Billed replica-hours times the price", number, &|c| Some(c.cost))
                .with_floor(number(floor.cost)),
            self.plain("Cost over floor", "Against the work itself", times, &over_floor),
            self.ranked("Missed objective", "Requests too slow, or timed out", percent, &|c| {
                Some(c.missed)
            }),
            self.ranked("Timed out", "Requests never served", percent, &|c| Some(c.timed_out)),
            self.ranked(
                "Above capacity",
                "Load above ready capacity when it arrived",
                percent,
                &|c| Some(c.above_capacity),
            )
            .with_floor(percent(floor.above_capacity)),
        ];
        let last = [
            self.ranked(
                "Under-provisioned",
                "Time with load above ready capacity",
                percent,
                &|c| Some(c.under_provisioned),
            ),
            self.ranked(
                "Over-provisioned",
                "Time with more than twice the replicas needed",
                percent,
                &|c| Some(c.over_provisioned),
            ),
            self.plain("Utilization", "Billed time that served requests", percent, &|c| {
                Some(c.utilization)
            }),
            self.plain("Mean replicas", "Ready or starting", number, &|c| Some(c.mean_replicas))
                .with_floor(number(floor.mean_replicas)),
            self.plain("Peak replicas", "Ready or starting", number, &|c| {
                Some(c.peak_replicas.into())
            }),
            self.plain("Scale events", "Changes of the count", number, &|c| {
                Some(c.scale_events as f64)
            }),
            self.plain("Reversals", "Changes that turned around", number, &|c| {
                Some(c.reversals as f64)
            }),
            self.plain("Mean fuel", "For one call to the policy", number, &|c| {
                Some(c.fuel.mean as f64)
            }),
            self.plain("Peak fuel", "For one call to the policy", number, &|c| {
                Some(c.fuel.max as f64)
            }),
            self.plain("Faults", "Calls with no sound decision", number, &|c| {
                Some(c.faults.count as f64)
            }),
        ];
        first.into_iter().chain(self.latencies()).chain(last).collect()
    }
}

/// What is repeated for each of several targets.
const BY_TARGET: [&str; 6] =
    ["Cost", "Missed objective", "Latency p95", "TTFT p95", "TBT p95", "Mean replicas"];

pub fn rows(runs: &[Run], floor: &Floor) -> Vec<Row> {
    let mut rows = Cards(runs.iter().map(|run| &run.scorecard).collect()).rows(floor);
    let targets = runs.first().map_or(&[][..], |run| &run.targets);
    for (index, target) in targets.iter().enumerate().filter(|_| targets.len() > 1) {
        let own = Cards(runs.iter().map(|run| &run.targets[index].scorecard).collect()).rows(floor);
        rows.extend(own.into_iter().filter(|row| BY_TARGET.contains(&&*row.name)).map(|row| Row {
            name: format!("{}: {}", printable(&target.name), row.name),
            floor: String::new(),
            ..row
        }));
    }
    rows
}

/// The scorecards side by side, as lines for a terminal.
pub fn table(runs: &[Run], floor: &Floor) -> Vec<String> {
    let labels = runs.iter().map(|run| printable(&run.label).into_owned());
    let header = (String::new(), labels.chain(["floor".to_owned()]).collect::<Vec<_>>());
    let body =
        rows(runs, floor).into_iter().map(|row| (row.name, [row.cells, vec![row.floor]].concat()));
    let lines: Vec<_> = [header].into_iter().chain(body).collect();
    let members = runs.iter().flat_map(|run| member_table(&run.label, &run.scorecard.members));
    align(&lines).into_iter().chain(members).collect()
}

/// A heading and then a row for each member. Nothing for a run of one policy.
pub(super) fn member_rows(members: &[MemberScore]) -> Vec<(String, Vec<String>)> {
    let row = |it: &MemberScore| {
        let won = percent(it.won as f64 / it.ticks as f64);
        (it.name.clone(), vec![it.part.to_string(), number(it.mean_replicas), won])
    };
    let heading =
        ("Member".into(), ["as", "mean proposal", "ticks won"].map(String::from).to_vec());
    members.first().map(|_| heading).into_iter().chain(members.iter().map(row)).collect()
}

pub(super) fn member_table(label: &str, members: &[MemberScore]) -> Vec<String> {
    let title = members.first().map(|_| [String::new(), printable(label).into_owned()]);
    title.into_iter().flatten().chain(align(&member_rows(members))).collect()
}

/// Each line is a name, and as many cells as the others have.
pub(super) fn align(lines: &[(impl AsRef<str>, Vec<String>)]) -> Vec<String> {
    let names = lines.iter().map(|(name, _)| name.as_ref().chars().count()).max().unwrap_or(0);
    let width = |at: usize| lines.iter().map(|(_, cells)| cells[at].chars().count()).max();
    let line = |name: &str, cells: &[String]| {
        let mut line = format!("{name:<names$}");
        for (at, cell) in cells.iter().enumerate() {
            line += &format!("   {cell:>0$}", width(at).unwrap_or(0));
        }
        line.trim_end().to_owned()
    };
    lines.iter().map(|(name, cells)| line(name.as_ref(), cells)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_a_small_share_is_not_zero() {
        let shown = [0.0, 0.004, 2.5, 10.0, 99.99, 1_234_567.8].map(number);
        assert_eq!(shown, ["0", "4.0e-3", "2.5", "10", "100", "1,234,568"]);
        assert_eq!([0.0, 1e-6, 0.0123].map(percent), ["0%", "<0.01%", "1.23%"]);
    }
}
