//! What a benchmark reports as it goes.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::{BackendKind, Collective, DataType, Op, Sizes};

/// Receives results. With `-t`, several threads call it.
pub trait Observer: Sync {
    /// Called on process 0 only, with what all processes found.
    fn event(&self, event: Event);

    /// Called on every process for each of its ranks, before the first operation.
    fn device(&self, _device: &Device) {}

    /// Called on every working thread just before a run of timed iterations, off the clock.
    fn timing(&self, _rank: usize, _cell: &Cell) {}

    /// Called on every working thread for each timed iteration: always on `tcp`, and on `nccl`
    /// with `-I 1` or `--duration`. The clock is running, so it must be quick.
    fn iteration(&self, _iteration: &Iteration<'_>) {}
}

/// One timed iteration on one working thread.
#[derive(Debug, Clone, Copy)]
pub struct Iteration<'a> {
    /// The thread's first rank.
    pub rank: usize,
    pub cell: &'a Cell,
    /// Counts from 0 in each cell, and means the same iteration on every rank.
    pub index: u64,
    pub started: Instant,
    /// By the host's clock. With `-I 1` alone on `nccl` the host does not wait for each
    /// iteration: this is then the time between two CUDA events, reported after the last one.
    pub elapsed: Duration,
    /// The GPU's part of `elapsed`, where both clocks were read.
    pub gpu: Option<Duration>,
}

/// A result. `Started` comes first and `Finished` last; wrong values come before their row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Started(Header),
    Row(Box<Row>),
    Wrong(WrongValues),
    /// Follows the last row of a run that had wrong values.
    Audit(Audit),
    Finished(Summary),
}

/// What is about to run, and where.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub collective: Collective,
    pub backend: BackendKind,
    /// As `ncclGetVersion` gives it, such as 22809.
    pub nccl_version: Option<u32>,
    pub nccl_path: Option<PathBuf>,
    /// The sizes asked for, cut to fit memory.
    pub sizes: Sizes,
    /// One for each rank, in order.
    pub devices: Vec<Device>,
    /// What was chosen, cut or skipped on the user's behalf.
    pub notes: Vec<String>,
}

/// Where a rank runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// Counted over the whole job, whatever the group.
    pub rank: usize,
    pub process: usize,
    /// The group from `NCCL_TESTS_SPLIT`, or 0.
    pub group: usize,
    pub pid: u32,
    pub host: String,
    /// The CUDA device number; 0 on `tcp`.
    pub index: usize,
    /// PCI domain, bus and device, such as `0000:1a:00`; all zero on `tcp`.
    pub bus: String,
    pub name: String,
}

/// The left-hand columns of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case {
    /// In bytes.
    pub size: usize,
    /// In elements, as passed to the collective.
    pub count: usize,
    pub datatype: DataType,
    pub op: Option<Op>,
    pub root: Option<usize>,
}

/// Whether the input and the result share a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    OutOfPlace,
    InPlace,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OutOfPlace => "out of place",
            Self::InPlace => "in place",
        })
    }
}

/// Half a row: a run of like iterations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cell {
    /// Counts from 0 over the whole run, alike on every rank.
    pub number: u64,
    pub case: Case,
    pub placement: Placement,
}

/// One line of the table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub case: Case,
    pub out_of_place: Measurement,
    pub in_place: Measurement,
    /// For `NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY`: the bytes that each rank sends and receives.
    pub bytes_by_rank: Vec<(usize, usize)>,
}

/// What was measured in one cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub iterations: u64,
    /// The mean time of one operation, combined over threads and processes as `-a` says.
    pub time_us: f64,
    /// The part of that time which process 0 spent issuing the operation.
    pub cpu_time_us: f64,
    /// In 10^9 bytes a second.
    pub algbw: f64,
    pub busbw: f64,
    /// Wrong elements over all ranks, if they were checked.
    pub wrong: Option<u64>,
    /// With `-I 1`.
    pub per_iteration: Option<IterationStats>,
}

/// The spread of iteration times, each taken from its slowest process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IterationStats {
    pub skipped_iterations: usize,
    pub min_us: f64,
    pub max_us: f64,
    pub avg_us: f64,
    pub p50_us: f64,
    pub p95_us: f64,
    pub p99_us: f64,
    pub stdev_us: f64,
    pub cv_pct: f64,
    /// Empty with `--duration`, where it would grow without bound.
    pub times_us: Vec<f64>,
    /// The same for each process, when there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub per_process_max_times_us: Vec<Vec<f64>>,
}

/// The wrong elements that one rank held after one operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrongValues {
    pub rank: usize,
    pub cell: Cell,
    /// The timed iteration that gave them, or none for the untimed check.
    pub iteration: Option<u64>,
    pub count: u64,
    /// The offsets of the first and last, in elements from the start of the result.
    pub first: usize,
    pub last: usize,
    /// The first few.
    pub examples: Vec<WrongElement>,
    pub pattern: Pattern,
}

/// One wrong element.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrongElement {
    pub offset: usize,
    /// The rank that this element was copied from; none for a reduction.
    pub source: Option<usize>,
    /// The value and its bits, such as `1.5 (0x3fc00000)`.
    pub expected: String,
    pub actual: String,
}

/// What a rank's wrong elements have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    /// Each differs in one bit: `bit`, if it is always the same one.
    BitFlip {
        bit: Option<u32>,
    },
    /// Each is the reduction of all ranks but this one.
    MissingShare {
        rank: usize,
    },
    /// Each is the result of the previous operation.
    Stale,
    /// Each holds what the buffer held before the operation.
    Unwritten,
    Unknown,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BitFlip { bit: Some(bit) } => write!(f, "bit {bit} is flipped"),
            Self::BitFlip { bit: None } => f.write_str("one bit is flipped in each"),
            Self::MissingShare { rank } => write!(f, "rank {rank}'s share is missing"),
            Self::Stale => f.write_str("stale data from the previous operation"),
            Self::Unwritten => f.write_str("never written"),
            Self::Unknown => f.write_str("no known pattern"),
        }
    }
}

/// Which pairs of ranks damage data. A reduction spreads one rank's damage to all, so after wrong
/// values every rank sends checked bytes straight to every other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    /// Messages sent from each rank to each other rank of its group.
    pub rounds: u32,
    pub message_bytes: usize,
    /// Pairs not listed delivered every message intact.
    pub damaged: Vec<Damage>,
}

/// How many of an audit's messages from one rank to another arrived damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    pub from: usize,
    pub to: usize,
    pub rounds: u32,
}

/// The outcome of a run that reached its end.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// nccl-tests' "Out of bounds values": failed checks, counted on each thread.
    pub failed_checks: u64,
    /// The mean of all bus bandwidths in the table; none if it has no rows.
    pub average_busbw: Option<f64>,
    /// `NCCL_TESTS_MIN_BW`.
    pub min_busbw: Option<f64>,
}

impl Summary {
    /// Whether the mean bus bandwidth fell more than a tenth short of `NCCL_TESTS_MIN_BW`.
    pub fn too_slow(&self) -> bool {
        self.average_busbw.zip(self.min_busbw).is_some_and(|(mean, min)| mean < 0.9 * min)
    }

    /// The status with which nccl-tests would exit.
    pub fn exit_code(&self) -> u8 {
        if self.failed_checks > 0 || self.too_slow() { 7 } else { 0 }
    }
}
