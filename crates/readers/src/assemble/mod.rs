//! Joins the segments of all files into one job for each attempt.

mod attempts;
mod identity;
mod ranks;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use ringmedic_model::benchmark::Benchmark;
use ringmedic_model::event::Who;
use ringmedic_model::job::short_host;
use ringmedic_model::{Artifacts, Job, Name, Process};

use self::identity::Directory;
use crate::log::segment::{LoggedProcess, Origin, Segment};

/// Earliest first. There is always one, and the last has the artifacts.
pub(crate) fn jobs(segments: Vec<Segment>, artifacts: Artifacts) -> Vec<Job> {
    let mut attempts = attempts::group(segments);
    let last = attempts
        .pop()
        .unwrap_or(attempts::Attempt { segments: Vec::new(), follows_previous: false });
    let earlier = attempts.into_iter().map(|attempt| (attempt, Artifacts::default()));
    (earlier.chain([(last, artifacts)]))
        .map(|(attempt, artifacts)| {
            let job =
                Job { follows_previous: attempt.follows_previous, artifacts, ..Job::default() };
            join(attempt.segments, job)
        })
        .collect()
}

fn join(mut segments: Vec<Segment>, mut job: Job) -> Job {
    let file_hosts: Vec<Option<Name>> = segments.iter().map(only_host).collect();
    let mut processes = merged(segments.iter_mut().flat_map(|segment| segment.processes.drain(..)));
    let mut sightings: Vec<Origin> = Vec::new();
    for segment in &mut segments {
        sightings.append(&mut segment.sightings);
        job.addresses.extend(std::mem::take(&mut segment.aliases));
        job.exported.append(&mut segment.exported);
        job.nccl_banner = job.nccl_banner.or(segment.nccl_banner.take());
        job.progress = job.progress.or(segment.progress.take());
        job.launched_together = job.launched_together.or(segment.launched_together.take());
        for run in segment.benchmarks.drain(..) {
            add_benchmark(&mut job.benchmarks, run);
        }
    }
    name_hosts(&mut job, &processes, &mut sightings, &mut segments);

    let reporters = || segments.iter().flat_map(|segment| &segment.events);
    let stated = reporters()
        .map(|logged| &logged.event.reporter)
        .chain(sightings.iter().map(|seen| &seen.who));
    let highest_stated = stated
        .filter_map(|who| who.rank)
        .filter(|rank| *rank < ringmedic_model::job::MOST_RANKS)
        .max();
    let tasks_are_ranks = !segments.iter().any(|segment| segment.has_inner_launcher)
        && is_one_process_a_task(&processes);
    let world = ranks::assign(&mut processes, &sightings, tasks_are_ranks, highest_stated);
    job.world_size = world.max(job.benchmarks.iter().filter_map(|run| run.ranks).max());

    let mut directory =
        Directory::new(tasks_are_ranks && agrees_with_tasks(&processes, &sightings));
    for LoggedProcess { process, task } in &processes {
        let known_ranks = process.ranks.iter().copied().map(Some);
        for rank in known_ranks.chain(process.ranks.is_empty().then_some(None)) {
            let who = Who { host: Some(process.host.clone()), pid: Some(process.pid), rank };
            directory.learn(&Origin { who, task: *task });
        }
    }
    sightings.iter().for_each(|sighting| directory.learn(sighting));
    for logged in reporters().filter(|logged| logged.event.reporter.rank.or(logged.task).is_some())
    {
        directory.learn(&Origin {
            who: Who { pid: None, ..logged.event.reporter.clone() },
            task: logged.task,
        });
    }
    job.rank_hosts.extend(directory.rank_hosts());
    job.processes = processes.into_iter().map(|logged| logged.process).collect();
    job.join_sightings();

    for (segment, file_host) in segments.into_iter().zip(file_hosts) {
        attribute(segment, file_host, &mut directory, &mut job);
    }
    job
}

