//! The facts that two jobs both show, and in which they differ.

use std::collections::{BTreeMap, BTreeSet};

use ringmedic_model::process::Stage;
use ringmedic_model::text::{counted, listed};
use ringmedic_model::{Evidence, Family, Job, Process, hostlist};

use crate::hardware::{Survey, traits};

/// The variables of the communication libraries.
const VARIABLE_PREFIXES: &[&str] =
    &["NCCL_", "RCCL_", "TORCH_NCCL_", "OFI_NCCL_", "FI_", "UCX_", "SHARP_"];
/// Parts of the names of variables that differ from run to run, or only steer logging.
const INCIDENTAL: &[&str] = &["DEBUG", "COMM_ID", "HOSTID", "DUMP", "LOG_"];
const MOST_VALUES: usize = 3;

pub(super) struct Change {
    /// A clause: `the transport went from IB to Socket`.
    pub text: String,
    /// None for a change that is no fault in itself.
    pub family: Option<Family>,
    /// The hosts that it is confined to.
    pub hosts: Vec<String>,
    pub setting: Option<String>,
    pub evidence: Vec<Evidence>,
}

/// Kinds of fact, the likeliest to break a job first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Setting,
    Transport,
    Path,
    Version,
    Hardware,
}

/// Each value that a fact takes in one job, with a line that shows it and the hosts that have it.
type Values<'a> = BTreeMap<String, (&'a Evidence, BTreeSet<&'a str>)>;

#[derive(Default)]
struct Facts<'a>(BTreeMap<(Tier, String), (Family, Values<'a>)>);

type ProcessFact = fn(&Process) -> Option<(String, &Evidence)>;

const PROCESS_FACTS: &[(Tier, &str, Family, ProcessFact)] = &[
    (Tier::Transport, "the transport", Family::Rdma, |process| {
        process.network.as_ref().map(|seen| (seen.value.to_string(), &seen.evidence))
    }),
    (Tier::Path, "the list of NICs", Family::Rdma, |process| {
        let seen = process.nics.as_ref()?;
        let names = hostlist::fold(seen.value.iter().map(|nic| &nic.name));
        let links: BTreeSet<_> = seen.value.iter().map(|nic| &nic.link).collect();
        let value =
            if links.is_empty() { "none".into() } else { format!("{names} ({})", listed(links)) };
        Some((value, &seen.evidence))
    }),
    (Tier::Path, "GPUDirect RDMA", Family::Topology, |process| {
        either(
            ("on", &process.paths.network_with_gpudirect),
            ("off", &process.paths.network_without_gpudirect),
        )
    }),
    (Tier::Path, "the path between GPUs", Family::Topology, |process| {
        either(
            ("shared memory", &process.paths.shared_memory),
            ("P2P", &process.paths.peer_to_peer),
        )
    }),
    (Tier::Path, "NVLS", Family::Topology, |process| {
        let stage = process.stage.as_ref().filter(|stage| stage.value >= Stage::Ready)?;
        Some((if process.paths.nvls { "on" } else { "off" }.into(), &stage.evidence))
    }),
    (Tier::Path, "the bootstrap interface", Family::Interface, |process| {
        process.bootstrap.as_ref().map(|seen| (seen.value.name.to_string(), &seen.evidence))
    }),
    (Tier::Version, NCCL, Family::Software, |process| {
        process.nccl.as_ref().map(|seen| (seen.value.to_string(), &seen.evidence))
    }),
    (Tier::Version, "the driver's CUDA", Family::Software, |process| {
        let seen = process.cuda_driver.as_ref()?;
        Some((format!("{}.{}", seen.value / 1000, seen.value % 1000 / 10), &seen.evidence))
    }),
];
const NCCL: &str = "NCCL";

type Choice<'a> = (&'static str, &'a Option<Evidence>);

fn either<'a>(first: Choice<'a>, second: Choice<'a>) -> Option<(String, &'a Evidence)> {
    [first, second].into_iter().find_map(|(value, line)| Some((value.to_owned(), line.as_ref()?)))
}

