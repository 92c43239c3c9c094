//! A start-up that hangs without an error: the rank that stopped earliest holds up the rest.

use std::collections::{BTreeMap, BTreeSet};

use ringmedic_model::process::Stage;
use ringmedic_model::text::{command_host, counted};
use ringmedic_model::{
    Action, Confidence, Family, Job, Name, Process, Standing, Version, hostlist,
};

use super::LogAnalysis;
use super::stops_short::position;
use crate::phrases;
use crate::rule::{Candidate, Rule};

const NEVER_ARRIVED: Rule = Rule {
    id: "rank-never-arrived",
    family: Family::PeerLost,
    title: "A rank never joined the communicator",
    explanation: "NCCL's bootstrap waits for every rank, with no timeout. When most ranks have \
        printed `Init START`, none has got past the bootstrap, and the rest are on one host, that \
        host never made the call. A log that was left out looks the same, so this is only possible \
        unless the launcher lists the rank.",
};

const STOPPED_EARLY: Rule = Rule {
    id: "log-stops-early",
    family: Family::PeerLost,
    title: "One host stopped at an earlier stage of start-up",
    explanation: "Each stage of NCCL's start-up waits for other ranks, so in a hang the host that \
        is furthest behind is the one that is waited for. Its neighbours in the ring stop at the \
        same stage, and are set aside by their position. A log that ends before a stage which the \
        others could not have passed without it was cut short, and is ignored. Where all hosts are \
        at one stage, a log much shorter than the rest is the sign.",
};

pub(super) const ANALYSIS: LogAnalysis = LogAnalysis {
    rules: &[&NEVER_ARRIVED, &STOPPED_EARLY],
    run: |scene| {
        let is_stuck = !scene.has_run
            && (scene.stops_short() || scene.has_failed)
            && scene.job.hosts.len() > 1;
        is_stuck
            .then(|| never_arrived(scene.job).or_else(|| stopped_early(scene.job)))
            .flatten()
            .into_iter()
            .collect()
    },
};

const WHAT_TO_DO: &str = "While the job hangs, check that the process is running there and take \
    its stack. Check that the host reaches the others on NCCL's interface, with no firewall \
    between them. Then run without that host: if the job starts, the host is at fault.";

fn never_arrived(job: &Job) -> Option<Candidate> {
    let size = job.world_size?;
    if job.processes.iter().any(|process| process.stage() >= Some(Stage::Bootstrapped)) {
        return None;
    }
    // Until 2.23 a rank waits for the bootstrap before it prints `Init START`.
    let announces_first =
        job.nccl_version().is_none_or(|version| version >= Version::new(2, 23, 0));
    let waiting_stage = if announces_first { Stage::InitStarted } else { Stage::NetworkChosen };
    if !announces_first && job.processes.iter().any(|process| process.stage() > Some(waiting_stage))
    {
        return None;
    }
    let waiting: Vec<&Process> =
        job.processes.iter().filter(|process| process.stage() >= Some(waiting_stage)).collect();
    let arrived: BTreeSet<u32> =
        waiting.iter().flat_map(|process| process.ranks.iter().copied()).collect();
    let absent: Vec<u32> = (0..size).filter(|rank| !arrived.contains(rank)).collect();

    // A process that has not reached `Init START` has not said its rank.
    let unranked = job.processes.iter().filter(|process| process.stage() < Some(waiting_stage));
    let hosts: BTreeSet<&Name> = absent
        .iter()
        .filter_map(|rank| job.host_of_rank(*rank))
        .chain(unranked.map(|process| &process.host))
        .collect();
    let ranks_a_host = arrived.len().div_ceil(
        waiting.iter().map(|process| &process.host).collect::<BTreeSet<_>>().len().max(1),
    );
    if absent.is_empty()
        || absent.len() >= arrived.len()
        || hosts.len() > 1
        || absent.len() > ranks_a_host
    {
        return None;
    }
    let host = hosts.first().copied();
    let own_line = job
        .processes
        .iter()
        .filter(|process| Some(&process.host) == host && process.stage() < Some(waiting_stage));
    let summary = format!(
        "{}{} never joined the communicator, and {} wait in NCCL's bootstrap.",
        ringmedic_model::text::capitalised(&hostlist::describe_ranks(absent.iter().copied())),
        host.map(|host| format!(" on {host}")).unwrap_or_default(),
        counted(arrived.len(), "other rank"),
    );
    Some(
        (NEVER_ARRIVED.found(Standing::Fallback, 37, summary))
            .confidence(Confidence::Possible)
            .blame_hosts(host)
            .blame_ranks(job, absent)
            .evidence(
                own_line
                    .take(1)
                    .chain(waiting)
                    .filter_map(|process| Some(&process.stage.as_ref()?.evidence)),
            )
            .fix(
                Action::Collect,
                format!(
                    "Check that the launcher started it, and that its log is here. {WHAT_TO_DO}"
                ),
            )
            .confirm(inspect(host, None)),
    )
}

fn inspect(host: Option<&Name>, process: Option<&Process>) -> String {
    let host = command_host(host.map(|host| &**host));
    match process {
        Some(process) => format!(
            "ssh {host} 'ps -o stat,wchan,cmd -p {0}; gdb -batch -p {0} -ex bt'",
            process.pid
        ),
        None => format!("ssh {host} 'nvidia-smi; ps -eo pid,stat,wchan,cmd'"),
    }
}

/// The earliest stage at which a rank can really be while another is at `furthest`.
fn earliest_possible(furthest: Stage) -> Option<Stage> {
    match furthest {
        _ if furthest >= Stage::Ready => Some(Stage::GraphsSearched),
        _ if furthest >= Stage::GraphsSearched => Some(Stage::InitStarted),
        _ => None,
    }
}

