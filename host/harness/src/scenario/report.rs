//! The results of scenarios, in words that are safe for a terminal.

use std::fmt;
use std::time::Duration;

use trimtab_core::text::printable;
use trimtab_input::InputError;

use super::Failure;

/// More would bury the failure; `trimtab eval` shows them all.
const MAX_SHOWN: usize = 10;

#[derive(Debug)]
pub enum Outcome {
    Passed {
        ticks: u64,
    },
    Failed {
        failure: Box<Failure>,
        /// Where each of its mismatches was expected.
        lines: Vec<usize>,
    },
    /// The scenario or its file is wrong, so it says nothing of the policy.
    Broken(InputError),
}

/// One scenario that was run, or a file that could not be.
#[derive(Debug)]
pub struct Case {
    pub file: String,
    pub name: String,
    pub outcome: Outcome,
    pub took: Duration,
}

impl Case {
    /// What went wrong, a line an item. Empty if it passed.
    pub fn details(&self) -> Vec<String> {
        let (failure, lines) = match &self.outcome {
            Outcome::Passed { .. } => return Vec::new(),
            Outcome::Broken(error) => return error.to_string().lines().map(Into::into).collect(),
            Outcome::Failed { failure, lines } => (failure, lines),
        };
        let Failure { step, at, elapsed, mismatches, verdicts, log, .. } = &**failure;
        let mut text = Vec::new();
        for (mismatch, line) in mismatches.iter().zip(lines).take(MAX_SHOWN) {
            text.push(format!("{}:{line}: {}", self.file, mismatch.what));
            text.push(format!("  expected: {}", mismatch.expected));
            let mut actual = mismatch.actual.lines();
            text.push(format!("  actual:   {}", actual.next().unwrap_or_default()));
            text.extend(actual.map(|line| format!("            {line}")));
        }
        text.extend(more(mismatches.len()));
        let step = step.map(|step| format!(" in step {}", step + 1)).unwrap_or_default();
        text.push(format!("at {at}, {elapsed} from the start{step}"));
        for it in verdicts.iter().take(MAX_SHOWN) {
            let (before, after, why) = (it.before, it.replicas, it.explanation());
            text.push(format!("  {}: {before} -> {after}  {why}", it.target));
        }
        text.extend(more(verdicts.len()));
        if !log.is_empty() {
            text.push("log:".into());
            text.extend(log.iter().map(|line| format!("  {line}")));
        }
        text.iter().map(|line| printable(line.trim_end()).into_owned()).collect()
    }
}

fn more(count: usize) -> Option<String> {
    (count > MAX_SHOWN).then(|| format!("  and {} more", count - MAX_SHOWN))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.outcome {
            Outcome::Passed { .. } => "ok",
            Outcome::Failed { .. } => "FAIL",
            Outcome::Broken(_) => "ERROR",
        };
        write!(f, "  {word:<5} {}", printable(&self.name))?;
        self.details().iter().try_for_each(|line| write!(f, "\n        {line}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub broken: usize,
}

impl Tally {
    pub fn of(cases: &[Case]) -> Self {
        let mut tally = Self::default();
        for case in cases {
            match case.outcome {
                Outcome::Passed { .. } => tally.passed += 1,
                Outcome::Failed { .. } => tally.failed += 1,
                Outcome::Broken(_) => tally.broken += 1,
            }
        }
        tally
    }
}

/// What could not be run counts as failed, so that this line never reads well when all is not.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed + self.broken)
    }
}
