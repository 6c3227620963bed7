//! Which columns hold an LLM's tokens, and whether they are means or totals.

use super::MAX_VALUE;
use super::layout::{Kind, Layout};
use super::names::Name;
use super::number::Numbers;
use super::rows::Rows;
use super::series::{Point, Unit};
use super::source::Source;
use super::tokens::{Size, Sizes};
use crate::{ErrorKind, InputError};

const MEAN: &str = "mean avg average";
const TOTAL: &str = "total sum";
/// These may stand beside the words for a side, as in `num_prompt_tokens`.
const BESIDE: &str = "token length len num n count usage per request req second sec s minute min";

struct Side {
    flag: &'static str,
    words: &'static str,
    /// A word that means this side only beside `tokens`: nginx's `request_length` is in bytes.
    loose_word: &'static str,
}

const INPUT: Side =
    Side { flag: "--input-tokens", words: "input prompt context prefill", loose_word: "request" };
const OUTPUT: Side = Side {
    flag: "--output-tokens",
    words: "output completion generated generation decode",
    loose_word: "response",
};

impl Side {
    fn find(
        &self,
        source: &Source<'_>,
        layout: &Layout,
        chosen: Option<&str>,
    ) -> Result<Option<usize>, InputError> {
        if let Some(wanted) = chosen {
            return layout.lookup(source, self.flag, wanted).map(Some);
        }
        let is_named = |text: &str| {
            let name = Name::new(text.rsplit('.').next().unwrap_or(text));
            name.has(self.words)
                && name.has("token length len")
                && name.has_only(&[self.words, BESIDE, MEAN, TOTAL])
                || name.has(self.loose_word)
                    && name.has("token")
                    && name.has_only(&[self.loose_word, "token"])
        };
        Ok(layout.columns.iter().position(|c| c.kind == Kind::Number && is_named(&c.name)))
    }
}

/// The column of input tokens, then that of output tokens.
#[derive(Clone, Copy)]
pub(super) struct TokenColumns(pub [usize; 2]);

impl TokenColumns {
    pub fn find(source: &mut Source<'_>, layout: &Layout) -> Result<Option<Self>, InputError> {
        let input = INPUT.find(source, layout, source.options.input_tokens.as_deref())?;
        let output = OUTPUT.find(source, layout, source.options.output_tokens.as_deref())?;
        let (found, missing) = match (input, output) {
            (Some(input), Some(output)) => return Ok(Some(Self([input, output]))),
            (None, None) => return Ok(None),
            (Some(input), None) => (input, OUTPUT),
            (None, Some(output)) => (output, INPUT),
        };
        let message = format!(
            "column {} has the tokens of one side only; name the other with {}",
            layout.labels([found]),
            missing.flag
        );
        if source.options.names_tokens() {
            return Err(source.error(ErrorKind::Ambiguous, message));
        }
        source.note(format!("tokens are left out: {message}"));
        Ok(None)
    }

    /// The sizes in a table with a row for each request.
    pub fn of_requests(
        self,
        source: &mut Source<'_>,
        layout: &Layout,
        rows: &Rows,
        points: &[Point],
    ) -> Result<Sizes, InputError> {
        self.sizes(source, layout, rows, points, |_, point, tokens| {
            Some(Size { time_ms: point.time_ms, requests: 1.0, tokens })
        })
    }

    /// The sizes in a table with a row for each bucket. None if it is unclear what they are.
    pub fn of_buckets(
        self,
        source: &mut Source<'_>,
        layout: &Layout,
        rows: &Rows,
        points: &[Point],
        unit: Unit,
        bucket_ms: i64,
    ) -> Result<Option<Sizes>, InputError> {
        let names = self.0.map(|column| Name::new(&layout.columns[column].name));
        let is_mean = |name: &Name| name.has(MEAN) || name.has("per") && name.has("request req");
        // The time over which a column adds tokens up, if it does.
        let summed_ms = names.each_ref().map(|name| {
            name.rate_unit_ms().or((name.has(TOTAL) && !is_mean(name)).then_some(bucket_ms))
        });
        let is_clear = |side: usize| match summed_ms[side] {
            Some(_) => unit != Unit::Cumulative,
            None => is_mean(&names[side]) || source.options.names_tokens(),
        };
        if !(is_clear(0) && is_clear(1)) {
            source.note(format!(
                "tokens are left out: columns {} may be means or totals; name them with --input-tokens and --output-tokens if they are means, or put `total` in their names if they are each bucket's totals",
                layout.labels(self.0)
            ));
            return Ok(None);
        }
        let size = |side: usize, point: &Point, cell: f64| {
            let requests = match unit {
                Unit::Count => point.value?,
                Unit::Rate { per_ms } => point.value? * bucket_ms as f64 / per_ms as f64,
                Unit::Cumulative => 1.0,
            };
            let tokens =
                summed_ms[side].map_or(cell, |ms| cell * bucket_ms as f64 / ms as f64 / requests);
            // The middle of the bucket, so that a row that is a little early stays in it.
            (requests > 0.0).then_some(Size {
                time_ms: point.time_ms + bucket_ms / 2,
                requests,
                tokens,
            })
        };
        self.sizes(source, layout, rows, points, size).map(Some)
    }

    /// `size` takes the side, a row, and its cell on that side.
    fn sizes(
        self,
        source: &mut Source<'_>,
        layout: &Layout,
        rows: &Rows,
        points: &[Point],
        size: impl Fn(usize, &Point, f64) -> Option<Size>,
    ) -> Result<Sizes, InputError> {
        let mut sizes = Sizes::default();
        for (side, column) in self.0.into_iter().enumerate() {
            let cells = Numbers::read(source, rows.column(column), layout.delimiter)?.values;
            for (point, cell) in points.iter().zip(cells) {
                if let Some(cell) = cell.filter(|cell| !(0.0..=MAX_VALUE).contains(cell)) {
                    let message =
                        format!("tokens must be between 0 and {MAX_VALUE:e}, found {cell}");
                    return Err(source.error_at(ErrorKind::Invalid, point.row, message));
                }
                sizes[side].extend(cell.and_then(|cell| size(side, point, cell)));
            }
        }
        source.note(format!(
            "tokens are from columns {} (--input-tokens and --output-tokens change this)",
            layout.labels(self.0)
        ));
        Ok(sizes)
    }
}
