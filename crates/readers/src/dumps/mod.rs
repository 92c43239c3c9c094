//! Flight recorder dumps and RAS reports.

use crate::format::{FileFormat, TextFormat};

pub(crate) const FILES: &[FileFormat] = &[];
pub(crate) const TEXTS: &[TextFormat] = &[];
