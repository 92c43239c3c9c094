//! What `-v` adds: everything about each finding, and what was learnt about the job.

use std::io;

use anstyle::Style;
use ringmedic_model::benchmark::Benchmark;
use ringmedic_model::text::{counted, size};
use ringmedic_model::{Finding, Part, Report, Role, hostlist};

use super::layout::Page;

const MOST_FILES: usize = 20;
const MOST_RUNS: usize = 40;

pub(super) fn of_finding(page: &mut Page<'_>, finding: &Finding) -> io::Result<()> {
    finding.evidence.iter().take(2).try_for_each(|evidence| page.quotation(evidence))?;
    finding.notes.iter().try_for_each(|note| page.paragraph("  ", note, Style::new()))?;
    if finding.role == Role::Advice {
        finding.fix.iter().try_for_each(|fix| page.paragraph("  Fix: ", fix, Style::new()))?;
        finding.confirm.iter().try_for_each(|command| page.command("  Confirm: ", command))?;
    }
    Ok(())
}

pub(super) fn write(page: &mut Page<'_>, report: &Report) -> io::Result<()> {
    let parts = report.with_role(Role::Cause).flat_map(|cause| &cause.blame.parts);
    section(page, "For the repair ticket", parts.map(|part| ("- ", describe_part(part))))?;
    let harmless = report.harmless.iter().map(|herring| {
        (
            "- ",
            format!(
                "{} ({}) [{}]",
                herring.summary,
                counted(herring.occurrences as usize, "line"),
                herring.rule
            ),
        )
    });
    section(page, "Harmless", harmless)?;

    let job = &report.job;
    let facts = [
        ("Hosts:      ", hostlist::fold(&job.hosts)),
        ("NCCL:       ", job.nccl_versions.join(", ")),
        ("Transport:  ", job.networks.join(", ")),
        ("Interfaces: ", job.interfaces.join(", ")),
        ("RDMA ports: ", job.nics.join(", ")),
        ("Settings:   ", job.settings.join(" ")),
    ];
    let runs =
        report.benchmarks.iter().take(MOST_RUNS).map(|run| ("Benchmark:  ", describe_run(run)));
    section(page, "The job", facts.into_iter().chain(runs))?;

    let inputs = &report.inputs;
    let read = inputs.read.iter().map(|count| format!("{} ({})", count.format, count.files));
    let skipped = inputs.skipped.iter().take(MOST_FILES).map(|file| ("Skipped: ", file.clone()));
    let problems = inputs
        .problems
        .iter()
        .take(MOST_FILES)
        .map(|problem| ("Problem: ", format!("{}: {}", problem.file, problem.reason)));
    let read = [("Read:    ", read.collect::<Vec<_>>().join(", "))];
    section(page, "Files", read.into_iter().chain(skipped).chain(problems))
}

fn section(
    page: &mut Page<'_>,
    heading: &str,
    rows: impl Iterator<Item = (&'static str, String)>,
) -> io::Result<()> {
    let mut rows = rows.filter(|(_, text)| !text.is_empty()).peekable();
    if rows.peek().is_some() {
        page.blank()?;
        page.heading(heading)?;
    }
    rows.try_for_each(|(label, text)| page.paragraph(label, &text, Style::new()))
}

fn describe_part(part: &Part) -> String {
    let port = part.nic_port.map(|port| format!("port {port}"));
    let facts = [&part.host, &part.name, &port, &part.pci_address, &part.gpu_uuid];
    facts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn describe_run(run: &Benchmark) -> String {
    let speeds = run
        .rows
        .iter()
        .flat_map(|row| row.measurements().filter_map(|half| Some((half.busbw?, row.size))));
    let peak = speeds.max_by(|one, other| one.0.total_cmp(&other.0));
    let peak = peak.map(|(busbw, bytes)| {
        format!(", at best {busbw:.2} GB/s of bus bandwidth at {}", size(bytes))
    });
    let name = run.collective.as_deref().unwrap_or("an unnamed collective");
    format!("{name}, {}{}", counted(run.rows.len(), "row"), peak.unwrap_or_default())
}
