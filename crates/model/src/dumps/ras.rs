//! What NCCL's RAS subsystem reported.

#[derive(Clone, Debug, Default)]
pub struct Report {}
