//! Paths that work, and are slower than the hardware allows.

use std::collections::{BTreeMap, BTreeSet};

use ringmedic_model::process::Stage;
use ringmedic_model::text::{command_host, counted};
use ringmedic_model::{Action, Confidence, Family, Job, Name, Process, hostlist};

use super::{LogAnalysis, Scene};
use crate::rule::{Candidate, Rule};

const SOCKETS: Rule = Rule {
    id: "sockets-beside-rdma",
    family: Family::Rdma,
    title: "NCCL uses TCP sockets on hosts that have RDMA",
    explanation: "The job spans hosts and chose sockets, though NCCL listed RDMA ports, was told not \
        to use them, or runs over an InfiniBand or Slingshot interface. It may be meant, so it is advice.",
};

const NO_GPUDIRECT: Rule = Rule {
    id: "no-gpudirect",
    family: Family::Topology,
    title: "RDMA traffic goes through host memory",
    explanation: "No network channel of these hosts is marked GDRDMA, so each transfer is copied \
        through the CPU's memory.",
};

const FEW_NICS: Rule = Rule {
    id: "few-nics-used",
    family: Family::Rdma,
    title: "Many GPUs share one NIC",
    explanation: "A host runs four or more GPUs, and all their traffic to other hosts goes through one \
        RDMA port, though NCCL listed four or more or NCCL_IB_HCA narrowed the list.",
};

pub(super) const ANALYSIS: LogAnalysis = LogAnalysis {
    rules: &[&SOCKETS, &NO_GPUDIRECT, &FEW_NICS],
    run: |scene| {
        [sockets, no_gpudirect, few_nics].into_iter().filter_map(|find| find(scene)).collect()
    },
};

fn crosses_hosts(job: &Job, process: &Process) -> bool {
    job.hosts.len() > 1 || process.paths.network_without_gpudirect.is_some()
}

fn hosts_of(processes: &[&Process]) -> String {
    hostlist::describe(processes.iter().map(|process| &process.host).collect::<BTreeSet<_>>())
}

fn sockets(scene: &Scene<'_>) -> Option<Candidate> {
    let has_rdma = |process: &Process| {
        let interface = process.bootstrap.as_ref().map_or("", |seen| &seen.value.name);
        process.nics.as_ref().is_some_and(|nics| !nics.value.is_empty())
            || process.setting("NCCL_IB_DISABLE") == Some("1")
            || interface.starts_with("ib")
            || interface.starts_with("hsn")
    };
    let on_sockets = |process: &&Process| {
        process.network.as_ref().is_some_and(|network| &*network.value == "Socket")
    };
    let processes: Vec<&Process> = scene
        .job
        .processes
        .iter()
        .filter(on_sockets)
        .filter(|process| has_rdma(process) && crosses_hosts(scene.job, process))
        .collect();
    let first = processes.first().filter(|_| !scene.uses_rdma())?;
    let setting = ["NCCL_IB_DISABLE", "NCCL_NET"]
        .into_iter()
        .find_map(|name| Some((name, first.setting(name).filter(|value| *value != "0")?)));
    let summary = format!(
        "NCCL uses TCP sockets on {}, which is several times slower than RDMA.",
        hosts_of(&processes)
    );
    let candidate =
        SOCKETS.advice(summary).evidence(first.network.iter().map(|seen| &seen.evidence));
    let candidate = match setting {
        Some((name, value)) => candidate.blame_setting(name, value).fix(Action::FixJob, format!("Unset {name}, unless these hosts have no RDMA.")),
        None => candidate.fix(
            Action::FixSite,
            "NCCL needs libibverbs and /dev/infiniband, in the container too; EFA and Slingshot need the aws-ofi-nccl plugin.",
        ),
    };
    Some(candidate.confirm(format!("ssh {} ibv_devinfo -l", command_host(Some(&first.host)))))
}

fn no_gpudirect(scene: &Scene<'_>) -> Option<Candidate> {
    let job = scene.job;
    let direct: BTreeSet<&Name> = job
        .processes
        .iter()
        .filter(|process| process.paths.network_with_gpudirect.is_some())
        .map(|process| &process.host)
        .collect();
    let is_copied = |process: &&Process| {
        process.paths.network_without_gpudirect.is_some() && !direct.contains(&process.host)
    };
    let processes: Vec<&Process> = job.processes.iter().filter(is_copied).collect();
    let first = processes.first().filter(|_| scene.uses_rdma())?;
    let summary =
        format!("RDMA on {} goes through host memory, without GPUDirect.", hosts_of(&processes));
    Some(
        (NO_GPUDIRECT.advice(summary).evidence(&first.paths.network_without_gpudirect))
            .blame_hosts(processes.iter().map(|process| &process.host).filter(|_| !direct.is_empty()))
            .fix(
                Action::FixSite,
                "Load nvidia-peermem, or use the open kernel driver with DMA-BUF. If it is loaded, the \
                 NICs are too far from the GPUs for NCCL_NET_GDR_LEVEL: see `nvidia-smi topo -m`.",
            )
            .confirm(format!("ssh {} 'lsmod | grep -E \"peermem|nv_peer_mem\"'", command_host(Some(&first.host)))),
    )
}

fn few_nics(scene: &Scene<'_>) -> Option<Candidate> {
    let mut hosts = BTreeMap::<&Name, (u64, BTreeSet<Option<u32>>, &Process)>::new();
    for process in
        scene.job.processes.iter().filter(|process| process.stage() >= Some(Stage::Ready))
    {
        let (devices, gpus, _) =
            hosts.entry(&process.host).or_insert((0, BTreeSet::new(), process));
        *devices |= process.paths.network_devices;
        gpus.extend(process.communicators.iter().map(|member| member.cuda_device));
    }
    let listed = |process: &Process| process.nics.as_ref().map_or(0, |nics| nics.value.len());
    let narrowed = scene.job.setting("NCCL_IB_HCA");
    hosts.retain(|_, (devices, gpus, process)| {
        devices.count_ones() == 1
            && gpus.len() >= 4
            && (listed(process) >= 4 || (narrowed.is_some() && listed(process) == 1))
    });
    let (_, gpus, first) = hosts.values().next().filter(|_| scene.uses_rdma())?;
    let summary = format!(
        "{} on {} share one RDMA port{}.",
        counted(gpus.len(), "GPU"),
        hostlist::describe(hosts.keys()),
        if listed(first) > 1 {
            format!(" of the {} that NCCL found", listed(first))
        } else {
            String::new()
        },
    );
    let fix = "If each GPU has a NIC of its own, list them all in NCCL_IB_HCA, and check that NCCL \
               sees each beside its GPU: a virtual machine needs NCCL_TOPO_FILE for that.";
    let lines =
        first.nics.iter().map(|nics| &nics.evidence).chain(narrowed.map(|seen| &seen.evidence));
    Some(
        FEW_NICS
            .advice(summary)
            .confidence(Confidence::Possible)
            .evidence(lines)
            .fix(Action::FixJob, fix),
    )
}
