//! What became of each object of the input.

use std::collections::HashSet;

use crate::Scaler;
use crate::field::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    /// The scaler does what the original did.
    Remark,
    /// It will do otherwise, or needs something from the user first.
    Change,
    /// Something that the workload depends on got no scaler, or only a dry run.
    Loss,
    /// The object cannot be read.
    Error,
    /// How to hand over.
    Step,
}

/// Something that the user should know, about a line of the input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    pub kind: NoteKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Whole,
    Changed,
    LeftOut,
    /// It has no autoscaling, or is read through its owner.
    Skipped,
}

pub struct Report {
    /// Such as "ScaledObject shop/mailer".
    pub title: String,
    pub outcome: Outcome,
    pub has_scaler: bool,
    /// By line, and then the steps in their order.
    pub notes: Vec<Note>,
}

impl Report {
    /// `notes` have the number of their object.
    pub(crate) fn of_each(
        roots: &[Field<'_>],
        notes: impl Iterator<Item = (usize, Note)>,
        scalers: &[Scaler],
    ) -> Vec<Self> {
        let mut by_object = vec![Vec::new(); roots.len()];
        notes.for_each(|(object, note)| by_object[object].push(note));
        let scaled: HashSet<_> = scalers.iter().flat_map(|scaler| &scaler.objects).collect();
        let report = |(root, notes): (&Field<'_>, _)| {
            Self::new(root.title(), notes, scaled.contains(&root.object))
        };
        roots.iter().zip(by_object).map(report).collect()
    }

    fn new(title: String, notes: Vec<Note>, has_scaler: bool) -> Self {
        let (steps, mut notes): (Vec<_>, Vec<_>) =
            notes.into_iter().partition(|note| note.kind == NoteKind::Step);
        notes.sort();
        let outcome = match notes.iter().map(|note| note.kind).max() {
            Some(NoteKind::Loss | NoteKind::Error) => Outcome::LeftOut,
            _ if !has_scaler => Outcome::Skipped,
            Some(NoteKind::Change) => Outcome::Changed,
            _ => Outcome::Whole,
        };
        // The workload still depends on what is left out, so no advice may switch that off.
        match outcome {
            Outcome::Whole | Outcome::Changed => notes.extend(steps),
            Outcome::LeftOut if !has_scaler => notes.retain(|note| note.kind >= NoteKind::Loss),
            _ => {}
        }
        let mut said = HashSet::new();
        notes.retain(|note| said.insert((note.line, note.message.clone())));
        Self { title, outcome, has_scaler, notes }
    }
}
