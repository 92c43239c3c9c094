//! `ringmedic bench`.

use std::process::ExitCode;

/// Runs the benchmark if that is what the command line asks for.
pub(crate) fn intercept() -> Option<ExitCode> {
    None
}
