//! The state of hosts, NICs and GPUs, and the fabric between them.

#[derive(Debug, Default)]
pub struct Hardware {}
