//! What coordinator, agents and workers say to each other. All are the same release.

use std::io::{self, BufRead, Write};
use std::ops::Range;

use ringmedic_bench::{Cell, Event, Options, Summary};
use ringmedic_cluster::Secret;
use ringmedic_cluster::settings::Settings;
use ringmedic_model::runs::{Failure, Path, Position, Spike, Timeout};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// From the coordinator to an agent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Down {
    Start {
        job: Box<Job>,
        processes: Range<usize>,
        settings: Settings,
    },
    /// For each of its workers.
    Order(Order),
    Finish {
        status: u8,
    },
}

/// From an agent to the coordinator.
#[derive(Debug, Serialize, Deserialize)]
pub struct Up(pub(crate) News);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum News {
    Report {
        process: usize,
        report: Report,
    },
    /// A line of a worker's standard output, where NCCL logs.
    Output(String),
    /// What the kernel says of a worker, in answer to [`Order::Inspect`].
    Seen {
        process: usize,
        stopped: bool,
        kernel: String,
    },
    Exited {
        process: usize,
        how: String,
        signal: Option<i32>,
    },
    /// The agent was asked to stop, and is leaving.
    Signalled(i32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) options: Options,
    /// The host of each process.
    pub(crate) hosts: Vec<String>,
    pub(crate) coordinator: String,
}

/// The first message from an agent to a worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub(crate) job: Job,
    pub(crate) process: usize,
    pub(crate) secret: Secret,
}

/// The others.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// The next parts of an all-gather, in the order of the processes.
    Gathered(Vec<Blob>),
    /// Asks for a [`Report::Status`]; with `sound`, one for which the connections are tried.
    Inspect { sound: bool },
}

/// From a worker to its agent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// Sent when it has advanced.
    Beat(Position),
    Gather(Blob),
    Event(Event),
    Laps(Laps),
    Spike(Spike),
    Timeout(Timeout),
    Status {
        position: Position,
        awaiting: Vec<u32>,
        paths: Vec<Path>,
    },
    Finished(Summary),
    Failed(Failure),
}

/// The iterations that one thread has timed since it last said.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Laps {
    pub(crate) cell: Cell,
    /// Nanoseconds, and how many took them.
    pub(crate) histogram: Vec<(u64, u64)>,
    /// Whether the thread is done with the cell.
    pub(crate) last: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Blob(#[serde(with = "hex")] pub(crate) Vec<u8>);

/// Between an agent and its workers, a message is a line of JSON.
pub(crate) fn write_line(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// Gives nothing once the other end has gone, be it in the middle of a line.
pub(crate) fn read_line<T: DeserializeOwned>(from: &mut impl BufRead) -> Option<io::Result<T>> {
    let mut line = Vec::new();
    from.read_until(b'\n', &mut line).ok().filter(|_| line.ends_with(b"\n"))?;
    Some(serde_json::from_slice(&line).map_err(io::Error::from))
}
