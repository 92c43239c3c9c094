//! Writes reports and rule pages. Nothing here knows how a finding was reached.

pub mod hosts;
pub mod json;
pub mod pages;
pub mod text;
