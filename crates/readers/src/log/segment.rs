//! The facts of one stretch of one file, before files are joined.

use std::collections::BTreeMap;

use ringmedic_model::benchmark::Benchmark;
use ringmedic_model::event::{Event, Who};
use ringmedic_model::series::Series;
use ringmedic_model::{Evidence, Name, Process, Seen, Version};

/// A file is cut wherever a new attempt seems to begin. A wrong cut does no harm, because
/// segments that can be of one attempt are joined again.
#[derive(Debug, Default)]
pub(crate) struct Segment {
    pub file: Name,
    /// Its place among the segments of its file.
    pub index: usize,
    pub processes: Vec<LoggedProcess>,
    pub events: Vec<LoggedEvent>,
    pub series: Vec<(Origin, Series)>,
    pub benchmarks: Vec<Benchmark>,
    /// Lines of launchers and headers that tie some of host, pid, rank and task together.
    pub sightings: Vec<Origin>,
    /// What a prefix calls a host, and what NCCL calls it.
    pub aliases: BTreeMap<Name, Name>,
    pub exported: BTreeMap<Name, Seen<Name>>,
    pub nccl_banner: Option<Seen<Version>>,
    pub progress: Option<Evidence>,
    /// The first line that looks like an error of a GPU job, and that no rule knows.
    pub unknown_error: Option<Evidence>,
    pub launched_together: Option<Evidence>,
    /// How many lines reported a training step.
    pub steps: u64,
    /// Whether torchrun or the like is present, so that a task is a host rather than a rank.
    pub has_inner_launcher: bool,
    /// Whether a process of the segment before was still at work well into this one.
    pub overlaps_previous: bool,
}

impl Segment {
    /// Whether it shows anything of a job.
    pub(crate) fn is_telling(&self) -> bool {
        !(self.processes.is_empty()
            && self.events.is_empty()
            && self.benchmarks.is_empty()
            && self.series.is_empty()
            && self.nccl_banner.is_none())
    }
}

/// What a line says about where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub who: Who,
    /// The label of srun or mpirun.
    pub task: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct LoggedProcess {
    pub process: Process,
    pub task: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct LoggedEvent {
    pub event: Event,
    /// The label on its line.
    pub task: Option<u32>,
    /// Whether its `rank` field is really one of srun's task numbers.
    pub names_tasks: bool,
}
