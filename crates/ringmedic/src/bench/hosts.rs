//! The flags that say where a benchmark runs.

use std::num::NonZeroU16;
use std::path::PathBuf;

use ringmedic_bench::{BackendChoice, Options, has_gpu};
use ringmedic_cluster::hosts::{self, Host, MAX_SLOTS};
use ringmedic_cluster::join::Member;
use ringmedic_cluster::launch::{Launcher, Remote};
use ringmedic_run::{Error, Processes};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Where to run")]
pub(super) struct HostArgs {
    /// Processes in all: on this host, or spread evenly over the hosts [default: on hosts, one for
    /// each GPU; here, one, or two without a GPU]
    #[arg(long, value_name = "N")]
    np: Option<NonZeroU16>,
    /// Such as 'gpu[01-16],login2'; HOST:N runs N processes there
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    /// A host a line, as for Open MPI or MPICH
    #[arg(long, value_name = "FILE", conflicts_with = "hosts")]
    hostfile: Option<PathBuf>,
    /// How to reach the hosts [default: srun inside a Slurm allocation, otherwise ssh]
    #[arg(long, value_name = "NAME")]
    launcher: Option<LauncherName>,
    /// One more argument for the launcher; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    launcher_arg: Vec<String>,
    /// Use this in place of ssh; it is called as PROGRAM HOST COMMAND
    #[arg(long, value_name = "PROGRAM")]
    rsh: Option<PathBuf>,
    /// Where ringmedic is on the hosts, so that it need not be copied
    #[arg(long, value_name = "PATH")]
    remote_bin: Option<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LauncherName {
    Ssh,
    Mpirun,
    Srun,
}

pub(super) enum Start {
    Join(Member),
    /// On this host, unless there is a `remote`.
    Launch {
        remote: Option<Remote>,
        processes: Processes,
    },
}

impl HostArgs {
    /// Called `as_link`, it stays on this host even inside an allocation, as nccl-tests would.
    pub(super) fn resolve(&self, options: &Options, as_link: bool) -> Result<Start, Error> {
        let for_remote = self.launcher.is_some()
            || self.rsh.is_some()
            || self.remote_bin.is_some()
            || !self.launcher_arg.is_empty();
        let hosts = match (&self.hosts, &self.hostfile) {
            (Some(list), _) => Some(hosts::from_list(list)?),
            (_, Some(path)) => Some(hosts::from_file(path)?),
            _ if for_remote => Some(hosts::allocated()?.ok_or_else(|| {
                Error::Usage(
                    "outside a Slurm allocation, a launcher needs --hosts or --hostfile".to_owned(),
                )
            })?),
            _ if self.np.is_some() => None,
            _ => match Member::detect()? {
                Some(member) => return Ok(Start::Join(member)),
                None if as_link => None,
                None => hosts::allocated()?,
            },
        };
        let np = self.np.map(|np| usize::from(np.get()));
        if np > Some(MAX_SLOTS * hosts.as_ref().map_or(1, Vec::len)) {
            return Err(Error::Usage(format!(
                "--np asks for over {MAX_SLOTS} processes on a host"
            )));
        }
        let Some(hosts) = hosts else {
            let on_tcp = options.backend == BackendChoice::Tcp
                || (options.backend == BackendChoice::Auto && !has_gpu());
            let count = np.unwrap_or(if on_tcp { 2 } else { 1 });
            return Ok(Start::Launch {
                remote: None,
                processes: Processes::PerHost(vec![Some(count)]),
            });
        };
        let processes = Processes::PerHost(spread(np, &hosts)?);
        let remote = Remote {
            hosts: hosts.into_iter().map(|host| host.name).collect(),
            launcher: self.launcher()?,
            arguments: self.launcher_arg.clone(),
            binary: self.remote_bin.clone(),
        };
        Ok(Start::Launch { remote: Some(remote), processes })
    }

    fn launcher(&self) -> Result<Launcher, Error> {
        Ok(match (self.launcher, &self.rsh) {
            (None | Some(LauncherName::Ssh), Some(program)) => Launcher::Rsh(program.clone()),
            (Some(_), Some(_)) => {
                return Err(Error::Usage("--rsh is only for --launcher ssh".to_owned()));
            }
            (None, None) if hosts::allocated()?.is_some() => Launcher::Srun,
            (None | Some(LauncherName::Ssh), None) => Launcher::Ssh,
            (Some(LauncherName::Mpirun), None) => Launcher::Mpirun,
            (Some(LauncherName::Srun), None) => Launcher::Srun,
        })
    }
}

/// `--np` overrides slots; the first hosts take what does not divide.
fn spread(np: Option<usize>, hosts: &[Host]) -> Result<Vec<Option<usize>>, Error> {
    let count = hosts.len();
    match np {
        None => Ok(hosts.iter().map(|host| host.slots).collect()),
        Some(np) if np < count => Err(Error::Usage(format!(
            "--np counts the processes of all hosts, and {np} is too few for {count} hosts"
        ))),
        Some(np) => {
            Ok((0..count).map(|host| Some(np / count + usize::from(host < np % count))).collect())
        }
    }
}
