//! The host whose version, settings, transport, NICs or interface differ from the rest.

mod difference;

use std::collections::{BTreeMap, BTreeSet};

use ringmedic_model::process::Stage;
use ringmedic_model::text::{counted, listed};
use ringmedic_model::{Action, Confidence, Family, Name, Process, Standing};

use self::difference::{Difference, Hosts};
use super::{LogAnalysis, Scene};
use crate::majority::Split;
use crate::rule::{Candidate, Rule};

const VERSION: Rule = Rule {
    id: "host-version-differs",
    family: Family::Software,
    title: "Hosts run different versions of NCCL",
    explanation: "NCCL's bootstrap has no stable format, so ranks of different releases hang or read \
        nonsense. The hosts in the minority are blamed.",
};

const SETTING: Rule = Rule {
    id: "host-setting-differs",
    family: Family::Config,
    title: "A setting that must agree differs between hosts",
    explanation: "Each rank chooses its algorithm, protocol and buffers alone, so these variables \
        must be the same everywhere. NCCL logs a variable only when it reads it, so a host counts \
        as lacking one only if it got as far as the host that has it.",
};

const NETWORK: Rule = Rule {
    id: "host-transport-differs",
    family: Family::Rdma,
    title: "Hosts chose different transports",
    explanation: "A host that finds no RDMA device falls back on sockets without a warning, and \
        cannot then talk to peers that use RDMA.",
};

const NICS: Rule = Rule {
    id: "host-nics-differ",
    family: Family::Rdma,
    title: "A host has fewer or other RDMA ports than its peers",
    explanation: "NCCL lists the active ports that it will use. Names may differ between hosts, so \
        only their number and kind are compared. A port that is down is missing from the list.",
};

const INTERFACE: Rule = Rule {
    id: "host-interface-differs",
    family: Family::Interface,
    title: "A host bootstraps on another network than its peers",
    explanation: "Each rank tells its peers the address of one interface. A loopback, link-local or \
        container bridge address cannot be reached from other hosts. An address in another /16 may \
        be routed, so it counts only in a job that never started.",
};

const DRIVER: Rule = Rule {
    id: "host-driver-differs",
    family: Family::Software,
    title: "Hosts have different CUDA drivers",
    explanation: "NCCL turns on cuMem and NVLS according to the driver, so hosts with different \
        drivers may disagree. It often works, and so is advice.",
};

/// These drive choices that each rank makes alone, and that must come out the same.
const MUST_AGREE: [&str; 27] = [
    "ALGO",
    "PROTO",
    "BUFFSIZE",
    "LL_BUFFSIZE",
    "LL128_BUFFSIZE",
    "NTHREADS",
    "LL128_NTHREADS",
    "THREAD_THRESHOLDS",
    "MIN_NCHANNELS",
    "MAX_NCHANNELS",
    "MIN_NRINGS",
    "MAX_NRINGS",
    "MIN_CTAS",
    "MAX_CTAS",
    "P2P_NET_CHUNKSIZE",
    "P2P_PCI_CHUNKSIZE",
    "P2P_NVL_CHUNKSIZE",
    "NVLS_ENABLE",
    "COLLNET_ENABLE",
    "RUNTIME_CONNECT",
    "CUMEM_ENABLE",
    "NET",
    "IB_DISABLE",
    "IB_QPS_PER_CONNECTION",
    "CROSS_NIC",
    "TUNER_PLUGIN",
    "SOCKET_FAMILY",
];

pub(super) const ANALYSIS: LogAnalysis =
    LogAnalysis { rules: &[&VERSION, &SETTING, &NETWORK, &NICS, &INTERFACE, &DRIVER], run };

fn run(scene: &Scene<'_>) -> Vec<Candidate> {
    let mut hosts = Hosts::new();
    for process in &scene.job.processes {
        hosts.entry(&process.host).or_default().push(process);
    }
    let found = [version, network, nics, interface, driver].map(|compare| compare(scene, &hosts));
    found.into_iter().flatten().chain(settings(scene, &hosts)).collect()
}

