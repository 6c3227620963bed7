//! Single samples, oldest first, in 12 bytes each: they are most of a large controller's memory.

use std::collections::VecDeque;

use crate::model::Sample;
use crate::time::{Span, Timestamp};

/// More than any series keeps, and half of what an offset can hold.
const LONGEST: Span = Span(u32::MAX as u64 / 2);

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Packed {
    offset_ms: u32,
    value: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Samples {
    origin: Timestamp,
    items: VecDeque<Packed>,
}

/// Doubling would leave a third of the memory unused, on average.
fn spare_room(length: usize) -> usize {
    length / 16 + 2
}

pub fn push_snugly<T>(items: &mut VecDeque<T>, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact(spare_room(items.len()));
    }
    items.push_back(item);
}

/// Leaves room for the next few, so that a restored series does not move at once.
pub fn shrink<T>(items: &mut VecDeque<T>) {
    items.shrink_to(items.len() + spare_room(items.len()));
}

impl Samples {
    /// `samples` are oldest first.
    pub fn of(samples: &[Sample]) -> Self {
        let Some(newest) = samples.last() else { return Self::default() };
        let samples = &samples[samples.partition_point(|it| newest.at.since(it.at) > LONGEST)..];
        let origin = samples[0].at;
        let pack =
            |it: &Sample| Packed { offset_ms: it.at.since(origin).0 as u32, value: it.value };
        let mut items = VecDeque::with_capacity(samples.len() + spare_room(samples.len()));
        items.extend(samples.iter().map(pack));
        Self { origin, items }
    }

    fn unpack(&self, packed: &Packed) -> Sample {
        Sample { at: self.origin + Span(packed.offset_ms.into()), value: packed.value }
    }

    /// `sample` is not older than the newest.
    pub fn push(&mut self, sample: Sample) {
        if self.items.is_empty() || sample.at.since(self.origin) > LONGEST.times(2) {
            self.forget_before(sample.at - LONGEST);
            let oldest = self.oldest().unwrap_or(sample.at);
            let shift = self.items.front().map_or(0, |first| first.offset_ms);
            self.items.iter_mut().for_each(|item| item.offset_ms -= shift);
            self.origin = oldest;
        }
        let offset_ms = sample.at.since(self.origin).0 as u32;
        push_snugly(&mut self.items, Packed { offset_ms, value: sample.value });
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.iter().next().map(|sample| sample.at)
    }

    pub fn newest(&self) -> Option<Timestamp> {
        self.iter().next_back().map(|sample| sample.at)
    }

    /// The time of the oldest of the newest `count`.
    pub fn reach_of(&self, count: usize) -> Option<Timestamp> {
        self.items.get(self.items.len().saturating_sub(count)).map(|it| self.unpack(it).at)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Sample> {
        self.items.iter().map(|it| self.unpack(it))
    }

    pub fn between(&self, from: Timestamp, until: Timestamp) -> impl Iterator<Item = Sample> {
        let first = self.count_before(from);
        self.items.range(first..self.count_before(until).max(first)).map(|it| self.unpack(it))
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.items.drain(..self.count_before(time));
    }

    pub fn forget_from(&mut self, time: Timestamp) {
        self.items.truncate(self.count_before(time));
    }

    pub fn shrink(&mut self) {
        shrink(&mut self.items);
    }

    fn count_before(&self, time: Timestamp) -> usize {
        self.items.partition_point(|it| self.unpack(it).at < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_stay_exact_beyond_what_an_offset_holds() {
        let day = |day| Sample { at: Timestamp(-7) + Span::days(day), value: day as f64 };
        let mut samples = Samples::default();
        (0..=50).step_by(10).for_each(|number| samples.push(day(number)));
        assert_eq!(samples.iter().collect::<Vec<_>>(), [day(30), day(40), day(50)]);
        samples.push(day(500));
        assert_eq!(samples.iter().collect::<Vec<_>>(), [day(500)]);
    }
}
