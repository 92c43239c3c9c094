//! `--format text`: the verdict first, and all of it on one screen unless more is asked for.

mod details;
mod layout;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use ringmedic_model::text::{counted, listed};
use ringmedic_model::{Action, Blame, Confidence, Finding, Report, Role, Verdict, hostlist};

use self::layout::{BOLD, DIM, Page};

const SHOWN_LINES: usize = 3;
const SHOWN_NOTES: usize = 6;
const SHOWN_CAUSES: usize = 2;
const SHOWN_CONSEQUENCES: usize = 3;
const SHOWN_ADVICE: usize = 3;

#[derive(Clone, Copy)]
pub struct Options {
    pub is_verbose: bool,
    /// Whether to show all the notes of causes and advice, though not verbose.
    pub shows_notes: bool,
    /// In columns.
    pub width: usize,
}

/// Writes with ANSI styles, which the caller strips unless the output is a terminal.
pub fn write(report: &Report, options: Options, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page::new(out, options);
    let mut rest: Vec<&Finding> = report.findings.iter().collect();
    let lead = (report.verdict != Verdict::Healthy && !rest.is_empty()).then(|| rest.remove(0));
    headline(&mut page, report, lead)?;
    if let Some(lead) = lead {
        in_full(&mut page, lead)?;
    }

    let with_role = |role| rest.iter().copied().filter(move |finding| finding.role == role);
    let mut hidden = 0;
    for (place, cause) in with_role(Role::Cause).enumerate() {
        page.blank()?;
        page.heading(&format!("Another cause ({}, {})", cause.family, cause.confidence))?;
        page.paragraph("", &cause.summary, BOLD)?;
        culprit(&mut page, cause)?;
        if page.options.is_verbose || place + 1 < SHOWN_CAUSES {
            in_full(&mut page, cause)?;
        }
    }
    let followed = if report.verdict == Verdict::Faulty { "What followed" } else { "Also seen" };
    hidden += list(
        &mut page,
        followed,
        &with_role(Role::Consequence).collect::<Vec<_>>(),
        SHOWN_CONSEQUENCES,
    )?;
    hidden +=
        list(&mut page, "Advice", &with_role(Role::Advice).collect::<Vec<_>>(), SHOWN_ADVICE)?;
    if options.is_verbose {
        details::write(&mut page, report)?;
    }
    footer(&mut page, report, hidden)
}

fn headline(page: &mut Page<'_>, report: &Report, lead: Option<&Finding>) -> io::Result<()> {
    let colour = match report.verdict {
        Verdict::Healthy => AnsiColor::Green,
        Verdict::Undetermined => AnsiColor::Yellow,
        Verdict::Faulty => AnsiColor::Red,
    };
    let style = BOLD.fg_color(Some(colour.into()));
    let gist = match (report.verdict, lead) {
        (Verdict::Faulty, Some(cause)) => {
            format!("{} ({}) [{}]", cause.family, cause.confidence, cause.rule)
        }
        (Verdict::Healthy, _) => "no sign of trouble".to_owned(),
        _ => "the evidence does not show a cause".to_owned(),
    };
    page.line(format_args!(
        "{style}{}{style:#}: {gist}",
        report.verdict.to_string().to_uppercase()
    ))?;
    if let Some(lead) = lead {
        culprit(page, lead)?;
        page.paragraph("", &lead.summary, BOLD)?;
    }
    Ok(())
}

fn culprit(page: &mut Page<'_>, finding: &Finding) -> io::Result<()> {
    let named = describe_blame(&finding.blame);
    let mut text = match (named.is_empty(), finding.action) {
        (true, _) => "none named".to_owned(),
        (false, Action::Exclude) if finding.confidence >= Confidence::Likely => {
            format!("{named}: take it out of service")
        }
        (false, _) if finding.blame.locates() => {
            format!("{named}: look there, but do not drain on this alone")
        }
        (false, _) => named,
    };
    if !finding.suspects.is_empty() {
        text.push_str(&format!("; suspects: {}", hostlist::describe(&finding.suspects)));
    }
    page.paragraph("Culprit: ", &text, Style::new())
}

