//! The folders that `--out` writes.

mod bench;

use crate::format::{FileFormat, TextFormat};

pub(crate) const FILES: &[FileFormat] = &[bench::FORMAT];
pub(crate) const TEXTS: &[TextFormat] = &[];
