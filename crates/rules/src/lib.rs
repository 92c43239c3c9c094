//! Judges the facts about a job. Nothing here does I/O or knows a format.

pub mod compare;
mod hangs;
mod hardware;
mod rule;
mod runs;
mod stragglers;

pub use rule::{Candidate, Rule};
