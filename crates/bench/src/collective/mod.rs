//! The collectives, one to a file.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::element::write_name;

/// A collective operation, named as in nccl-tests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Reduce,
    Alltoall,
    Alltoallv,
    Gather,
    Scatter,
    Sendrecv,
    Hypercube,
}

impl Collective {
    /// The collective that a program with this file name runs, such as `all_reduce_perf`.
    pub fn from_program_name(name: &str) -> Option<Self> {
        let name = name.strip_suffix("_mpi").unwrap_or(name);
        Self::from_str(name.strip_suffix("_perf")?, false).ok()
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}
