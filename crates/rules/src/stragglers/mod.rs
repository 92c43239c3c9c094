//! Who is late to its collectives, from traces.

use crate::rule::Analysis;

pub(crate) const ANALYSES: &[Analysis] = &[];
