//! RDMA ports that are down or slow.

use std::collections::{HashMap, HashSet};

use ringmedic_model::Family;
use ringmedic_model::hardware::{Adapter, Port, PortState};

use super::defect::{Defect, Gravity, Remedy};
use super::survey::{Machine, Survey, majority};
use crate::rule::{Candidate, Rule};

pub(super) static DOWN: Rule = Rule {
    id: "rdma-port-down",
    family: Family::Rdma,
    title: "An RDMA port is not active",
    explanation: "Reads port states from ibstat, ibstatus, ibv_devinfo and sysfs. Most hosts have \
        spare ports, so a port is blamed only if NCCL was using it, or if the port of that name is \
        active on most other hosts. One that is down on every host is not reported unless the host \
        has no other. A listing shows the moment it was taken, and misses a link that has recovered.",
};

pub(super) static SLOW: Rule = Rule {
    id: "rdma-port-slow",
    family: Family::Rdma,
    title: "An RDMA port runs below the rate of its like",
    explanation: "Compares each active port with the port of the same name on most other hosts. \
        Without other hosts it is compared with the host's adapters of the same model and link \
        layer, which is only advice, since a storage or management port may be slower by design.",
};

pub(super) static UNREADABLE: Rule = Rule {
    id: "rdma-adapter-unreadable",
    family: Family::Rdma,
    title: "ibstat could not query an adapter",
    explanation: "ibstat stops at an adapter whose files in sysfs are missing. A container that was \
        given only some of the adapters shows this, and so does an adapter whose driver has failed.",
};

const DOWN_REMEDY: Remedy = Remedy {
    rule: &DOWN,
    confirm: "ibstat",
    fix: "Unless the port is a spare, check its cable and its switch port. A port that stays in \
          Initializing needs a subnet manager.",
};

const SLOW_REMEDY: Remedy = Remedy {
    rule: &SLOW,
    confirm: "ibstatus",
    fix: "Reseat or replace the cable, and check the speed set on the switch port. A ring runs at \
          the pace of its slowest link.",
};

const UNREADABLE_REMEDY: Remedy = Remedy {
    rule: &UNREADABLE,
    confirm: "'ibstat -l; sudo dmesg | grep -i mlx'",
    fix: "If ibstat ran in a container, run it on the host. If it fails there too, reload the \
          adapter's driver or reboot.",
};

type PortId<'a> = (&'a str, u32);
/// An adapter's model and its port's link layer.
type PortKind<'a> = (&'a str, Option<&'a str>);
/// The rate of most ports of a set, and how many have it.
type UsualRate = Option<(f64, usize)>;

/// What each port is like across the hosts.
#[derive(Default)]
struct Census<'a> {
    listed: HashMap<PortId<'a>, usize>,
    active: HashMap<PortId<'a>, usize>,
    /// Unset where only one host shows the port.
    usual_rates: HashMap<PortId<'a>, UsualRate>,
    /// The ports that NCCL accepted on each host, and under no host those it accepted on any.
    accepted: HashSet<(Option<&'a str>, PortId<'a>)>,
    avoids_verbs: bool,
}

impl<'a> Census<'a> {
    fn new(survey: &'a Survey<'_>) -> Self {
        let mut census = Self { avoids_verbs: survey.avoids_verbs(), ..Self::default() };
        let mut rates = HashMap::<_, Vec<f64>>::new();
        for (adapter, number, port) in survey.machines.iter().flat_map(|m| m.inventory.ports()) {
            let id = (&**adapter, number);
            *census.listed.entry(id).or_default() += usize::from(port.state.is_some());
            *census.active.entry(id).or_default() += usize::from(is_active(port));
            rates.entry(id).or_default().extend(port.active_rate().map(|rate| rate.value));
        }
        let shared = rates.into_iter().filter(|(_, rates)| rates.len() > 1);
        let usual = |rates: &[f64]| {
            // Of two hosts that differ, the faster shows what the port can do.
            majority(rates).or((rates.len() == 2).then(|| (rates[0].max(rates[1]), 1)))
        };
        census.usual_rates = shared.map(|(id, rates)| (id, usual(&rates))).collect();
        for process in &survey.job.processes {
            for nic in process.nics.iter().flat_map(|nics| &nics.value) {
                let id = (&*nic.name, nic.port);
                census.accepted.extend([(Some(&*process.host), id), (None, id)]);
            }
        }
        census
    }

    fn is_unused(&self, id: PortId<'a>) -> bool {
        self.avoids_verbs || !(self.accepted.is_empty() || self.accepted.contains(&(None, id)))
    }
}

fn is_active(port: &Port) -> bool {
    port.state() == Some(PortState::Active)
}