impl<'a> Facts<'a> {
    fn of(survey: &'a Survey<'_>) -> Self {
        let job = survey.job;
        let mut facts = Self::default();
        let mut add = |tier, name: &str, family, host: Option<&'a str>, (value, line)| {
            let (_, values) =
                facts.0.entry((tier, name.to_owned())).or_insert((family, Values::new()));
            values.entry(value).or_insert((line, BTreeSet::new())).1.extend(host);
        };
        for process in &job.processes {
            for (tier, name, family, read) in PROCESS_FACTS {
                if let Some(fact) = read(process) {
                    add(*tier, name, *family, Some(&process.host), fact);
                }
            }
        }
        if let Some(banner) = &job.nccl_banner {
            add(
                Tier::Version,
                NCCL,
                Family::Software,
                None,
                (banner.value.to_string(), &banner.evidence),
            );
        }
        let logged = job
            .processes
            .iter()
            .flat_map(|p| p.settings.iter().map(|setting| (Some(&*p.host), setting)));
        for (host, (name, seen)) in logged.chain(job.exported.iter().map(|setting| (None, setting)))
        {
            if is_compared(name) {
                add(
                    Tier::Setting,
                    name,
                    Family::Config,
                    host,
                    (seen.value.to_string(), &seen.evidence),
                );
            }
        }
        for machine in &survey.machines {
            let host = machine.host.as_deref();
            for fact in traits(&machine.inventory) {
                add(Tier::Hardware, &fact.name, fact.family, host, (fact.value, fact.evidence));
            }
            for (adapter, number, port) in machine.inventory.ports() {
                let rate =
                    port.active_rate().map(|rate| (format!("{} Gb/s", rate.value), &rate.evidence));
                if let Some(fact) = rate.or(port
                    .state
                    .as_ref()
                    .filter(|_| port.rate.is_some())
                    .map(|s| ("down".into(), &s.evidence)))
                {
                    add(Tier::Path, &format!("port {adapter}:{number}"), Family::Rdma, host, fact);
                }
            }
            if let Some(plan) = &machine.inventory.logged.rings {
                let rings = &plan.value;
                let value = format!(
                    "{} of {} GB/s",
                    counted(rings.channels as usize, "ring"),
                    rings.rate_between
                );
                add(Tier::Path, "NCCL's plan", Family::Topology, host, (value, &plan.evidence));
            }
        }
        facts
    }
}

fn is_compared(variable: &str) -> bool {
    VARIABLE_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
        && !INCIDENTAL.iter().any(|part| variable.contains(part))
}

/// NCCL logs a variable when it first reads it, so only a job that got through initialisation, or
/// whose environment is listed, shows that one is unset.
fn shows_unset(job: &Job) -> bool {
    let is_ready = |process: &Process| process.stage() >= Some(Stage::Ready);
    job.processes.iter().any(is_ready) || job.exported.keys().any(|name| is_compared(name))
}

/// The changes, likeliest first, and how many facts could be compared.
pub(super) fn changes(good: &Job, bad: &Job) -> (Vec<Change>, usize) {
    let surveys = [Survey::new(good), Survey::new(bad)];
    let [Facts(before), Facts(after)] = surveys.each_ref().map(Facts::of);
    let (mut changes, mut compared) = (Vec::new(), 0);
    let unset = Values::new();
    for key @ (tier, name) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (family, old, new) = match (before.get(key), after.get(key)) {
            (Some((family, old)), Some((_, new))) => (family, old, new),
            (None, Some((family, new))) if *tier == Tier::Setting && shows_unset(good) => {
                (family, &unset, new)
            }
            (Some((family, old)), None) if *tier == Tier::Setting && shows_unset(bad) => {
                (family, old, &unset)
            }
            _ => continue,
        };
        compared += 1;
        changes.extend(change(name, *family, old, new));
    }
    changes.extend(placement(good, bad));
    (changes, compared)
}

/// A value that the baseline had on some hosts is no change: this job may just run on those.
fn change(name: &str, family: Family, old: &Values<'_>, new: &Values<'_>) -> Option<Change> {
    let (fresh, kept): (Vec<_>, Vec<_>) =
        new.iter().partition(|(value, _)| !old.contains_key(*value));
    if fresh.is_empty() && !new.is_empty() {
        return None;
    }
    let describe = |values: Vec<&String>| match values.as_slice() {
        [] => "unset".to_owned(),
        values => listed(values.iter().take(MOST_VALUES)),
    };
    let (from, to) =
        (describe(old.keys().collect()), describe(fresh.iter().map(|(value, _)| *value).collect()));
    let hosts = fresh.iter().flat_map(|(_, (_, hosts))| hosts).filter(|_| !kept.is_empty());
    let hosts = hostlist::sorted(hosts);
    let place = if hosts.is_empty() {
        String::new()
    } else {
        format!(" on {}", hostlist::describe(&hosts))
    };
    let lines = fresh.first().map(|(_, value)| *value).into_iter().chain(old.values().next());
    Some(Change {
        text: format!("{name} went from {from} to {to}{place}"),
        family: Some(family),
        hosts,
        setting: fresh
            .first()
            .filter(|_| family == Family::Config)
            .map(|(value, _)| format!("{name}={value}")),
        evidence: lines.map(|(line, _)| (*line).clone()).collect(),
    })
}

fn placement(good: &Job, bad: &Job) -> Vec<Change> {
    let change =
        |text, hosts| Change { text, family: None, hosts, setting: None, evidence: Vec::new() };
    let mut changes = Vec::new();
    if let Some((old, new)) = good.world_size.zip(bad.world_size).filter(|(old, new)| old != new) {
        changes.push(change(format!("the number of ranks went from {old} to {new}"), Vec::new()));
    }
    let new_hosts = hostlist::sorted(bad.hosts.difference(&good.hosts));
    if !new_hosts.is_empty() && !good.hosts.is_empty() {
        let text = format!("the job moved onto {}", hostlist::describe(&new_hosts));
        let are_few = new_hosts.len() * 2 <= bad.hosts.len();
        changes.push(change(text, if are_few { new_hosts } else { Vec::new() }));
    }
    changes
}
