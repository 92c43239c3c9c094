//! Who waits for whom, from flight recorder dumps and RAS reports.

use crate::rule::Analysis;

pub(crate) const ANALYSES: &[Analysis] = &[];
