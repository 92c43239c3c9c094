//! Blames the switch, rail or NVLink domain that several network faults share.

mod placement;

use std::collections::{BTreeSet, HashMap, HashSet};

use ringmedic_model::hardware::GroupKind;
use ringmedic_model::text::{capitalised, counted, listed};
use ringmedic_model::{Action, Blame, Confidence, Family, Finding, Standing, hostlist};

use self::placement::{Place, Placement};
use super::survey::Survey;
use crate::rule::{Candidate, Rule};

pub(super) static INCOMPLETE: Rule = Rule {
    id: "topology-lacks-hosts",
    family: Family::Topology,
    title: "The file given to --topology leaves out hosts of the job",
    explanation: "Errors can be traced to a switch only for hosts that the file names as the logs do. \
        Domains are ignored, and so is an interface's suffix such as -ib0.",
};

/// If faults on random hosts would share a place more often than this, it is only possible.
const SIGNIFICANT: f64 = 0.05;
/// The most places that are weighed against each other, the smallest first.
const MOST_PLACES: usize = 16;
/// So many links that all cross between leaves point at the switch above them.
const FEWEST_CROSSINGS: usize = 3;

pub(super) fn check(survey: &Survey<'_>) -> Vec<Candidate> {
    let job = survey.job;
    let groups = &job.artifacts.hardware.groups;
    let Some(first) = groups.iter().find(|group| !group.members.is_empty()) else {
        return Vec::new();
    };
    let members = groups.iter().flat_map(|group| &group.members);
    let placed: HashSet<_> = members.map(|member| job.host_named(&member.host)).collect();
    let missing: Vec<_> = job.hosts.iter().filter(|host| !placed.contains(*host)).collect();
    if missing.is_empty() {
        return Vec::new();
    }
    let summary = format!(
        "{} does not name {}, so errors there cannot be traced to a switch.",
        first.evidence.file,
        hostlist::describe(missing)
    );
    let candidate =
        INCOMPLETE.advice(summary).confidence(Confidence::Certain).evidence([&first.evidence]);
    vec![candidate.fix(Action::Collect, "Give a topology that names hosts as the logs do.")]
}

pub(super) fn move_blame(survey: &Survey<'_>, candidates: &mut [Candidate]) {
    let placement = Placement::new(survey);
    if placement.places.is_empty() {
        return;
    }
    for candidate in candidates.iter_mut().filter(|c| c.standing != Standing::Harmless) {
        let finding = &mut candidate.finding;
        let hosts = placement.host_count().max(survey.job.hosts.len());
        if let Some(shared) =
            Faults::of(finding).and_then(|faults| faults.shared(&placement, hosts))
        {
            shared.take_blame(finding);
        }
    }
}

/// The places where one finding saw the network fail.
struct Faults<'a> {
    /// Each is a host, or the two ends of a link.
    sites: Vec<&'a [String]>,
    nics: HashMap<&'a str, Vec<&'a str>>,
    is_nvlink: bool,
}

impl<'a> Faults<'a> {
    fn of(finding: &'a Finding) -> Option<Self> {
        let blame = &finding.blame;
        let mut nics = HashMap::<_, Vec<_>>::new();
        for device in &blame.devices {
            let mut fields = device.split(':');
            let is_nic = |name: &&str| name.starts_with(|c: char| c.is_ascii_lowercase());
            if let Some((host, nic)) = fields.next().zip(fields.next().filter(is_nic)) {
                nics.entry(host).or_default().push(nic);
            }
        }
        let is_nvlink = finding.rule.contains("nvlink");
        let is_network = match finding.family {
            // What a host's software lacks, it lacks on any switch.
            Family::Rdma => {
                !blame.links.is_empty() || !nics.is_empty() || finding.action != Action::FixSite
            }
            Family::Interface | Family::PeerLost => !blame.links.is_empty(),
            Family::Straggler | Family::Jitter | Family::Corruption => {
                !blame.links.is_empty() || !nics.is_empty()
            }
            _ => is_nvlink,
        };
        let is_located = !(blame.hosts.is_empty() && blame.links.is_empty());
        let hosts = if is_located { &blame.hosts } else { &finding.suspects };
        let sites = hosts.chunks(1).chain(blame.links.iter().map(|link| &link[..])).collect();
        let is_the_jobs_doing = finding.action == Action::FixJob && blame.links.is_empty();
        (is_network && !is_the_jobs_doing && blame.groups.is_empty()).then_some(Self {
            sites,
            nics,
            is_nvlink,
        })
    }

    /// How many faults have no host in common, and so are not one bad host's doing.
    fn independent(&self) -> usize {
        let mut taken = HashSet::new();
        let mut count = 0;
        for site in &self.sites {
            if site.iter().all(|host| !taken.contains(host)) {
                taken.extend(*site);
                count += 1;
            }
        }
        count
    }

    fn places_of(&self, placement: &Placement<'_>, host: &str) -> BTreeSet<usize> {
        placement.places_of(host, self.nics.get(host).map_or(&[], Vec::as_slice))
    }

