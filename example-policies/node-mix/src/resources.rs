//! Amounts of resources: exact ones to decide what fits, and rough sizes to compare work by.

use trimtab_sdk::Resources;

const BILLION: i128 = 1_000_000_000;
const GIB: f64 = (1_u64 << 30) as f64;
/// Small enough that an amount times any count fits an `i128`.
const LARGEST: f64 = 1e18;

/// In billionths, so that ten times 0.1 fills exactly one core.
pub fn exact(amount: f64) -> i128 {
    // The parts are scaled apart, since bytes times a billion are beyond a float's precision.
    let amount = amount.clamp(0.0, LARGEST);
    i128::from(amount as i64) * BILLION + i128::from((amount.fract() * 1e9).round() as i64)
}

pub fn is_accelerator(name: &str) -> bool {
    const KINDS: [&str; 8] = ["gpu", "vgpu", "mig", "tpu", "npu", "hpu", "gaudi", "neuron"];
    let is_kind = |word: &str| {
        KINDS.iter().any(|kind| word.eq_ignore_ascii_case(kind)) || word.starts_with("neuron")
    };
    !matches!(name, "cpu" | "memory") && name.split(['/', '.', '-', '_']).any(is_kind)
}

/// Cores, memory and accelerators, each in units that cost about as much as a core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size([f64; 3]);

impl Size {
    pub fn of(resources: &Resources) -> Self {
        let mut parts = [0.0; 3];
        for (name, amount) in resources.iter().filter(|(_, amount)| *amount > 0.0) {
            let amount = amount.min(LARGEST);
            match name {
                "cpu" => parts[0] += amount,
                "memory" => parts[1] += amount / (4.0 * GIB),
                _ if is_accelerator(name) => parts[2] += amount * 16.0,
                _ => {}
            }
        }
        Self(parts)
    }

    pub fn total(self) -> f64 {
        self.0.iter().sum()
    }

    pub fn has_accelerator(self) -> bool {
        self.0[2] > 0.0
    }

    /// Each part as a percentage of the total. None if it is as good as nothing.
    pub fn shape(self) -> Option<Shape> {
        let total = self.total();
        (total > 1e-6).then(|| self.0.map(|part| (part / total * 100.0).round() as u8))
    }
}

pub type Shape = [u8; 3];

/// From 0 for the same shape to 200 for nothing in common.
pub fn distance(one: Shape, other: Shape) -> u32 {
    one.iter().zip(other).map(|(one, other)| u32::from(one.abs_diff(other))).sum()
}

/// The resources that any pool offers. Amounts are kept in this order, so that none is looked up
/// by name while packing.
#[derive(Debug, Default)]
pub struct Columns(Vec<String>);

/// The columns that one piece of work asks for, each with an exact amount above zero.
pub type Needs = Vec<(usize, i128)>;

impl Columns {
    pub fn of<'a>(offers: impl Iterator<Item = &'a Resources>) -> Self {
        let mut names: Vec<_> = offers.flat_map(Resources::iter).map(|(name, _)| name).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.into_iter().map(str::to_owned).collect())
    }

    pub fn name(&self, column: usize) -> &str {
        &self.0[column]
    }

    pub fn amounts(&self, resources: &Resources) -> Vec<i128> {
        self.0.iter().map(|name| resources.get(name).map_or(0, exact)).collect()
    }

    /// None if it asks for something that no pool has.
    pub fn needs(&self, resources: &Resources) -> Option<Needs> {
        let asked = resources.iter().map(|(name, amount)| (name, exact(amount)));
        let column = |name: &str| self.0.binary_search_by(|known| known.as_str().cmp(name)).ok();
        asked.filter(|(_, amount)| *amount > 0).map(|(name, n)| Some((column(name)?, n))).collect()
    }
}

/// How many pieces fit, and the column that runs out first.
pub fn fit(needs: &Needs, free: &[i128]) -> (u32, Option<usize>) {
    // Most tries fail, and comparing is far cheaper than dividing.
    if let Some(&(column, _)) = needs.iter().find(|&&(column, amount)| amount > free[column]) {
        return (0, Some(column));
    }
    let counts = needs.iter().map(|&(column, amount)| (free[column] / amount, column));
    counts.min().map_or((u32::MAX, None), |(count, column)| {
        (u32::try_from(count).unwrap_or(u32::MAX), Some(column))
    })
}

/// As in "cpu 2, memory 4Gi".
pub fn describe(resources: &Resources) -> String {
    let part = |(name, amount): (&str, f64)| match name {
        "memory" => format!("memory {}Gi", (amount / GIB * 100.0).round() / 100.0),
        _ => format!("{name:.64} {amount}"),
    };
    let parts: Vec<_> = resources.iter().take(4).map(part).collect();
    if parts.is_empty() { "no requests".into() } else { parts.join(", ") }
}
