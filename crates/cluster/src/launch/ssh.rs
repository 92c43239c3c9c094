//! One ssh session a host, which brings the binary along if need be.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use ringmedic_model::text::shell_quote;
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Remote;
use super::piped::{Piped, Prelude, Refusal};
use crate::error::{Context, Result};
use crate::hub::Reception;
use crate::{Hub, Secret, process};

const BOOTSTRAP: &str = include_str!("bootstrap.sh");
const SEND_THE_BINARY: &str = "ringmedic:send ";
/// Sessions that log in and copy at the same time.
const FAN_OUT: usize = 32;

pub(super) fn start<T: DeserializeOwned + Send + 'static>(
    hub: &Hub<T>,
    remote: &Remote,
    rsh: Option<&PathBuf>,
    secret: &Secret,
) -> Result<()> {
    let (binary, shell_command) = match &remote.binary {
        Some(path) => (Vec::new(), format!("exec {} agent", shell_quote(path))),
        None => {
            let binary = fs::read(process::OWN_EXECUTABLE).doing("read our own executable")?;
            let shell_command = bootstrap(&remote.program()?, &binary);
            (binary, shell_command)
        }
    };
    let session = |(seat, host): (usize, &String)| {
        let mut command = Command::new(rsh.map_or(Path::new("ssh"), PathBuf::as_path));
        command.args(&remote.arguments);
        if rsh.is_none() {
            // A terminal would mangle the frames, and nobody could answer a prompt.
            command.args(["-T", "-o", "BatchMode=yes"]);
        }
        process::tether(command.args([host, &shell_command]), Signal::TERM);
        Piped { command, seat, secret: secret.clone() }
    };
    let sessions: Vec<_> = remote.hosts.iter().enumerate().map(session).collect();

    let (binary, reception, children) = (Arc::new(binary), hub.reception(), hub.children.clone());
    thread::spawn(move || {
        let (finished, turns) = mpsc::channel();
        for session in sessions {
            if session.seat >= FAN_OUT {
                let _ = turns.recv();
            }
            let courier = Courier {
                reception: Arc::clone(&reception),
                binary: Arc::clone(&binary),
                finished: finished.clone(),
            };
            let (reception, children) = (Arc::clone(&reception), Arc::clone(&children));
            thread::spawn(move || session.serve(&reception, &children, courier));
        }
    });
    Ok(())
}

/// Whether the bootstrap script would have given a folder this name.
pub(super) fn made_folder(folder: &Path) -> bool {
    folder.file_stem().is_some_and(|stem| stem == "ringmedic") && folder.extension().is_some()
}

fn bootstrap(path: &Path, binary: &[u8]) -> String {
    let lines: Vec<_> = BOOTSTRAP.lines().filter(|line| !line.starts_with('#')).collect();
    let (script, path) = (lines.join("; "), path.to_string_lossy());
    let (script, path) = (shell_quote(&script), shell_quote(&path));
    format!(
        "exec sh -c {script} sh {path} {} {}",
        hex::encode(Sha256::digest(binary)),
        binary.len()
    )
}

/// Delivers the binary on request, and gives the next host its turn once it is dropped.
struct Courier<T> {
    reception: Arc<Reception<T>>,
    binary: Arc<Vec<u8>>,
    finished: mpsc::Sender<()>,
}

impl<T: DeserializeOwned> Prelude for Courier<T> {
    fn hear(&mut self, line: &str, input: &mut ChildStdin) -> std::result::Result<(), Refusal> {
        let Some((_, theirs)) = line.split_once(SEND_THE_BINARY) else { return Ok(()) };
        let ours = format!("Linux {}", rustix::system::uname().machine().to_string_lossy());
        if theirs != ours {
            return Err(format!(
                "it is {theirs}, and this ringmedic was built for {ours}; \
                 install one for it, and name that with --remote-bin"
            ));
        }
        // Should this fail, the session's last words say why.
        let _ = self.binary.chunks(1 << 18).try_for_each(|piece| {
            self.reception.advanced();
            input.write_all(piece)
        });
        Ok(())
    }
}

impl<T> Drop for Courier<T> {
    fn drop(&mut self) {
        let _ = self.finished.send(());
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Output, Stdio};

    use super::*;

    const PROGRAM: &[u8] = b"#!/bin/sh\necho \"ran $0 $*\"\n";

    /// Runs the bootstrap for a binary that this host lacks, and sends `delivered` for it.
    fn bootstrap_with(delivered: &[u8], temporary: &Path) -> Output {
        let mut shell = Command::new("sh")
            .args(["-c", &bootstrap(Path::new("/no/such dir/it's"), PROGRAM)])
            .env("TMPDIR", temporary)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stdin.take().unwrap().write_all(delivered).unwrap();
        shell.wait_with_output().unwrap()
    }

    #[test]
    fn a_true_copy_runs_from_a_folder_that_it_may_remove() {
        let temporary = tempfile::tempdir().unwrap();
        let output = String::from_utf8(bootstrap_with(PROGRAM, temporary.path()).stdout).unwrap();
        let ran = output.lines().last().unwrap().strip_prefix("ran ").unwrap();
        let copy = Path::new(ran.strip_suffix(" agent --temporary").unwrap());
        assert!(output.starts_with(SEND_THE_BINARY) && made_folder(copy.parent().unwrap()));
    }

    #[test]
    fn a_damaged_copy_is_not_run_and_not_kept() {
        let temporary = tempfile::tempdir().unwrap();
        let output = bootstrap_with(&PROGRAM.to_ascii_uppercase(), temporary.path());
        assert!(String::from_utf8_lossy(&output.stderr).contains("does not match its hash"));
        assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    }

    #[test]
    fn the_script_suits_any_login_shell() {
        let command = bootstrap(Path::new("/bin/ringmedic"), PROGRAM);
        assert!(!command.contains(['\\', '!', '\n']), "{command}");
    }
}
