//! Listings of hardware state, and fabric topologies.

mod fields;
mod nccl_log;

pub(crate) use self::nccl_log::{NCCL_OPENINGS, read_nccl_line};
use crate::format::{FileFormat, TextFormat};

pub(crate) const FILES: &[FileFormat] = &[];
pub(crate) const TEXTS: &[TextFormat] = &[];

/// Reads the file given to `--topology`.
pub fn read_topology(
    _file: &ringmedic_model::Name,
    _text: &str,
    _artifacts: &mut ringmedic_model::Artifacts,
) -> Result<(), crate::format::ReadError> {
    Err("no topology format is known".into())
}
