//! Profiler traces and timelines.

use crate::format::{FileFormat, TextFormat};

pub(crate) const FILES: &[FileFormat] = &[];
pub(crate) const TEXTS: &[TextFormat] = &[];
