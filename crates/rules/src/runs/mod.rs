//! Why a run of `ringmedic bench` hung, spiked or went wrong.

use crate::rule::Analysis;

pub(crate) const ANALYSES: &[Analysis] = &[];
