//! What the tables of benchmarks show.

mod shape;
mod wrong_values;

pub(super) use self::shape::ANALYSIS as SHAPE;
pub(super) use self::wrong_values::{ANALYSIS as WRONG_VALUES, has_wrong_values};
