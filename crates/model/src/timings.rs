//! How long each rank spent in each collective, from traces.

#[derive(Debug, Default)]
pub struct Timings {}
