//! What a policy answers.

/// The proposals of one call. A target that is left out keeps its count.
///
/// Make one from a single [`Proposal`] with `.into()`, or from several with `.collect()`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// At most one for each target.
    pub proposals: Vec<Proposal>,
}

impl Decision {
    /// A decision that proposes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a proposal.
    pub fn push(&mut self, proposal: Proposal) {
        self.proposals.push(proposal);
    }
}

impl From<Proposal> for Decision {
    fn from(proposal: Proposal) -> Self {
        Self { proposals: vec![proposal] }
    }
}

impl FromIterator<Proposal> for Decision {
    fn from_iter<I: IntoIterator<Item = Proposal>>(proposals: I) -> Self {
        Self { proposals: proposals.into_iter().collect() }
    }
}

/// A count for one target, from [`Target::propose`](crate::Target::propose) or
/// [`Target::hold`](crate::Target::hold).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "a proposal does nothing until it is returned in a decision"]
pub struct Proposal {
    /// The target's name.
    pub target: String,
    /// Fractions are rounded up. NaN, an infinite or a negative count gets the decision refused.
    pub replicas: f64,
    /// When shrinking: the ids of the replicas to remove, first choice first.
    pub remove: Vec<String>,
    /// Why, for the operator.
    pub reason: String,
}

impl Proposal {
    /// Names the replicas to remove, first choice first. The host takes as many as the count
    /// falls by.
    pub fn removing(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.remove.extend(ids.into_iter().map(Into::into));
        self
    }
}