pub(super) fn check(survey: &Survey<'_>) -> Vec<Candidate> {
    let census = Census::new(survey);
    let (mut down, mut slow, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
    for machine in &survey.machines {
        let has_active = machine.inventory.ports().any(|(_, _, port)| is_active(port));
        let own_rates = rates_by_kind(machine);
        for (name, adapter) in &machine.inventory.adapters {
            for (number, port) in &adapter.ports {
                down.extend(down_port(&census, machine, (name, *number), port, has_active));
                let siblings = kind(adapter, port).and_then(|kind| *own_rates.get(&kind)?);
                slow.extend(slow_port(&census, machine, (name, *number), port, siblings));
            }
            unreadable.extend(adapter.unreadable.as_ref().map(|evidence| Defect {
                machine,
                device: name.to_string(),
                state: "unreadable to ibstat, which stopped there".into(),
                gravity: Gravity::Minor,
                evidence,
            }));
        }
    }
    let findings = [(DOWN_REMEDY, down), (SLOW_REMEDY, slow), (UNREADABLE_REMEDY, unreadable)];
    findings.into_iter().flat_map(|(remedy, defects)| remedy.report(survey, defects)).collect()
}

fn down_port<'a>(
    census: &Census<'a>,
    machine: &'a Machine,
    id: PortId<'a>,
    port: &'a Port,
    has_active: bool,
) -> Option<Defect<'a>> {
    let seen = port.state.as_ref().filter(|_| !is_active(port))?;
    let (listed, active) = (census.listed[&id], census.active[&id]);
    let was_in_use =
        machine.host.as_deref().is_some_and(|host| census.accepted.contains(&(Some(host), id)));
    let on_peers = || format!(", though active on {active} of {listed} hosts");
    let (gravity, context) = if was_in_use {
        (Gravity::Stops, ", though active when NCCL started".to_owned())
    } else if listed > 1 && active == 0 && has_active && seen.value == PortState::Down {
        return None;
    } else if active * 2 > listed {
        (Gravity::Stops, on_peers())
    } else if active > 0 {
        (Gravity::Doubtful, on_peers())
    } else if !has_active {
        (Gravity::Doubtful, ", and no port is active".to_owned())
    } else if seen.value == PortState::Initializing {
        (Gravity::Doubtful, String::new())
    } else {
        (Gravity::Minor, String::new())
    };
    let state = match (seen.value, port.physical_state.as_deref()) {
        (PortState::Initializing, _) => "linked but not set up by a subnet manager",
        (_, Some("polling")) => "down and looking for a link",
        (_, Some("disabled")) => "down and disabled",
        _ => "down",
    };
    Some(Defect {
        machine,
        device: machine.port_name(id.0, id.1),
        state: format!("{state}{context}"),
        gravity: if census.is_unused(id) { Gravity::Minor } else { gravity },
        evidence: &seen.evidence,
    })
}

fn slow_port<'a>(
    census: &Census<'a>,
    machine: &'a Machine,
    id: PortId<'a>,
    port: &'a Port,
    siblings: UsualRate,
) -> Option<Defect<'a>> {
    let rate = port.active_rate()?;
    let (usual, gravity, like) = match census.usual_rates.get(&id) {
        Some(usual) => match (*usual)? {
            (usual, 1) => (usual, Gravity::Minor, "the other host".to_owned()),
            (usual, hosts) => (usual, Gravity::Slows, format!("{hosts} other hosts")),
        },
        None => {
            let (usual, ports) = siblings?;
            (usual, Gravity::Minor, format!("{ports} ports of the same model"))
        }
    };
    (rate.value < usual).then(|| Defect {
        machine,
        device: machine.port_name(id.0, id.1),
        state: format!("running at {} Gb/s, against {usual} on {like}", rate.value),
        gravity: if census.is_unused(id) { Gravity::Minor } else { gravity },
        evidence: &rate.evidence,
    })
}

fn kind<'a>(adapter: &'a Adapter, port: &'a Port) -> Option<PortKind<'a>> {
    Some((adapter.model.as_deref()?, port.link_layer.as_ref().map(|layer| &*layer.value)))
}

fn rates_by_kind(machine: &Machine) -> HashMap<PortKind<'_>, UsualRate> {
    let mut rates = HashMap::<_, Vec<f64>>::new();
    for adapter in machine.inventory.adapters.values() {
        for port in adapter.ports.values() {
            if let Some((kind, rate)) = kind(adapter, port).zip(port.active_rate()) {
                rates.entry(kind).or_default().push(rate.value);
            }
        }
    }
    rates.into_iter().map(|(kind, rates)| (kind, majority(&rates))).collect()
}
