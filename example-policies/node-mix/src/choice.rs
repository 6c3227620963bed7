//! Which pool the next node for some work comes from.

use crate::pool::Pool;
use crate::resources::{Columns, describe, fit};
use crate::work::Work;

/// An estimate this little over a node's capacity is taken to fit.
const SLACK: f64 = 1.02;
/// It pays up to this much for a pool that has not lately run out.
const SHORTAGE_PREMIUM: f64 = 1.3;

/// A pool whose nodes hold the work by its requests.
pub struct Choice<'a> {
    pub pool: usize,
    /// Pieces on one node.
    pub holds: u32,
    /// The column that runs out first by requests.
    limit: Option<usize>,
    /// The most that a full node is likely to use of a resource, as a share of what it has.
    load: Option<(f64, &'a str)>,
    /// A resource that the pool lately ran out of.
    short_of: Option<String>,
}

impl<'a> Choice<'a> {
    pub fn new(
        work: &Work,
        likely_use: &[(&'a str, f64)],
        index: usize,
        pool: &Pool,
        empty_node: &[i128],
    ) -> Option<Self> {
        let (holds, limit) = fit(&work.needs, empty_node);
        let holds = if work.spread { holds.min(1) } else { holds };
        // The scheduler fills a node by requests, however little is pending now.
        let load = |&(name, each): &(&'a str, f64)| {
            let capacity = pool.capacity.get(name).filter(|capacity| *capacity > 0.0)?;
            Some((f64::from(holds) * each / capacity, name))
        };
        let load = likely_use.iter().filter_map(load).max_by(|a, b| a.0.total_cmp(&b.0));
        let short_of = pool.short_of.first().cloned();
        (holds > 0).then_some(Self { pool: index, holds, limit, load, short_of })
    }

    fn overload(&self) -> Option<(f64, &'a str)> {
        self.load.filter(|(share, _)| *share > SLACK)
    }

    /// Lower is better. `left` pieces are still to be placed.
    pub fn rank(&self, work: &Work, left: u32, pool: &Pool) -> impl Ord + use<> {
        let sharing = work.followed_by.iter().find(|(column, _)| Some(*column) == self.limit);
        let sharing = sharing.map_or(0.0, |(_, pieces)| *pieces);
        let pieces = (f64::from(left) + sharing).min(self.holds.into());
        let risk = if self.short_of.is_some() { SHORTAGE_PREMIUM } else { 1.0 };
        let slowed = self.overload().map_or(risk, |(share, _)| share.max(risk));
        (
            pool.is_refused(),
            pool.size.has_accelerator() && !work.size.has_accelerator(),
            self.overload().is_some(),
            rough(pool.price * slowed / pieces),
            rough(self.load.map_or(0.0, |(share, _)| share)),
            rough(pool.price / f64::from(self.holds)),
        )
    }

    /// Names the bottleneck. `all` has every choice for the work.
    pub fn explain(&self, work: &Work, all: &[Self], columns: &Columns) -> String {
        let worst = all.iter().filter_map(Self::overload).max_by(|a, b| a.0.total_cmp(&b.0));
        let observed = self.overload().or(worst).map(|(_, name)| name);
        let shunned = || all.iter().find_map(|it| it.short_of.as_deref());
        let observed = observed.or_else(|| shunned().filter(|_| self.short_of.is_none()));
        let bottleneck = match (observed, self.limit) {
            (Some(name), _) => format!("the bottleneck is {name:.64}, by observed use"),
            _ if work.spread => "each needs a node of its own".into(),
            (None, Some(column)) => {
                format!("the bottleneck is {:.64}, by requests", columns.name(column))
            }
            (None, None) => "any node will do".into(),
        };
        format!("for {} pending ({}): {bottleneck}", work.count, describe(work.asked))
    }
}

/// Orders numbers that are not negative, and takes those that differ by rounding as equal.
pub fn rough(number: f64) -> u32 {
    (number.abs() as f32).to_bits()
}