fn version(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let difference = Difference::of(hosts, |process| {
        process.nccl.as_ref().map(|seen| (format!("NCCL {}", seen.value), &seen.evidence))
    })?;
    let fix = "Give every host the same NCCL. Look for another container image or Python environment \
               there, or an LD_LIBRARY_PATH or LD_PRELOAD that finds a second libnccl.";
    let confirm = format!(
        "ssh {} 'ldconfig -p | grep nccl; pip list 2>/dev/null | grep -i nccl'",
        difference.odd_host()
    );
    Some(
        difference
            .candidate(&VERSION, scene, 64, "loaded")
            .fix(Action::FixSite, fix)
            .confirm(confirm),
    )
}

fn network(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let mut difference = Difference::of(hosts, |process| {
        process
            .network
            .as_ref()
            .map(|seen| (format!("the {} transport", seen.value), &seen.evidence))
    })?;
    // Sockets are what a host falls back on, so of two hosts that one is at fault.
    difference.prefer_odd(|value| value.contains("Socket"));
    let fix = "Make RDMA work on that host: its ports must be active, and libibverbs, the network \
               plugin and /dev/infiniband must be in its container. Until then leave it out, or set \
               NCCL_IB_DISABLE=1 on every host, which is slow.";
    let confirm = format!("ssh {} 'ibv_devinfo | grep -E \"hca_id|state\"'", difference.odd_host());
    let is_configured = difference.odd_hosts().any(|host| {
        hosts[host].iter().any(|process| process.setting("NCCL_IB_DISABLE") == Some("1"))
    });
    let action = if is_configured { Action::FixJob } else { Action::Exclude };
    Some(
        difference
            .candidate(&NETWORK, scene, if is_configured { 58 } else { 63 }, "chose")
            .fix(action, fix)
            .confirm(confirm),
    )
}

fn nics(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let difference = Difference::of(hosts, |process| {
        let seen = process.nics.as_ref().filter(|seen| !seen.value.is_empty())?;
        let mut kinds = BTreeMap::<&str, usize>::new();
        seen.value.iter().for_each(|nic| *kinds.entry(&nic.link).or_default() += 1);
        Some((
            listed(kinds.iter().map(|(link, count)| counted(*count, &format!("{link} port")))),
            &seen.evidence,
        ))
    })?;
    let names = |host: &Name| -> BTreeSet<&Name> {
        let list = hosts[host].iter().find_map(|process| process.nics.as_ref());
        list.into_iter().flat_map(|seen| &seen.value).map(|nic| &nic.name).collect()
    };
    let usual = names(difference.0.usual[0].0);
    let mut candidate = difference.candidate(&NICS, scene, 49, "has");
    for host in difference.odd_hosts().filter(|_| difference.0.has_majority) {
        let own = names(host);
        let lacking = usual.difference(&own).filter(|_| own.is_subset(&usual));
        candidate.finding.blame.devices.extend(lacking.map(|nic| format!("{host}:{nic}")));
    }
    let has_lost_a_port = !candidate.finding.blame.devices.is_empty();
    let fix = "A port that is down is left out of NCCL's list: check its cable and state. If the host \
               has extra ports instead, name the right ones in NCCL_IB_HCA on every host.";
    let confirm = format!("ssh {} ibstat", difference.odd_host());
    Some(
        candidate
            .fix(if has_lost_a_port { Action::Exclude } else { Action::FixJob }, fix)
            .confirm(confirm),
    )
}