fn describe_blame(blame: &Blame) -> String {
    let few = |items: Vec<String>| match items.len() {
        0 => None,
        1..=4 => Some(items.join(", ")),
        count => Some(format!("{} and {} more", items[..3].join(", "), count - 3)),
    };
    let parts = [
        (!blame.hosts.is_empty()).then(|| hostlist::describe(&blame.hosts)),
        (!blame.ranks.is_empty()).then(|| hostlist::describe_ranks(blame.ranks.iter().copied())),
        few(blame.links.iter().map(|[one, other]| format!("the link {one} - {other}")).collect()),
        few(blame.groups.clone()),
        few(blame.devices.clone()),
        few(blame.settings.clone()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn in_full(page: &mut Page<'_>, finding: &Finding) -> io::Result<()> {
    let Options { is_verbose, shows_notes, .. } = page.options;
    let lines = if is_verbose { usize::MAX } else { SHOWN_LINES };
    let notes = if is_verbose || shows_notes { usize::MAX } else { SHOWN_NOTES };
    page.blank()?;
    for evidence in finding.evidence.iter().take(lines) {
        page.quotation(evidence)?;
    }
    let shown = finding.evidence.len().min(lines) as u64;
    if let Some(more) =
        finding.occurrences.and_then(|all| all.checked_sub(shown)).filter(|more| *more > 0)
    {
        page.paragraph("  ", &format!("and {more} more like it"), DIM)?;
    }
    for note in finding.notes.iter().take(notes) {
        page.paragraph("  ", note, Style::new())?;
    }
    page.blank()?;
    if let Some(fix) = &finding.fix {
        page.paragraph(
            if finding.action == Action::Collect { "Next:    " } else { "Fix:     " },
            fix,
            Style::new(),
        )?;
    }
    finding.confirm.as_ref().map_or(Ok(()), |command| page.command("Confirm: ", command))
}

/// Returns how many were left out.
fn list(
    page: &mut Page<'_>,
    heading: &str,
    findings: &[&Finding],
    most: usize,
) -> io::Result<usize> {
    if findings.is_empty() {
        return Ok(0);
    }
    page.blank()?;
    page.heading(heading)?;
    let shown = if page.options.is_verbose { findings.len() } else { findings.len().min(most) };
    let shows_notes = page.options.shows_notes;
    for finding in &findings[..shown] {
        let count =
            finding.occurrences.filter(|count| *count > 1).map(|count| format!(" ({count} lines)"));
        let summary = format!("{}{}", finding.summary, count.unwrap_or_default());
        match (page.options.is_verbose, finding.role) {
            (true, _) => {
                page.paragraph("- ", &format!("{summary} [{}]", finding.rule), Style::new())?;
                details::of_finding(page, finding)?;
            }
            (false, Role::Advice) => {
                page.paragraph("- ", &summary, Style::new())?;
                for note in finding.notes.iter().filter(|_| shows_notes) {
                    page.paragraph("  ", note, Style::new())?;
                }
            }
            (false, _) => page.one_line("- ", &summary)?,
        }
    }
    Ok(findings.len() - shown)
}

fn footer(page: &mut Page<'_>, report: &Report, hidden: usize) -> io::Result<()> {
    let (job, inputs) = (&report.job, &report.inputs);
    let files = inputs.files;
    let facts = [
        (!job.hosts.is_empty()).then(|| counted(job.hosts.len(), "host")),
        job.ranks.map(|ranks| counted(ranks as usize, "rank")),
        (job.attempts > 1).then(|| counted(job.attempts, "run")),
        (!job.nccl_versions.is_empty())
            .then(|| format!("NCCL {}", listed(job.nccl_versions.iter().take(3)))),
        (files > 0).then(|| format!("{} read", counted(files as usize, "file"))),
        (!inputs.skipped.is_empty()).then(|| format!("{} skipped", inputs.skipped.len())),
        (!inputs.problems.is_empty()).then(|| format!("{} with problems", inputs.problems.len())),
    ];
    let mut text = facts.into_iter().flatten().collect::<Vec<_>>().join(", ") + ".";
    match hidden {
        _ if page.options.is_verbose => {}
        0 => text.push_str(" -v shows more."),
        _ => text
            .push_str(&format!(" -v shows {} and the details.", counted(hidden, "more finding"))),
    }
    page.blank()?;
    page.paragraph("", &text, DIM)
}
