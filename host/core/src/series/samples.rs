//! Single samples, oldest first. They are most of a large controller's memory.
//!
//! They lie in blocks of one size, because thousands of buffers that all grow in the same minute
//! leave holes in the heap that none of them fits.

use std::collections::VecDeque;

use crate::model::Sample;
use crate::time::{Span, Timestamp};

/// More than any series keeps, and half of what an offset can hold.
const LONGEST: Span = Span(u32::MAX as u64 / 2);
const BLOCK: usize = 30;

#[derive(Clone, Debug)]
struct Block {
    offsets_ms: Box<[u32; BLOCK]>,
    values: Values,
}

/// In the least room that keeps every bit.
#[derive(Clone, Debug)]
enum Values {
    /// As a ready count or an empty queue mostly is.
    Same(f64),
    /// As counts are.
    Narrow(Box<[f32; BLOCK]>),
    Wide(Box<[f64; BLOCK]>),
}

fn narrow(value: f64) -> Option<f32> {
    Some(value as f32).filter(|narrow| f64::from(*narrow).to_bits() == value.to_bits())
}

impl Values {
    fn get(&self, place: usize) -> f64 {
        match self {
            Self::Same(value) => *value,
            Self::Narrow(values) => values[place].into(),
            Self::Wide(values) => values[place],
        }
    }

    fn set(&mut self, place: usize, value: f64) {
        match (&mut *self, narrow(value)) {
            (Self::Same(same), _) if same.to_bits() == value.to_bits() => {}
            (Self::Same(same), Some(value)) if narrow(*same).is_some() => {
                let mut values = Box::new([*same as f32; BLOCK]);
                values[place] = value;
                *self = Self::Narrow(values);
            }
            (Self::Narrow(values), Some(value)) => values[place] = value,
            (Self::Wide(values), _) => values[place] = value,
            _ => {
                let mut values = Box::new(std::array::from_fn(|place| self.get(place)));
                values[place] = value;
                *self = Self::Wide(values);
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Samples {
    origin: Timestamp,
    blocks: VecDeque<Block>,
    /// The places that are in use, counted from the start of the first block.
    first: usize,
    end: usize,
}

impl Samples {
    /// `samples` are oldest first.
    pub fn of(samples: &[Sample]) -> Self {
        let mut all = Self::default();
        samples.iter().for_each(|sample| all.push(*sample));
        all
    }

    fn get(&self, place: usize) -> Sample {
        let (block, place) = (&self.blocks[place / BLOCK], place % BLOCK);
        let at = self.origin + Span(block.offsets_ms[place].into());
        Sample { at, value: block.values.get(place) }
    }

    /// `sample` is not older than the newest.
    pub fn push(&mut self, sample: Sample) {
        if self.first == self.end {
            self.origin = sample.at;
        } else if sample.at.since(self.origin) > LONGEST.times(2) {
            let kept = self.between(sample.at - LONGEST, Timestamp::MAX).chain([sample]);
            *self = Self::of(&kept.collect::<Vec<_>>());
            return;
        }
        let (block, place) = (self.end / BLOCK, self.end % BLOCK);
        if place == 0 {
            let (offsets_ms, values) = (Box::default(), Values::Same(sample.value));
            self.blocks.push_back(Block { offsets_ms, values });
        }
        let block = &mut self.blocks[block];
        block.offsets_ms[place] = sample.at.since(self.origin).0 as u32;
        block.values.set(place, sample.value);
        self.end += 1;
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.iter().next().map(|sample| sample.at)
    }

    pub fn newest(&self) -> Option<Timestamp> {
        self.iter().next_back().map(|sample| sample.at)
    }

    /// The time of the oldest of the newest `count`.
    pub fn reach_of(&self, count: usize) -> Option<Timestamp> {
        let place = self.end.saturating_sub(count).max(self.first);
        (place < self.end).then(|| self.get(place).at)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Sample> {
        (self.first..self.end).map(|place| self.get(place))
    }

    pub fn between(&self, from: Timestamp, until: Timestamp) -> impl Iterator<Item = Sample> {
        (self.place_of(from)..self.place_of(until)).map(|place| self.get(place))
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        let first = self.place_of(time);
        self.blocks.drain(..first / BLOCK);
        self.first = first % BLOCK;
        self.end -= first - self.first;
    }

    pub fn forget_from(&mut self, time: Timestamp) {
        self.end = self.place_of(time);
        self.blocks.truncate(self.end.div_ceil(BLOCK));
    }

    /// Of the first sample that is not before `time`.
    fn place_of(&self, time: Timestamp) -> usize {
        let (mut low, mut high) = (self.first, self.end);
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).at < time {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    proptest! {
        #[test]
        fn it_holds_what_a_plain_list_would(
            steps in prop::collection::vec((0..4, 0..100_i64, 0..5_usize), 0..60),
        ) {
            let (mut samples, mut list, mut now) = (Samples::default(), Vec::<Sample>::new(), 0);
            let bits = |sample: Sample| (sample.at, sample.value.to_bits());
            for (action, count, value) in steps {
                let back = Timestamp(now - count);
                if action == 0 {
                    samples.forget_before(back);
                    list.retain(|it| it.at >= back);
                } else if action == 1 {
                    samples.forget_from(back);
                    list.retain(|it| it.at < back);
                    now = back.0;
                } else {
                    for at in (now..now + count).map(Timestamp) {
                        list.push(Sample { at, value: [0.0, -0.0, 0.1, at.0 as f64, at.0 as f64 / 7.0][value] });
                        samples.push(list[list.len() - 1]);
                    }
                    now += count;
                }
                prop_assert!(samples.iter().map(bits).eq(list.iter().copied().map(bits)));
                let reach = list.get(list.len().saturating_sub(40)).map(|it| it.at);
                prop_assert_eq!(samples.reach_of(40), reach);
                prop_assert!(samples.blocks.len() <= list.len() / BLOCK + 2);
            }
        }
    }
}
