//! Turns logs, dumps and traces into facts. Nothing here judges them.

mod dumps;
mod format;
mod hardware;
mod open;
mod runs;
mod timings;

pub use format::ReadError;
pub use hardware::read_topology;
