//! Filling what a series lacks from a source that remembers: what to ask for, and how to merge it.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Bucket, COARSE, FINE, FINE_REACH, Series, SeriesData, fold_into};
use crate::metric::{Measurement, MetricState};
use crate::spec::{MetricSpec, OverWindow};
use crate::time::{Span, Timestamp};

/// The step where buckets are kept by the minute. Further back it is a minute.
const RECENT_STEP: Span = Span::seconds(15);
/// Far below the 11,000 that Prometheus allows, since an answer has this many for every series.
const MOST_POINTS: u64 = 1440;
const FEWEST_POINTS: u64 = 20;

/// The instants `from`, `from + step` and so on, before `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    pub from: Timestamp,
    pub until: Timestamp,
    pub step: Span,
}

/// What a source would have reported at each instant of a page at which it had an answer, in order.
pub type Measurements = Vec<(Timestamp, Measurement)>;

impl Page {
    /// The buckets that reads on every `tick` would have left, by the rules of a live read.
    pub fn buckets(&self, spec: &MetricSpec, tick: Span, measurements: Measurements) -> SeriesData {
        let mut metric =
            MetricState::new(MetricSpec { over_window: OverWindow::Last, ..spec.clone() });
        let (mut fine, mut coarse) = (VecDeque::new(), VecDeque::new());
        for (at, measurement) in measurements {
            metric.record(at, Ok(measurement));
            if let Ok(sample) = metric.latest(at)
                && (self.from..self.until).contains(&at)
            {
                let bucket = Bucket { start: at, ..Bucket::of(sample) };
                fold_into(&mut fine, &bucket, FINE);
                fold_into(&mut coarse, &bucket, COARSE);
            }
        }
        // Where a query spans both, a minute that was filled weighs as much as one that was observed.
        let weighed = |bucket: Bucket| {
            let reads = self.step.times(bucket.count.into()).0 / tick.0.max(1);
            Bucket { count: reads.clamp(1, u32::MAX.into()) as u32, ..bucket }
        };
        let whole = |buckets: VecDeque<Bucket>, width| {
            buckets.into_iter().filter(|it| it.start + width <= self.until).map(weighed).collect()
        };
        SeriesData { raw: Vec::new(), fine: whole(fine, FINE), coarse: whole(coarse, COARSE) }
    }
}

/// The pages that are still to be asked for, newest first, since that is the most useful.
#[derive(Clone, Debug)]
pub struct Backfill {
    /// Oldest first. Each starts where a coarse bucket does.
    gaps: Vec<Range<Timestamp>>,
    recent_from: Timestamp,
    points: u64,
}

impl Backfill {
    /// None if the series lacks nothing within its depth.
    pub fn of(series: &Series, now: Timestamp) -> Option<Self> {
        let (mut from, mut gaps) = ((now - series.depth).floor(COARSE), Vec::new());
        for bucket in &series.coarse {
            gaps.extend((from < bucket.start).then_some(from..bucket.start));
            from = from.max(bucket.start + COARSE);
        }
        gaps.extend((from < now.floor(FINE)).then_some(from..now.floor(FINE)));
        let recent_from = (now - FINE_REACH).floor(COARSE);
        (!gaps.is_empty()).then_some(Self { gaps, recent_from, points: MOST_POINTS })
    }

    pub fn page(&self) -> Option<Page> {
        let until = self.gaps.last()?.end;
        let (step, earliest) = match until > self.recent_from {
            true => (RECENT_STEP, self.recent_from),
            false => (FINE, Timestamp::MIN),
        };
        let reach = (until - step.times(self.points)).floor(COARSE).max(earliest);
        // One page takes in all the gaps within its reach, or a fitful metric would need thousands.
        let oldest = self.gaps.iter().find(|gap| gap.end > reach)?;
        Some(Page { from: oldest.start.max(reach), until, step })
    }

    pub fn done(&mut self, page: Page) {
        self.gaps.retain_mut(|gap| {
            gap.end = gap.end.min(page.from);
            !gap.is_empty()
        });
        self.points = (self.points * 2).min(MOST_POINTS);
    }

    /// The page may have been too large or too slow for the source, so the next is smaller.
    pub fn failed(&mut self) {
        self.points = (self.points / 2).max(FEWEST_POINTS);
    }
}