/// Moves a segment's events and series into the job, each with all that is known of its process.
fn attribute(segment: Segment, file_host: Option<Name>, directory: &mut Directory, job: &mut Job) {
    let is_anonymous =
        |logged: &crate::log::segment::LoggedEvent| logged.event.reporter.host.is_none();
    // One host's NCCL lines in a file may be all that survives of a merged log.
    let is_whole_job = |_: &Name| {
        job.hosts.len() > 1
            || job.world_size.is_none_or(|size| size as usize <= job.processes.len().max(8))
    };
    let nearby = match segment.events.iter().any(is_anonymous) {
        true => file_host.filter(is_whole_job).or_else(|| job.host_in_path(&segment.file).cloned()),
        false => None,
    };
    for logged in segment.events {
        let mut event = logged.event;
        let stated = directory.complete(&event.reporter, logged.task, None);
        let host = stated.host.or_else(|| job.host_of_rank(stated.rank?).cloned());
        let has_rank_elsewhere =
            host.is_none() && stated.rank.is_some() && !job.rank_hosts.is_empty();
        let nearby = nearby.as_ref().filter(|_| !logged.names_tasks && !has_rank_elsewhere);
        event.reporter =
            directory.sole_process(directory.complete(&Who { host, ..stated }, None, nearby), job);
        event.subjects = directory.subjects(&event, logged.names_tasks, job);
        job.events.push(event);
    }
    for (origin, mut series) in segment.series {
        series.reporter = directory.complete(&origin.who, origin.task, None);
        job.series.push(series);
    }
}

/// The host of a file that holds NCCL's lines from one host only.
fn only_host(segment: &Segment) -> Option<Name> {
    let members = segment.benchmarks.iter().flat_map(|run| &run.members).map(|member| &member.host);
    let mut hosts = segment.processes.iter().map(|logged| &logged.process.host).chain(members);
    let first = hosts.next()?;
    hosts.all(|host| host == first).then(|| first.clone())
}

/// One entry for each host and pid, which may have written to several files.
fn merged(all: impl Iterator<Item = LoggedProcess>) -> Vec<LoggedProcess> {
    let mut processes: Vec<LoggedProcess> = Vec::new();
    let mut places = HashMap::<(Name, u32), usize>::default();
    for logged in all {
        let place = *places
            .entry((logged.process.host.clone(), logged.process.pid))
            .or_insert(processes.len());
        match processes.get_mut(place) {
            None => processes.push(logged),
            Some(known) => {
                known.task = known.task.or(logged.task);
                absorb(&mut known.process, logged.process);
            }
        }
    }
    drop_garbled(&mut processes);
    processes
}

/// Keeps the fuller account, and takes from the other the communicators that it lacks.
fn absorb(known: &mut Process, mut other: Process) {
    if other.info_lines > known.info_lines {
        std::mem::swap(known, &mut other);
    }
    for member in other.communicators {
        let place = |member: &ringmedic_model::process::Membership| {
            (member.communicator, member.rank, member.size)
        };
        if known.communicators.len() < 1024
            && known.communicators.iter().all(|own| place(own) != place(&member))
        {
            known.communicators.push(member);
        }
    }
    known.stage =
        [known.stage.take(), other.stage].into_iter().flatten().max_by_key(|stage| stage.value);
}

/// A line cut within its host name, or glued to another, seems to come from one more host.
fn drop_garbled(processes: &mut Vec<LoggedProcess>) {
    let is_slight = |process: &Process| process.info_lines <= 1 && process.communicators.is_empty();
    let mut solid = HashMap::<u32, Vec<Name>>::default();
    for LoggedProcess { process, .. } in
        processes.iter().filter(|logged| !is_slight(&logged.process))
    {
        solid.entry(process.pid).or_default().push(process.host.clone());
    }
    processes.retain(|LoggedProcess { process, .. }| {
        let mut same_pid = solid.get(&process.pid).into_iter().flatten().take(256);
        !is_slight(process)
            || !same_pid
                .any(|host| host.ends_with(&*process.host) || process.host.ends_with(&**host))
    });
}

