//! Finding late ranks, from files and from simulated jobs.

mod bad_input;
mod cluster;
mod formats;
mod reasoning;
mod recorded;
mod simulation;
mod views;

use std::sync::LazyLock;

use ringmedic_model::{Finding, Inputs, Job, Report};
use ringmedic_rules::Catalog;

static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| Catalog::new([]).expect("the built-in rules are valid"));

fn judge_job(job: Job) -> Report {
    ringmedic_rules::judge(&Inputs { attempts: vec![job], ..Inputs::default() }, &CATALOG)
}

fn diagnose<N: AsRef<str>, C: AsRef<[u8]>>(files: &[(N, C)]) -> Report {
    let files = files.iter().map(|(name, content)| (name.as_ref(), content.as_ref()));
    ringmedic_rules::judge(&ringmedic_readers::read_bytes(files, CATALOG.matcher()), &CATALOG)
}

fn blamed_ranks(report: &Report) -> Vec<u32> {
    let mut ranks: Vec<u32> =
        report.findings.iter().flat_map(|finding| finding.blame.ranks.clone()).collect();
    ranks.sort_unstable();
    ranks
}

#[track_caller]
fn only<'a>(report: &'a Report, rule: &str) -> &'a Finding {
    match &report.findings[..] {
        [finding] if finding.rule == rule => finding,
        findings => panic!("expected only {rule}: {findings:#?}"),
    }
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in: {text}");
}
