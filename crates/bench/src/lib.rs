//! One process's part in a collective benchmark, with nccl-tests' flags and output.
//!
//! [`Flags`] resolve to [`Options`]. Every process of a job then calls [`run`] with a [`Control`]
//! plane that joins it to the others. It keeps [`Progress`] current for a watchdog, and tells an
//! [`Observer`] what it measures. This crate starts no process and draws no conclusion.
//!
//! A *process* is a member of the control plane. A *rank* is a member of a collective: one for
//! each process on `tcp`, and one for each GPU on `nccl`.

mod collective;
mod control;
mod element;
mod error;
mod event;
mod options;
mod progress;

pub use collective::Collective;
pub use control::Control;
pub use element::{DataType, Op};
pub use error::Error;
pub use event::{
    Audit, Case, Cell, Damage, Device, Event, Header, Iteration, IterationStats, Measurement,
    Observer, Pattern, Placement, Row, Summary, WrongElement, WrongValues,
};
pub use options::{
    Average, BackendChoice, BackendKind, Blocking, Flags, Options, Plant, Registration, Roots,
    Sizes, Split, Step, Traffic,
};
pub use progress::{Link, Phase, Progress, Snapshot};

/// Runs this process's part of the benchmark. Every process gets the same summary.
pub fn run(
    _options: &Options,
    _control: &mut dyn Control,
    _progress: &Progress,
    _observer: &dyn Observer,
) -> Result<Summary, Error> {
    Err(Error::Internal("this build has no back end".into()))
}