fn interface(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let is_private_to_host = |network: &str| {
        ["127.", "169.254.", "172.17.", "fe80"]
            .iter()
            .any(|start| network.contains(&format!(" {start}")))
    };
    let mut difference = Difference::of(hosts, |process| {
        let seen = process.bootstrap.as_ref()?;
        let network = match seen.value.address.parse().ok()? {
            std::net::IpAddr::V4(address) => {
                format!("{}.{}.0.0/16", address.octets()[0], address.octets()[1])
            }
            std::net::IpAddr::V6(address) => format!("{:x}::/16", address.segments()[0]),
        };
        Some((format!("an address in {network}"), &seen.evidence))
    })?;
    difference.prefer_odd(is_private_to_host);
    let is_unreachable = difference.0.odd.iter().all(|(value, _)| is_private_to_host(value));
    let has_connected =
        scene.job.processes.iter().any(|process| process.stage() >= Some(Stage::Bootstrapped));
    if has_connected
        || scene.has_run
        || (!is_unreachable && difference.0.odd.len() * 3 > difference.0.usual.len())
    {
        return None;
    }
    let name = |host: &Name| {
        hosts[host].iter().find_map(|process| Some(process.bootstrap.as_ref()?.value.name.clone()))
    };
    let (odd, usual) = (name(difference.0.odd[0].1.0)?, name(difference.0.usual[0].0)?);
    let fix = format!(
        "Set NCCL_SOCKET_IFNAME on that host to the interface that reaches the others, which use \
         {usual}. A loopback, link-local or container bridge address never does."
    );
    let confirm = format!("ssh {} ip -br address", difference.odd_host());
    let mut candidate = difference.candidate(
        &INTERFACE,
        scene,
        if is_unreachable { 67 } else { 48 },
        &format!("took {odd}, with"),
    );
    if is_unreachable && scene.has_failed {
        candidate.standing = Standing::Cause;
    }
    Some(candidate.fix(Action::FixJob, fix).confirm(confirm))
}

fn driver(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let difference = Difference::of(hosts, |process| {
        let seen = process.cuda_driver.as_ref().filter(|seen| seen.value >= 10_000)?;
        Some((
            format!("a driver for CUDA {}.{}", seen.value / 1000, seen.value % 1000 / 10),
            &seen.evidence,
        ))
    })?;
    let mut candidate =
        difference.candidate(&DRIVER, scene, 30, "has").confidence(Confidence::Possible);
    candidate.standing = Standing::Advice;
    Some(candidate.fix(Action::FixSite, "Install the same driver on every host."))
}

fn settings(scene: &Scene<'_>, hosts: &Hosts<'_>) -> Option<Candidate> {
    let names: BTreeSet<&str> =
        (scene.job.processes.iter().flat_map(|process| process.settings.keys()))
            .filter(|name| {
                name.strip_prefix("NCCL_").is_some_and(|name| MUST_AGREE.contains(&name))
            })
            .map(|name| &**name)
            .collect();
    let mut differences = names.into_iter().filter_map(|name| Some((name, setting(hosts, name)?)));
    let (name, difference) = differences.next()?;
    let fix = format!(
        "Give {name} the same value on every host, or unset it everywhere. Look in /etc/nccl.conf, \
         ~/.nccl.conf and the shell's start-up files there; mpirun passes a variable on only with `-x`."
    );
    let confirm = format!(
        "ssh {} 'env | grep ^NCCL_; cat /etc/nccl.conf ~/.nccl.conf'",
        difference.odd_host()
    );
    let mut candidate =
        difference.candidate(&SETTING, scene, 61, "has").fix(Action::FixJob, fix).confirm(confirm);
    let values = std::iter::once(&difference.0.usual_value).filter(|_| !difference.0.has_majority);
    let values = values.chain(difference.0.odd.iter().map(|(value, _)| value));
    candidate.finding.blame.settings.extend(values.filter(|value| value.contains('=')).cloned());
    let others: Vec<&str> = differences.map(|(name, _)| name).collect();
    if !others.is_empty() {
        candidate = candidate.note(format!("These differ too: {}.", listed(others)));
    }
    Some(candidate)
}

fn setting<'a>(hosts: &Hosts<'a>, name: &str) -> Option<Difference<'a>> {
    let holders = hosts.values().flatten().filter(|process| process.settings.contains_key(name));
    let read_by =
        holders.filter_map(|process| process.stage()).min()?.clamp(Stage::Tuned, Stage::Ready);
    let facts = hosts.iter().filter_map(|(host, processes)| {
        match processes.iter().find_map(|process| process.settings.get(name)) {
            Some(seen) => Some((format!("{name}={}", seen.value), (*host, &seen.evidence))),
            None => {
                // Only a log that shows the process's whole start-up can show that it lacks one.
                let is_whole = |process: &&&Process| {
                    process.bootstrap.is_some() && process.stage() >= Some(read_by)
                };
                let stage = processes.iter().find(is_whole)?.stage.as_ref()?;
                Some((format!("no {name}"), (*host, &stage.evidence)))
            }
        }
    });
    Split::of(facts).map(Difference)
}
