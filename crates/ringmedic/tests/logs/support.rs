//! Diagnosing text in this process, or files through the binary.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ringmedic_model::{Finding, Report, Role, hostlist};
use ringmedic_rules::Catalog;

pub(crate) static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new([]).unwrap());

pub(crate) fn diagnose_files<N: AsRef<str>, C: AsRef<[u8]>>(files: &[(N, C)]) -> Report {
    let files = files.iter().map(|(name, content)| (name.as_ref(), content.as_ref()));
    ringmedic_rules::judge(&ringmedic_readers::read_bytes(files, CATALOG.matcher()), &CATALOG)
}

pub(crate) fn diagnose(log: impl AsRef<[u8]>) -> Report {
    diagnose_files(&[("job.log", log)])
}

/// Each cause's rule and blame, or else the verdict: `lost-peer gpu02 rank 9`.
pub(crate) fn gist(report: &Report) -> String {
    let describe = |cause: &Finding| {
        let blame = &cause.blame;
        let mut words = vec![cause.rule.clone(), hostlist::fold(&blame.hosts)];
        words.extend(
            (!blame.ranks.is_empty())
                .then(|| hostlist::describe_ranks(blame.ranks.iter().copied())),
        );
        words.extend(blame.links.iter().map(|link| link.join("~")));
        words.retain(|word| !word.is_empty());
        words.join(" ")
    };
    let causes: Vec<String> = report.with_role(Role::Cause).map(describe).collect();
    if causes.is_empty() { report.verdict.to_string() } else { causes.join("; ") }
}

#[track_caller]
pub(crate) fn finding<'a>(report: &'a Report, rule: &str) -> &'a Finding {
    let found = report.findings.iter().find(|finding| finding.rule == rule);
    found.unwrap_or_else(|| panic!("no {rule} in {:#?}", report.findings))
}

pub(crate) fn has_finding(report: &Report, rule: &str) -> bool {
    report.findings.iter().any(|finding| finding.rule == rule)
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub(crate) fn run(folder: &Path, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringmedic"));
    command.current_dir(folder).args(arguments).env_remove("CLICOLOR_FORCE");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
