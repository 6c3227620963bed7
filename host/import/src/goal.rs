//! What the `hpa` policy is to aim for.

use serde_json::{Value, json};

use crate::Result;
use crate::field::{Field, number};
use crate::reading::Reading;

/// An HPA's `target`.
#[derive(Clone)]
pub struct MetricTarget {
    kind: &'static str,
    key: &'static str,
    amount: f64,
    written: Value,
}

impl MetricTarget {
    pub fn percent(percent: u32) -> Self {
        let (amount, written) = (percent.into(), percent.into());
        Self { kind: "Utilization", key: "averageUtilization", amount, written }
    }

    pub fn average(amount: f64, written: Value) -> Self {
        Self { kind: "AverageValue", key: "averageValue", amount, written }
    }

    pub fn each(amount: f64) -> Self {
        Self::average(amount, number(amount))
    }

    /// For KEDA, whose `metricType` is `named`. `at` gave the amount.
    pub fn external(named: &Field<'_>, amount: f64, at: &Field<'_>) -> Result<Self> {
        match named.text()?.as_deref() {
            _ if amount <= 0.0 => Err(at.expected("above 0")),
            None | Some("AverageValue") => Ok(Self::each(amount)),
            Some("Value") => Ok(Self { kind: "Value", key: "value", ..Self::each(amount) }),
            Some(_) => Err(named.expected("AverageValue or Value")),
        }
    }

    /// `kind` is one of the HPA's words, which `named_by` gave.
    pub fn read(kind: &str, named_by: &Field<'_>, field: &Field<'_>) -> Result<Self> {
        let aim = match kind {
            "Utilization" => Self::percent(field.count()?.ok_or_else(|| field.absent())?),
            "AverageValue" => field.quantity().map(|(amount, text)| Self::average(amount, text))?,
            "Value" => {
                let (amount, written) = field.quantity()?;
                Self { kind: "Value", key: "value", amount, written }
            }
            _ => return Err(named_by.expected("Utilization, AverageValue or Value")),
        };
        if aim.amount > 0.0 { Ok(aim) } else { Err(field.expected("above 0")) }
    }

    fn shown(&self) -> String {
        let amount = self.written.as_str().map_or_else(|| self.written.to_string(), Into::into);
        match self.kind {
            "Utilization" => format!("{amount}%"),
            "AverageValue" => format!("{amount} a pod"),
            _ => format!("{amount} in all"),
        }
    }
}

#[derive(Clone)]
pub struct Goal {
    pub name: String,
    /// An HPA metric's `type`.
    pub kind: &'static str,
    /// Its block, without the `target`.
    pub block: Value,
    pub reading: Reading,
    pub aim: MetricTarget,
    /// At or below this, the metric does not keep its workload active.
    pub activation: f64,
    pub place: String,
}

impl Goal {
    pub fn resource(
        name: &str,
        container: Option<String>,
        aim: MetricTarget,
        at: &Field<'_>,
    ) -> Self {
        let (kind, block) = match container {
            Some(it) => ("ContainerResource", json!({ "name": name, "container": it })),
            None => ("Resource", json!({ "name": name })),
        };
        let reading = Reading::cluster(name.into());
        Self { name: name.into(), kind, block, reading, aim, activation: 0.0, place: at.place() }
    }

    /// Of the type `Pods`, `Object` or `External`.
    pub fn custom(
        kind: &'static str,
        name: &str,
        reading: Reading,
        aim: MetricTarget,
        at: &Field<'_>,
    ) -> Self {
        let block = json!({ "metric": { "name": name } });
        Self { name: name.into(), kind, block, reading, aim, activation: 0.0, place: at.place() }
    }

    /// Whether it has a value while there are no pods.
    pub fn can_wake(&self) -> bool {
        matches!(self.kind, "Object" | "External")
    }

    pub fn is_resource(&self) -> bool {
        self.kind.ends_with("Resource")
    }

    /// Its entry in the policy's `metrics`, reading the target's metric `reads`.
    pub fn entry(&self, reads: &str) -> Value {
        let mut block = self.block.clone();
        block["target"] = json!({ "type": self.aim.kind, self.aim.key: self.aim.written });
        let mut entry = json!({ "type": self.kind, lower_first(self.kind): block });
        if reads != self.name {
            entry["from"] = reads.into();
        }
        entry
    }
}

pub fn lower_first(word: &str) -> String {
    let (first, rest) = word.split_at_checked(1).unwrap_or_default();
    first.to_lowercase() + rest
}

/// Different metrics add up, and one metric has one goal.
#[derive(Clone, Default)]
pub struct Goals(pub Vec<Goal>);

impl Goals {
    const MAX: usize = 256;

    pub fn add(&mut self, goal: Goal, at: &Field<'_>) -> Result<()> {
        let same = |it: &&Goal| {
            it.reading == goal.reading && it.block["container"] == goal.block["container"]
        };
        match self.0.iter().find(same) {
            None if self.0.len() == Self::MAX => return Err(at.error("there are too many metrics")),
            None => self.0.push(goal),
            Some(it) if (it.aim.kind, it.aim.amount) == (goal.aim.kind, goal.aim.amount) => {}
            Some(first) => {
                let [first, second] =
                    [first, &goal].map(|it| format!("{} ({})", it.aim.shown(), it.place));
                let name = &goal.name;
                return Err(
                    at.error(format!("two goals for {name}: {first} and {second}; keep one"))
                );
            }
        }
        Ok(())
    }
}