    /// The share of the job's hosts, or of their NICs, that a place holds.
    fn share(&self, placement: &Placement<'_>, place: &Place<'_>, hosts: usize) -> f64 {
        let known_nics =
            self.nics.keys().filter(|host| place.is_by_nic && place.hosts.contains(**host));
        let nics_a_host = known_nics.map(|host| placement.nics_of(host).len()).min().unwrap_or(1);
        place.hosts.len() as f64 / (hosts * nics_a_host.max(1)) as f64
    }

    /// Whether every fault is a link that leaves the switches below `top`.
    fn all_cross(&self, placement: &Placement<'_>, top: &Place<'_>) -> bool {
        let crosses = |site: &&[String]| {
            let [a, b] = site else { return false };
            let (a, b) = (self.places_of(placement, a), self.places_of(placement, b));
            let mut switches = a.intersection(&b).map(|index| &placement.places[*index]);
            switches.all(|place| {
                place.kind != GroupKind::Switch || place.hosts.len() >= top.hosts.len()
            })
        };
        let has_leaves = || {
            placement.places.iter().any(|place| (1..top.hosts.len()).contains(&place.hosts.len()))
        };
        top.kind == GroupKind::Switch
            && self.sites.len() >= FEWEST_CROSSINGS
            && has_leaves()
            && self.sites.iter().all(crosses)
    }

    fn shared<'p>(&self, placement: &'p Placement<'p>, hosts: usize) -> Option<Shared<'p>> {
        let independent = Some(self.independent()).filter(|count| *count > 1)?;
        let touched = |site: &&[String]| -> BTreeSet<usize> {
            site.iter().flat_map(|host| self.places_of(placement, host)).collect()
        };
        let common = self.sites.iter().map(touched).reduce(|all, next| &all & &next)?;
        let mut places: Vec<(f64, &Place<'_>)> = (common.into_iter())
            .map(|index| &placement.places[index])
            .filter(|place| {
                place.kind == GroupKind::Other
                    || self.is_nvlink == (place.kind == GroupKind::NvlinkDomain)
            })
            .filter(|place| {
                place.kind != GroupKind::Rail || !place.is_by_nic || self.names_all_nics()
            })
            .map(|place| (self.share(placement, place, hosts), place))
            .collect();
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        places.truncate(MOST_PLACES);
        // A place that holds the whole job is shared by any faults at all.
        places.retain(|(share, place)| *share < 1.0 || self.all_cross(placement, place));
        let is_redundant = |share: f64, place: &Place<'_>| {
            places.iter().any(|(other_share, other)| {
                let is_closer =
                    *other_share < share || (other.evidence.is_some() && place.evidence.is_none());
                is_closer && other.hosts.is_subset(&place.hosts)
            })
        };
        let share = places.first()?.0;
        let ends = self.sites.iter().map(|site| site.len()).max()? as i32;
        let one_fault = 1.0 - (1.0 - share).powi(ends);
        Some(Shared {
            places: places
                .iter()
                .filter(|(share, place)| !is_redundant(*share, place))
                .map(|(_, place)| *place)
                .collect(),
            hosts: hostlist::sorted(self.sites.iter().copied().flatten()),
            chance: (one_fault.powi(independent as i32) / share).min(1.0),
            job_hosts: hosts,
        })
    }

    /// Whether every fault says which NIC failed. Without that, a host is on every rail.
    fn names_all_nics(&self) -> bool {
        self.sites.iter().all(|site| site.iter().any(|host| self.nics.contains_key(&**host)))
    }
}

struct Shared<'a> {
    /// Several if the faults cannot tell them apart.
    places: Vec<&'a Place<'a>>,
    hosts: Vec<String>,
    /// That as many faults on random hosts would share a place of this size.
    chance: f64,
    job_hosts: usize,
}

impl Shared<'_> {
    fn take_blame(self, finding: &mut Finding) {
        let titles = listed(self.places.iter().map(|place| place.title()));
        let inside =
            |host: &&String| self.places.iter().any(|place| place.hosts.contains(host.as_str()));
        let affected: Vec<&String> = self.hosts.iter().filter(inside).collect();
        let is_sure = self.places.len() == 1 && self.chance <= SIGNIFICANT;
        finding.summary = format!(
            "The faults on {} share {titles}, so no one host is to blame. {}",
            hostlist::describe(&affected),
            finding.summary
        );
        for place in self.places.iter().take(2) {
            let held = counted(place.hosts.len(), "host");
            finding.notes.push(capitalised(&format!(
                "{} serves {held} of the job's {}.",
                place.title(),
                self.job_hosts
            )));
            finding.evidence.extend(place.evidence.cloned());
        }
        let check = format!(
            "Check {titles} before draining any host: power, uplinks, log and port counters."
        );
        finding.fix = Some(match (finding.action, finding.fix.take()) {
            (Action::Exclude, _) | (_, None) => check,
            (_, Some(fix)) => format!("{check} {fix}"),
        });
        finding.action = Action::FixSite;
        finding.confidence =
            finding.confidence.min(if is_sure { Confidence::Likely } else { Confidence::Possible });
        finding.suspects =
            if is_sure { Vec::new() } else { affected.into_iter().cloned().collect() };
        finding.blame = Blame {
            groups: self.places.iter().map(|place| place.name.clone()).collect(),
            settings: std::mem::take(&mut finding.blame.settings),
            ..Blame::default()
        };
    }
}
