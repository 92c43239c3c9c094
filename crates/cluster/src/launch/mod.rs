//! Starting one agent on each host, one module a launcher.
//!
//! An agent is this binary, run as `ringmedic agent` with the flags that [`AgentFlags`] stands for.
//! Locally and over ssh it talks on its standard input and output, so that nothing has to listen
//! and the hosts need no route back. Under mpirun and srun it dials the coordinator.

mod local;
mod mpirun;
mod piped;
mod srun;
mod ssh;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::Signal;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::probe::host_name;
use crate::process::{self, Children};
use crate::rendezvous::Gate;
use crate::ticket::{self, Ticket};
use crate::{Connection, Hello, Hub, Secret, join};

#[derive(Clone, Debug)]
pub enum Launcher {
    Ssh,
    /// A stand-in for ssh, called as `PROGRAM HOST COMMAND...`.
    Rsh(PathBuf),
    Mpirun,
    Srun,
}

/// Hosts, and the way to get an agent onto them.
#[derive(Clone, Debug)]
pub struct Remote {
    pub hosts: Vec<String>,
    pub launcher: Launcher,
    /// Extra arguments for the launcher.
    pub arguments: Vec<String>,
    /// Where ringmedic is installed on the hosts.
    pub binary: Option<String>,
}

impl Remote {
    /// The path to run on the hosts when nothing is copied.
    fn program(&self) -> Result<PathBuf> {
        match &self.binary {
            Some(path) => Ok(path.into()),
            None => env::current_exe().doing("find our own executable"),
        }
    }
}

impl<T: DeserializeOwned + Send + 'static> Hub<T> {
    /// Starts one agent on this host.
    pub fn local() -> Result<Self> {
        let hub = Self::new(vec![Some(host_name())])?;
        local::start(&hub, Secret::random()?);
        Ok(hub)
    }

    /// Starts an agent on each host, whose seat is the host's place in the list.
    pub fn launch(remote: &Remote) -> Result<Self> {
        let hub = Self::new(remote.hosts.iter().cloned().map(Some).collect())?;
        let secret = Secret::random()?;
        match &remote.launcher {
            Launcher::Ssh => ssh::start(&hub, remote, None, &secret)?,
            Launcher::Rsh(program) => ssh::start(&hub, remote, Some(program), &secret)?,
            Launcher::Mpirun => hub.start_dialling_agents(mpirun::command(remote)?, secret)?,
            Launcher::Srun => hub.start_dialling_agents(srun::command(remote)?, secret)?,
        }
        Ok(hub)
    }

    fn start_dialling_agents(&self, mut command: Command, secret: Secret) -> Result<()> {
        let gate = Gate::open(&[0])?;
        let ticket = Ticket::issue(secret, gate.port);
        command.env(ticket::VARIABLE, ticket.encode()).stdin(Stdio::null()).stdout(io::stderr());
        self.listen(gate, ticket);
        process::tether(&mut command, Signal::TERM);
        let (reception, children) = (self.reception(), Arc::clone(&self.children));
        thread::spawn(move || {
            let why = Running::start(&children, &mut command).map_or_else(|why| why, Running::wait);
            reception.not_started(None, why);
        });
        Ok(())
    }
}

/// A launcher's process, whose standard error is passed on.
struct Running<'a> {
    name: String,
    child: Child,
    children: &'a Children,
    last_words: mpsc::Receiver<String>,
}

impl<'a> Running<'a> {
    fn start(children: &'a Children, command: &mut Command) -> std::result::Result<Self, String> {
        let name = match command.get_program().to_string_lossy().as_ref() {
            process::OWN_EXECUTABLE => "the agent".to_owned(),
            program => program.to_owned(),
        };
        let mut child = (children.spawn(command.stderr(Stdio::piped())))
            .map_err(|error| format!("cannot run {name}: {error}"))?;
        let errors = child.stderr.take().expect("standard error is piped");
        let (report, last_words) = mpsc::channel();
        thread::spawn(move || report.send(pass_on(errors)));
        Ok(Self { name, child, children, last_words })
    }

    /// Waits for its end, and tells it along with the last that it said.
    fn wait(self) -> String {
        let ending = match self.children.wait(self.child) {
            Ok(status) => format!("{} {}", self.name, process::describe(status)),
            Err(error) => format!("cannot wait for {}: {error}", self.name),
        };
        // A daemon that it left behind may hold the pipe open.
        match self.last_words.recv_timeout(Duration::from_millis(500)) {
            Ok(words) if !words.is_empty() => format!("{ending}: {words}"),
            _ => ending,
        }
    }
}

/// Copies to our standard error, and returns the last few lines that hold any words.
fn pass_on(errors: impl Read) -> String {
    const KEPT: usize = 8;
    let mut errors = BufReader::new(errors);
    let mut tail = VecDeque::new();
    while let Some(line) = read_line(&mut errors) {
        let _ = writeln!(io::stderr(), "{line}");
        if line.contains(char::is_alphabetic) {
            tail.push_back(line.trim().to_owned());
            tail.drain(..tail.len().saturating_sub(KEPT));
        }
    }
    Vec::from(tail).join(" ")
}

/// The next line of a child's output, whatever its encoding. An endless line comes in pieces.
pub fn read_line(output: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    let bytes = output.take(1 << 14).read_until(b'\n', &mut line).ok()?;
    (bytes > 0).then(|| String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned())
}

/// How an agent was started.
#[derive(Clone, Copy, Debug)]
pub struct AgentFlags {
    /// `--dial`: the ticket is in the environment, and standard input leads nowhere.
    pub dial: bool,
    /// `--seat N`: for a launcher that does not tell its processes apart as we need.
    pub seat: Option<usize>,
    /// `--temporary`: this executable is a copy, alone in a folder that was made for it.
    pub temporary: bool,
}

impl Connection {
    /// Called by an agent that [`Hub::local`] or [`Hub::launch`] started.
    pub fn to_launching_coordinator(flags: AgentFlags) -> Result<Self> {
        if flags.temporary {
            remove_own_copy().doing("remove the temporary copy of ringmedic")?;
        }
        if !flags.dial {
            return piped::connect();
        }
        let ticket = env::var(ticket::VARIABLE).map_err(|_| {
            Error::Launcher(format!("the launcher did not pass on {}", ticket::VARIABLE))
        })?;
        let seat = flags.seat.or_else(|| join::number("PMI_RANK"));
        let host = seat.is_none().then(join::slurm::node_name).flatten().unwrap_or_else(host_name);
        // The coordinator listens before it launches, so this is only for a slow network.
        let patience = Some(Duration::from_secs(20));
        Self::dial(Ticket::decode(&ticket)?, &Hello::new(seat, host), patience)
    }
}

/// Done first of all, so that no way of dying can leave the copy behind.
fn remove_own_copy() -> io::Result<()> {
    let copy = env::current_exe()?;
    let folder = copy.parent().filter(|folder| ssh::made_folder(folder));
    let folder = folder.ok_or_else(|| io::Error::other("this executable is not one"))?;
    fs::remove_file(&copy)?;
    // NFS keeps a running executable under another name, and so keeps the folder.
    let _ = fs::remove_dir(folder);
    Ok(())
}