fn stopped_early(job: &Job) -> Option<Candidate> {
    let furthest = job.processes.iter().filter_map(Process::stage).max()?;
    let has_bootstrap_lines =
        job.nccl_version().is_some_and(|version| version >= Version::new(2, 23, 0));
    let earliest = match earliest_possible(furthest) {
        Some(Stage::InitStarted) if has_bootstrap_lines => Some(Stage::Bootstrapped),
        earliest => earliest,
    };
    let mut processes: Vec<&Process> = job
        .processes
        .iter()
        .filter(|process| process.stage.is_some() && process.stage() >= earliest)
        .collect();
    // With several communicators, ranks are at different stages for good reasons.
    let communicators: BTreeSet<u64> = processes
        .iter()
        .flat_map(|process| &process.communicators)
        .filter_map(|member| member.communicator)
        .collect();
    if communicators.len() > 1 || processes.len() < 3 {
        return None;
    }
    processes.sort_by_key(|process| process.ranks.first().copied());
    let lowest = processes.iter().filter_map(|process| process.stage()).min()?;
    let (behind, ahead): (Vec<&Process>, Vec<&Process>) =
        processes.iter().partition(|process| process.stage() == Some(lowest));
    if ahead.is_empty() {
        return shortest_log(&processes, lowest);
    }
    let is_ring_stage =
        matches!(lowest, Stage::InitStarted | Stage::Connecting | Stage::ConnectingLate);
    let culprits =
        if is_ring_stage { without_neighbours(&processes, lowest)? } else { behind.clone() };
    let host = &culprits[0].host;
    let is_outnumbered =
        ahead.len() >= behind.len() || (lowest == Stage::InitStarted && behind.len() <= 3);
    if culprits.iter().any(|process| process.host != *host) || !is_outnumbered {
        return None;
    }

    let ranks = || culprits.iter().flat_map(|process| process.ranks.iter().copied());
    let who = if ranks().next().is_some() {
        phrases::ranks_opening(job, ranks())
    } else {
        host.to_string()
    };
    let summary = format!(
        "{who} stopped {}, while {} went further and wait.",
        position(lowest),
        counted(ahead.len(), "other process")
    );
    let lines =
        [culprits[0], ahead[0]].map(|process| process.stage.as_ref().map(|stage| &stage.evidence));
    Some(
        (STOPPED_EARLY.found(Standing::Fallback, 36, summary))
            .family(if lowest == Stage::Ready { Family::Application } else { Family::PeerLost })
            .confidence(Confidence::Possible)
            .blame_hosts([host])
            .blame_ranks(job, ranks())
            .suspects(behind.iter().map(|process| &process.host))
            .evidence(lines.into_iter().flatten())
            .fix(Action::Collect, WHAT_TO_DO)
            .confirm(inspect(Some(host), Some(culprits[0]))),
    )
}

/// The processes at `stage`, if they are one stretch of the ring, less those at its ends that
/// only wait: the next rank waits to be called, and the previous one for an address or an answer.
fn without_neighbours<'a>(ring: &[&'a Process], stage: Stage) -> Option<Vec<&'a Process>> {
    let behind = |host: &[&'a Process]| -> Vec<&'a Process> {
        host.iter().copied().filter(|process| process.stage() == Some(stage)).collect()
    };
    let mut hosts: Vec<_> = ring.chunk_by(|one, next| one.host == next.host).map(behind).collect();
    // The stretch may wrap around the end of the ring.
    let gap = hosts.iter().position(Vec::is_empty)?;
    hosts.rotate_left(gap);
    let mut stretches = hosts.split(Vec::is_empty).filter(|stretch| !stretch.is_empty());
    let stretch = stretches.next().filter(|_| stretches.next().is_none())?;
    let is_ordered = stretch.iter().flatten().all(|process| !process.ranks.is_empty());
    let is_bootstrap = stage == Stage::InitStarted;
    match stretch {
        [only] => Some(match only[..] {
            [culprit, _] | [_, culprit, _] if is_bootstrap => vec![culprit],
            _ => only.clone(),
        }),
        _ if !is_ordered => None,
        [first, second] if second.len() > first.len() => Some(second.clone()),
        [first, second] if first.len() > second.len() || is_bootstrap => Some(first.clone()),
        [_, middle, _] => Some(middle.clone()),
        _ => None,
    }
}

fn shortest_log(processes: &[&Process], stage: Stage) -> Option<Candidate> {
    let mut by_host = BTreeMap::<&Name, (u64, u64, &Process)>::new();
    for process in processes {
        let (lines, count, _) = by_host.entry(&process.host).or_insert((0, 0, process));
        (*lines, *count) = (*lines + process.info_lines, *count + 1);
    }
    let mut lengths: Vec<(u64, &Process)> =
        by_host.into_values().map(|(lines, count, first)| (lines / count, first)).collect();
    lengths.sort_by_key(|(lines, _)| *lines);
    let [(shortest, odd), (next, other), _, _, ..] = lengths[..] else { return None };
    if shortest * 3 > next * 2 || stage < Stage::GraphsSearched {
        return None;
    }
    let summary = format!(
        "The log of {} is short: {shortest} lines a process, against {next} or more on every other host, though all stopped {}.",
        odd.host,
        position(stage),
    );
    Some(
        (STOPPED_EARLY.found(Standing::Fallback, 31, summary))
            .confidence(Confidence::Possible)
            .blame_hosts([&odd.host])
            .evidence(
                [odd, other]
                    .into_iter()
                    .filter_map(|process| Some(&process.stage.as_ref()?.evidence)),
            )
            .fix(Action::Collect, WHAT_TO_DO)
            .confirm(inspect(Some(&odd.host), Some(odd))),
    )
}
