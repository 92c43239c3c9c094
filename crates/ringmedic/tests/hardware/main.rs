//! Hardware listings, topologies, the bandwidth model, and comparisons between jobs.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod bad_input;
mod bandwidth;
mod compare_baseline;
mod compare_each;
mod fixtures;
mod groups;
mod state;
mod support;
