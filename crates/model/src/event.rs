//! A message that a process printed, however many times.

use crate::{Evidence, Name};

#[derive(Clone, Debug)]
pub struct Event {
    pub message: Message,
    /// Who printed it.
    pub reporter: Who,
    /// Whom its `host`, `rank` and `pid` fields name.
    pub subjects: Vec<Who>,
    /// What the first occurrence held.
    pub fields: Vec<(Name, String)>,
    pub count: u64,
    pub first: Evidence,
    /// The last occurrence, if there are several.
    pub last: Option<Evidence>,
    /// When it first occurred, in seconds since the new year by the reporter's clock.
    pub time: Option<u32>,
    /// How many lines of its file reported a training step before the first occurrence.
    pub steps_before: u64,
    /// How many did after the last, which shows whether the job outlived it.
    pub steps_after: u64,
    /// How many lines of its file follow the last occurrence.
    pub lines_after: u64,
}

impl Event {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(field, _)| &**field == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.field(name)?.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Message {
    /// The index of a signature in the matcher.
    Known(usize),
    /// An `NCCL WARN` that no signature knows. Field: `text`.
    Warning,
    /// An exception that no signature knows. Fields: `type`, `text`, `place` if shown,
    /// and `in_collective` if it was raised in code that talks to other ranks.
    Exception,
    /// Horovod waits for the subjects. Field: `tensors`.
    Stall,
}

/// As much as is known of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Who {
    pub host: Option<Name>,
    /// The global rank.
    pub rank: Option<u32>,
    pub pid: Option<u32>,
}

impl Who {
    pub fn is_known(&self) -> bool {
        self.host.is_some() || self.rank.is_some()
    }
}
