//! Findings that need more than one job.

use ringmedic_model::{Job, Report};

use crate::rule::{Candidate, Rule};

pub(crate) const RULES: &[&Rule] = &[];

/// What changed from a `good` job to a `bad` one. These join the bad job's own candidates.
pub fn baseline(_good: &Job, _bad: &Job) -> Vec<Candidate> {
    Vec::new()
}

/// Ranks hosts by their share in the failures of many named jobs.
pub fn across_jobs(_jobs: &[(String, Report)]) -> Vec<Candidate> {
    Vec::new()
}
