//! `ringmedic diagnose`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use ringmedic_model::text::counted;
use ringmedic_model::{Inputs, Report};
use ringmedic_rules::Catalog;

use crate::report::{ReportArgs, exit_status};
use crate::site_rules::SiteRules;
use crate::warn;

const MOST_WARNINGS: usize = 10;

/// Find the cause and the culprit in a job's logs, dumps and traces
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringmedic diagnose slurm-1234.out nccl-logs/
  kubectl logs --prefix -l job-name=train --tail=-1 | ringmedic diagnose -

Exit status: 0 healthy, 1 faulty, 3 undetermined, 2 bad usage or nothing known in the input.")]
pub(crate) struct Args {
    /// Files, folders, archives, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Report what changed since GOOD, a run of the same job that went well
    #[arg(long, value_name = "GOOD", conflicts_with = "each")]
    baseline: Option<PathBuf>,
    /// Take each PATH for a job of its own, and rank hosts by their share in the failures
    #[arg(long)]
    each: bool,
    /// Which hosts share a switch: topology.conf, ibnetdiscover's output, or a table of hosts and groups
    #[arg(long, value_name = "FILE")]
    topology: Vec<PathBuf>,
    #[command(flatten)]
    site_rules: SiteRules,
    #[command(flatten)]
    report: ReportArgs,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let catalog = args.site_rules.catalog()?;
    let report = match &args.baseline {
        _ if args.each => many_jobs(args, &catalog)?,
        Some(good) => {
            let good = read(args, slice::from_ref(good), &catalog).context("the baseline")?;
            ringmedic_rules::judge_against(&good, &read(args, &args.paths, &catalog)?, &catalog)
        }
        None => ringmedic_rules::judge(&read(args, &args.paths, &catalog)?, &catalog),
    };
    // A comparison's answer is in its notes.
    let shows_notes = args.each || args.baseline.is_some();
    ReportArgs { shows_notes, ..args.report }.print(&report).context("standard output")?;
    Ok(exit_status(report.verdict))
}

fn many_jobs(args: &Args, catalog: &Catalog) -> Result<Report> {
    let mut jobs = Vec::new();
    for path in &args.paths {
        match read(args, slice::from_ref(path), catalog) {
            Ok(inputs) => {
                jobs.push((path.display().to_string(), ringmedic_rules::judge(&inputs, catalog)))
            }
            Err(error) => warn(&format!("{error:#}")),
        }
    }
    if jobs.is_empty() {
        bail!("none of the jobs could be read");
    }
    Ok(ringmedic_rules::judge_many(&jobs))
}

fn read(args: &Args, paths: &[PathBuf], catalog: &Catalog) -> Result<Inputs> {
    let progress = progress_bar(paths);
    let mut inputs =
        ringmedic_readers::read(paths, catalog.matcher(), &|bytes| progress.inc(bytes));
    progress.finish_and_clear();

    let summary = &inputs.summary;
    for problem in summary.problems.iter().take(MOST_WARNINGS) {
        warn(&format!("{}: {}", problem.file, problem.reason));
    }
    if summary.problems.len() > MOST_WARNINGS {
        warn(&format!(
            "and {} with problems",
            counted(summary.problems.len() - MOST_WARNINGS, "more file")
        ));
    }
    if summary.read.is_empty() {
        bail!(match summary.skipped.as_slice() {
            [] if summary.problems.is_empty() =>
                format!("{}: there are no files in it", paths[0].display()),
            [] => "there is nothing to diagnose".to_owned(),
            [only] => format!("{only}: it is no log, dump or trace that ringmedic knows"),
            [first, rest @ ..] => format!(
                "{first} and {} hold no log, dump or trace that ringmedic knows",
                counted(rest.len(), "other file")
            ),
        });
    }
    for path in &args.topology {
        ringmedic_readers::add_topology(path, &mut inputs.attempts)
            .map_err(|error| anyhow!(error))?;
    }
    Ok(inputs)
}

/// It draws only on a terminal. The size of a folder or a pipe is unknown.
fn progress_bar(paths: &[PathBuf]) -> ProgressBar {
    let size = |path: &PathBuf| {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| file.len())
    };
    let (bar, layout) = match paths.iter().map(size).sum() {
        Some(total) => (ProgressBar::new(total), "Reading {wide_bar} {bytes} of {total_bytes}"),
        None => (ProgressBar::new_spinner(), "Reading {spinner} {bytes}"),
    };
    bar.with_style(ProgressStyle::with_template(layout).expect("the layout is a constant"))
}
