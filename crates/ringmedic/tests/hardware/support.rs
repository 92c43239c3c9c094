//! Runs `ringmedic diagnose` on files of a test's making.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringmedic"));
        command.current_dir(self.0.path()).args(["diagnose", "--format", "json"]);
        command.args(arguments).output().unwrap()
    }

    pub(crate) fn diagnose(&self, arguments: &[&str]) -> Report {
        let output = self.run(arguments);
        let report = serde_json::from_slice(&output.stdout);
        Report(report.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
    }

    pub(crate) fn report(&self) -> Report {
        self.diagnose(&["."])
    }
}

pub(crate) struct Report(pub Value);

impl Report {
    pub(crate) fn verdict(&self) -> &str {
        self.0["verdict"].as_str().unwrap()
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }

    pub(crate) fn causes(&self) -> Vec<&Value> {
        self.findings().filter(|finding| finding["role"] == "cause").collect()
    }

    pub(crate) fn has(&self, rule: &str) -> bool {
        self.findings().any(|finding| finding["rule"] == rule)
    }

    #[track_caller]
    pub(crate) fn finding(&self, rule: &str) -> &Value {
        let finding = self.findings().find(|finding| finding["rule"] == rule);
        finding.unwrap_or_else(|| panic!("no {rule} in {:#}", self.0["findings"]))
    }
}

/// Asserts that some text of a finding holds each phrase.
#[track_caller]
pub(crate) fn assert_says(finding: &Value, phrases: &[&str]) {
    let text = ["summary", "notes", "fix"].map(|key| finding[key].to_string()).concat();
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in {text}");
    }
}
