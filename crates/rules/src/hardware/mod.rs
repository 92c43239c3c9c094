//! Faults in the state of hardware, and the bandwidth to expect of it.

use crate::rule::Analysis;

pub(crate) const ANALYSES: &[Analysis] = &[];

/// Last word on the candidates before they are ordered: moves blame from hosts to the switch,
/// rail or NVLink domain that they share, and identifies blamed parts.
pub(crate) fn refine(_job: &ringmedic_model::Job, _candidates: &mut Vec<crate::Candidate>) {}
