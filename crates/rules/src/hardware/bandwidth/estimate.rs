//! From the rates of links to the bus bandwidth of a collective.

use ringmedic_model::Seen;
use ringmedic_model::hardware::RingPlan;

use super::super::survey::Survey;
use super::between::{self, Usage};
use super::run::{Pattern, Run};
use super::{Limit, figure, inside, ring_plan};

/// The slowest links of a set of hosts.
pub(super) struct Links {
    inside: Option<Limit>,
    between: Option<Limit>,
    pub plan: Option<Seen<RingPlan>>,
    /// Whether NVLink joins all the hosts, so that the NICs carry nothing.
    is_one_domain: bool,
    /// Whether the GPUs are of a kind that NVLink may join across hosts, and nothing shows if it does.
    lacks_domain: bool,
}

/// An input without which there is no estimate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Missing {
    GpuLinks,
    NicRates,
    NvlinkDomain,
}

pub(super) struct Estimate {
    /// What rings reach, and the link that holds them to it.
    pub limit: Limit,
    /// What trees may reach, where that is more.
    pub with_trees: Option<f64>,
    pub arithmetic: Vec<String>,
}

impl Links {
    pub(super) fn of(survey: &Survey<'_>, run: &Run<'_>) -> Self {
        let gpus = run.gpus_a_host();
        let avoids_verbs = survey.avoids_verbs();
        let (mut insides, mut betweens, mut domains) = (Vec::new(), Vec::new(), Vec::new());
        let mut plan = None;
        for host in &run.hosts {
            let inventory = survey.presumed_inventory(host);
            let accepted =
                survey.processes_on(host).iter().find_map(|process| process.nics.as_ref());
            let usage =
                Usage { accepted: accepted.map(|nics| nics.value.as_slice()), avoids_verbs };
            let model = survey.gpu_model(&inventory);
            insides.extend(inside::limit(&inventory, gpus, model).map(|limit| (*host, limit)));
            betweens.extend(between::limit(&inventory, gpus, usage).map(|limit| (*host, limit)));
            plan = plan.or_else(|| ring_plan(&inventory, gpus).cloned());
            let own =
                survey.machine(host).and_then(|machine| machine.inventory.nvlink_domain.as_ref());
            domains.extend(own.map(|domain| &domain.value));
        }
        let is_one_domain = domains.len() == run.hosts.len()
            && domains.iter().all(|domain| *domain == domains[0])
            && survey.job.setting("NCCL_MNNVL_ENABLE").is_none_or(|setting| &*setting.value != "0");
        let spans_nvlink =
            run.gpu_model.is_some_and(|model| model.contains("GB200") || model.contains("GB300"));
        Self {
            inside: slowest(insides).or(plan
                .as_ref()
                .map(|plan| planned(plan, "the GPUs' links", plan.value.rate_inside))),
            between: slowest(betweens).or(plan
                .as_ref()
                .map(|plan| planned(plan, "the network", plan.value.rate_between))),
            lacks_domain: spans_nvlink && domains.len() < run.hosts.len(),
            plan,
            is_one_domain,
        }
    }

    pub(super) fn estimate(&self, run: &Run<'_>) -> Result<Estimate, Vec<Missing>> {
        let (ranks, gpus) = (run.ranks as f64, run.gpus_a_host() as f64);
        let uses_network = run.hosts.len() > 1 && !self.is_one_domain;
        let inside = self.inside.as_ref().filter(|_| gpus > 1.0 || !uses_network);
        let between = self.between.as_ref().filter(|_| uses_network);
        let mut missing = Vec::new();
        missing.extend((uses_network && self.lacks_domain).then_some(Missing::NvlinkDomain));
        missing.extend(
            ((gpus > 1.0 || !uses_network) && inside.is_none()).then_some(Missing::GpuLinks),
        );
        missing.extend((uses_network && between.is_none()).then_some(Missing::NicRates));
        if !missing.is_empty() {
            return Err(missing);
        }

        let mut arithmetic = Vec::new();
        arithmetic.extend(inside.map(|limit| format!("Between GPUs: {limit}.")));
        arithmetic.extend(between.map(|limit| format!("Between hosts: {limit}.")));
        let mut between = between.cloned();
        let mut with_trees = None;
        if let Some(network) = between.as_mut().filter(|_| gpus > 1.0) {
            let rate = figure(network.rate);
            if run.pattern == Pattern::AllToAll {
                // A host's ranks each send (n - g) / n of their data out, all over the same NICs.
                network.rate *= (ranks - 1.0) / (gpus * (ranks - gpus));
                network.working += &format!(", shared by {gpus} ranks");
                arithmetic.push(format!(
                    "In an all-to-all, {gpus} ranks share that, each sending to {} of its {} peers: {rate} x {} / ({gpus} x {}) = {} GB/s.",
                    ranks - gpus, ranks - 1.0, ranks - 1.0, ranks - gpus, figure(network.rate)
                ));
            } else if run.pattern == Pattern::AllReduce && run.hosts.len() == 2 {
                let trees = network.rate * 2.0 * (ranks - 1.0) / ranks;
                with_trees = Some(inside.map_or(trees, |inside| inside.rate.min(trees)));
                with_trees = with_trees.filter(|trees| *trees > network.rate);
                arithmetic.extend(with_trees.map(|_| {
                    format!(
                        "On two hosts a tree sends the data across only once: {rate} x 2 x {} / {ranks} = {} GB/s.",
                        ranks - 1.0, figure(trees)
                    )
                }));
            }
        }
        let is_loose = run.pattern == Pattern::Other || inside.is_some_and(|limit| limit.is_loose);
        let limits = inside.cloned().into_iter().chain(between);
        let limit = limits.min_by(|a, b| a.rate.total_cmp(&b.rate)).ok_or(missing)?;
        Ok(Estimate { limit: Limit { is_loose, ..limit }, with_trees, arithmetic })
    }
}

/// The least of the hosts' limits, which names its host if most others do better.
fn slowest<H: std::fmt::Display>(mut limits: Vec<(H, Limit)>) -> Option<Limit> {
    limits.sort_by(|a, b| a.1.rate.total_cmp(&b.1.rate));
    let usual = limits.get(limits.len() / 2)?.1.rate;
    let (host, mut limit) = limits.swap_remove(0);
    if limit.rate < usual {
        limit.link = format!("{} on {host}", limit.link);
    }
    Some(limit)
}

fn planned(plan: &Seen<RingPlan>, link: &str, each: f64) -> Limit {
    let channels = plan.value.channels;
    let working = format!("{channels} x {} GB/s, the rings that NCCL planned", figure(each));
    Limit::new(link.into(), f64::from(channels) * each, working, &plan.evidence).by_nccl()
}
