//! The size of an LLM's requests over time.

use super::source::Source;
use super::{MAX_ROWS, Trace};

/// Mean tokens a request, for each bucket of a [`Trace`]. Every mean is finite and not negative:
/// a bucket without requests has those of the bucket before it, or else of the first that has any.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    pub input: Vec<f64>,
    pub output: Vec<f64>,
}

/// The mean tokens of some requests, on one side.
pub(super) struct Size {
    /// An instant within their bucket.
    pub time_ms: i64,
    pub requests: f64,
    pub tokens: f64,
}

/// Those of the input, then those of the output.
pub(super) type Sizes = [Vec<Size>; 2];

impl Trace {
    pub(super) fn with_sizes(mut self, source: &mut Source<'_>, sizes: Option<Sizes>) -> Self {
        let Some([input, output]) = sizes else {
            return self;
        };
        if self.buckets() > MAX_ROWS {
            source.note(format!("tokens are left out: their limit is {MAX_ROWS} buckets"));
        } else if let (Some(input), Some(output)) = (self.means(&input), self.means(&output)) {
            self.tokens = Some(Tokens { input, output });
        } else {
            source.note("tokens are left out: no row with load has them");
        }
        self
    }

    fn means(&self, sizes: &[Size]) -> Option<Vec<f64>> {
        let last = self.buckets().checked_sub(1)? as i64;
        let mut totals = vec![(0.0, 0.0); self.buckets()];
        for size in sizes {
            let bucket = ((size.time_ms - self.start_ms()) / self.bucket_ms()).clamp(0, last);
            let (tokens, requests) = &mut totals[bucket as usize];
            *tokens += size.tokens * size.requests;
            *requests += size.requests;
        }
        let mean =
            |(tokens, requests): &(f64, f64)| Some(tokens / requests).filter(|m| m.is_finite());
        let mut held = totals.iter().find_map(mean)?;
        let hold = |total| {
            held = mean(total).unwrap_or(held);
            held
        };
        Some(totals.iter().map(hold).collect())
    }
}