/// Lists the job's hosts and their addresses, and calls each host by one name from here on.
fn name_hosts(
    job: &mut Job,
    processes: &[LoggedProcess],
    sightings: &mut [Origin],
    segments: &mut [Segment],
) {
    let mut shared = BTreeSet::new();
    for LoggedProcess { process, .. } in processes {
        job.hosts.insert(process.host.clone());
        if let Some(address) = process.bootstrap.as_ref().map(|seen| &seen.value.address) {
            let former = job.addresses.insert(address.clone(), process.host.clone());
            if former.is_some_and(|former| former != process.host) || address.starts_with("127.") {
                shared.insert(address);
            }
        }
    }
    job.addresses.retain(|address, _| !shared.contains(address));
    for host in sightings.iter_mut().filter_map(|sighting| sighting.who.host.as_mut()) {
        *host = job.host_named(host);
        job.hosts.insert(host.clone());
    }
    let events = segments.iter_mut().flat_map(|segment| &mut segment.events);
    for host in events.filter_map(|logged| logged.event.reporter.host.as_mut()) {
        if !job.hosts.contains(host) {
            *host = glued_to(job, host).unwrap_or_else(|| job.host_named(host));
        }
    }
}

/// The job's host that `name` ends with, as when `sum` and `gpu07` were printed with no gap.
fn glued_to(job: &Job, name: &str) -> Option<Name> {
    let name = short_host(name);
    let starts =
        name.char_indices().skip(1).filter(|(_, character)| character.is_ascii_alphabetic());
    starts
        .filter(|(at, _)| name.len() - at > 3)
        .find_map(|(at, _)| job.hosts.get(&name[at..]).cloned())
}

fn is_one_process_a_task(processes: &[LoggedProcess]) -> bool {
    let mut tasks = HashSet::default();
    processes.iter().filter_map(|logged| logged.task).all(|task| tasks.insert(task))
}

/// Whether nothing known of ranks contradicts the idea that each task is the rank of its number.
fn agrees_with_tasks(processes: &[LoggedProcess], sightings: &[Origin]) -> bool {
    let hosts: HashMap<u32, &Name> = (processes.iter())
        .flat_map(|logged| logged.process.ranks.iter().map(|rank| (*rank, &logged.process.host)))
        .collect();
    let is_elsewhere = |Origin { who, task }: &Origin| {
        task.and_then(|task| hosts.get(&task))
            .zip(who.host.as_ref())
            .is_some_and(|(known, seen)| *known != seen)
    };
    let is_own_rank =
        |logged: &LoggedProcess| logged.task.is_none_or(|task| logged.process.ranks == [task]);
    processes.iter().all(is_own_rank) && !sightings.iter().any(is_elsewhere)
}

/// Adds a run, unless it is the JSON of a table that was read already, or the other way round.
fn add_benchmark(runs: &mut Vec<Benchmark>, mut run: Benchmark) {
    let first =
        |run: &Benchmark| run.members.first().map(|member| (member.host.clone(), member.pid));
    let file = |run: &Benchmark| run.header.as_ref().map(|header| header.file.clone());
    let is_twin = |other: &Benchmark| {
        first(&run).is_some() && first(other) == first(&run) && file(other) != file(&run)
    };
    let Some(known) = runs.iter_mut().rev().take(64).find(|other| is_twin(other)) else {
        return runs.push(run);
    };
    // The table has line numbers to quote, and the JSON has each iteration.
    let worth =
        |run: &Benchmark| (run.rows.len(), run.header.as_ref().and_then(|header| header.line));
    if worth(&run) > worth(known) {
        std::mem::swap(known, &mut run);
    }
    known.collective = known.collective.take().or(run.collective);
    for (row, twin) in
        known.rows.iter_mut().zip(run.rows).filter(|(row, twin)| row.size == twin.size)
    {
        for (half, twin) in
            [(&mut row.out_of_place, twin.out_of_place), (&mut row.in_place, twin.in_place)]
        {
            let detailed =
                twin.and_then(|twin| twin.iterations).filter(|each| !each.times_us.is_empty());
            if let Some(half) = half.as_mut().filter(|_| detailed.is_some()) {
                half.iterations = detailed;
            }
        }
    }
}
