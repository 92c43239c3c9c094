//! What flight recorder dumps and RAS reports say of each rank's calls.

#[derive(Debug, Default)]
pub struct Dumps {}