impl Series {
    /// Adds the closed buckets that it lacks and would keep, and returns those for the journal.
    pub fn backfill(&mut self, now: Timestamp, data: SeriesData) -> SeriesData {
        let merge = |held: &mut VecDeque<Bucket>, mut offered: Vec<Bucket>, width, reach: Span| {
            let kept = (now - reach).floor(COARSE)..now.floor(width);
            offered.retain(|bucket| {
                kept.contains(&bucket.start)
                    && held.binary_search_by_key(&bucket.start, |held| held.start).is_err()
            });
            held.reserve_exact(offered.len());
            held.extend(&offered);
            held.make_contiguous().sort_by_key(|bucket| bucket.start);
            offered
        };
        SeriesData {
            raw: Vec::new(),
            fine: merge(&mut self.fine, data.fine, FINE, self.depth.min(FINE_REACH)),
            coarse: merge(&mut self.coarse, data.coarse, COARSE, self.depth),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Sample;
    use crate::series::Stat;
    use crate::spec::Across;

    /// Two and a half minutes into a coarse bucket.
    const NOW: Timestamp = Timestamp(1_772_409_750_000);
    const TICK: Span = Span::seconds(15);

    fn instants(page: Page) -> impl Iterator<Item = Timestamp> {
        (page.from.0..page.until.0).step_by(page.step.0 as usize).map(Timestamp)
    }

    /// Fills it from a source that always says 1, and returns the pages and what was to be saved.
    fn fill(series: &mut Series, failures: usize) -> (Vec<Page>, Vec<SeriesData>) {
        let (mut pages, mut saved) = (Vec::new(), Vec::new());
        let mut backfill = Backfill::of(series, NOW).unwrap();
        (0..failures).for_each(|_| backfill.failed());
        while let Some(page) = backfill.page() {
            let ones = instants(page).map(|at| (at, Measurement::single(at, 1.0))).collect();
            saved.push(series.backfill(NOW, page.buckets(&MetricSpec::new("load"), TICK, ones)));
            backfill.done(page);
            pages.push(page);
        }
        (pages, saved)
    }

    fn means(series: &Series, since: Timestamp, step: Span) -> Vec<f64> {
        series.buckets(since, NOW, step, Stat::Mean).iter().map(|sample| sample.value).collect()
    }

    #[test]
    fn an_empty_series_is_filled_to_its_depth_in_pages_that_meet() {
        for (failures, most_points) in [(0, 1460), (2, 380), (50, 40)] {
            let mut series = Series::new(Span::ZERO, Span::days(5));
            let (pages, _) = fill(&mut series, failures);
            assert!(pages.windows(2).all(|pair| pair[1].until == pair[0].from));
            let sizes: Vec<_> = pages.iter().map(|page| instants(*page).count()).collect();
            assert!(sizes[0] <= most_points && sizes.iter().all(|size| *size <= 1460));
            assert!(sizes.len() < 20, "the pages do not grow back");
            assert_eq!(means(&series, Timestamp::MIN, COARSE), [1.0; 5 * 288]);
            assert_eq!(means(&series, NOW - Span::days(1), FINE), [1.0; 1439]);
            assert!(series.fine.len() < 2900 && series.coarse.iter().all(|it| it.count == 20));
        }
    }

    #[test]
    fn what_was_observed_stays_and_only_what_was_lacking_is_saved() {
        let mut series = Series::new(Span::ZERO, Span::hours(1));
        for minutes in [42, 41, 12, 2, 0] {
            series.push(Sample { at: NOW - Span::minutes(minutes), value: 7.0 });
        }
        let (pages, saved) = fill(&mut series, 0);
        assert_eq!((pages.len(), saved[0].coarse.len()), (1, 10));
        let expected = [1.0, 1.0, 1.0, 1.0, 7.0, 1.0, 1.0, 1.0, 1.0, 1.0, 7.0, 1.0];
        assert_eq!(means(&series, Timestamp::MIN, COARSE), expected);
        assert_eq!(series.fine.iter().filter(|bucket| bucket.mean == 7.0).count(), 5);
        assert_eq!(series.window_values().collect::<Vec<_>>(), [7.0]);
        assert!(Backfill::of(&series, NOW).is_none());
    }

    #[test]
    fn doubt_in_the_past_is_a_gap_too() {
        let from = NOW.floor(COARSE);
        let page = Page { from, until: from + COARSE, step: FINE };
        let at = |minute| from + Span::minutes(minute);
        let two = |at| Measurement { series: vec![Sample { at, value: 2.0 }; 2], readings: vec![] };
        let measurements = vec![
            (at(0), Measurement::single(at(0), 3.0)),
            (at(1), Measurement::single(at(1), f64::NAN)),
            (at(2), Measurement::single(at(2) - Span::minutes(3), 9.0)),
            (at(3), two(at(3))),
        ];
        let values = |across| {
            let spec = MetricSpec { across, ..MetricSpec::new("load") };
            let data = page.buckets(&spec, TICK, measurements.clone());
            (data.fine.iter().map(|bucket| bucket.mean).collect::<Vec<_>>(), data.coarse[0].max)
        };
        assert_eq!(values(None), (vec![3.0], 3.0));
        assert_eq!(values(Some(Across::Sum)), (vec![3.0, 4.0], 4.0));
    }
}
