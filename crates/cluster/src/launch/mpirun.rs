//! Agents started by the `mpirun` on the search path, be it Open MPI's or MPICH's.

use std::process::{Command, Stdio};

use super::Remote;
use crate::error::{Context, Result};
use crate::ticket;

pub(super) fn command(remote: &Remote) -> Result<Command> {
    let program = remote.program()?;
    let mut command = Command::new("mpirun");
    command.args(&remote.arguments);
    if is_open_mpi()? {
        // It ranks its own host first wherever that is in a list, so each agent is told its seat.
        command.args(["--bind-to", "none"]);
        for (seat, host) in remote.hosts.iter().enumerate() {
            command.args((seat > 0).then_some(":"));
            command.args(["-n", "1", "-H", host, "-x", ticket::VARIABLE]).arg(&program);
            command.args(["agent", "--dial", "--seat", &seat.to_string()]);
        }
    } else {
        // Hydra ranks hosts in the order given, and passes on the whole environment.
        command.args(["-hosts", &remote.hosts.join(","), "-ppn", "1"]);
        command.args(["-n", &remote.hosts.len().to_string()]).arg(program);
        command.args(["agent", "--dial"]);
    }
    Ok(command)
}

fn is_open_mpi() -> Result<bool> {
    let asked = Command::new("mpirun").arg("--version").stdin(Stdio::null()).output();
    let version = asked.doing("run mpirun")?.stdout;
    let version = String::from_utf8_lossy(&version);
    Ok(version.contains("Open MPI") || version.contains("OpenRTE"))
}
