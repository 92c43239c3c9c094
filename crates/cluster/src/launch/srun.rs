//! Agents started by `srun`, inside an allocation or making one.

use std::process::Command;

use super::Remote;
use crate::error::Result;

pub(super) fn command(remote: &Remote) -> Result<Command> {
    let count = remote.hosts.len();
    let mut command = Command::new("srun");
    command.args([
        format!("--nodelist={}", remote.hosts.join(",")),
        format!("--nodes={count}"),
        format!("--ntasks={count}"),
    ]);
    // The ticket is in the environment, and the others must outlive an agent to report its death.
    command.args(["--ntasks-per-node=1", "--export=ALL", "--kill-on-bad-exit=0"]);
    command.args(["--mpi=none", "--cpu-bind=none", "--job-name=ringmedic"]);
    command.args(&remote.arguments).arg(remote.program()?).args(["agent", "--dial"]);
    Ok(command)
}
