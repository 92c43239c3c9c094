//! What `ringmedic bench` observed.

#[derive(Debug, Default)]
pub struct Runs {}
