//! `ringmedic diagnose` on logs.

mod arrival;
mod attempts;
mod bad_input;
mod benchmarks;
mod cluster;
mod command_line;
mod docs;
mod jobs;
mod properties;
mod recorded;
mod settings;
mod spikes;
mod structure;
mod support;
