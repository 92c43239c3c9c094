//! Tables that finished, and yet did not measure what they seem to.

use std::collections::{BTreeMap, BTreeSet};

use ringmedic_model::benchmark::{Benchmark, Row};
use ringmedic_model::text::{counted, size};
use ringmedic_model::{Action, Confidence, Evidence, Family, Job, Name, Standing, hostlist};

use crate::logs::{LogAnalysis, Scene};
use crate::rule::{Candidate, Rule};

const SEPARATE_JOBS: Rule = Rule {
    id: "ranks-ran-separately",
    family: Family::Launcher,
    title: "Each process ran as a job of its own",
    explanation: "Several processes of one launch each call themselves rank 0, so nothing crossed \
        the network. nccl-tests does this when it was built without MPI, or against another MPI \
        than the one that launched it. With one GPU each, the bus bandwidth is 0; with more, it \
        passes for a slow network.",
};

const COLLAPSE: Rule = Rule {
    id: "bandwidth-collapses",
    family: Family::Straggler,
    title: "Bandwidth falls sharply at larger sizes",
    explanation: "Bandwidth should rise with size and level off. It collapsed if, from some size of \
        1 MiB or more to the end, at least two rows are under a third of the best smaller row, in \
        both placements. The table cannot say which host or link is slow.",
};

const COLLAPSE_SHARE: f64 = 1.0 / 3.0;
const SMALLEST_COLLAPSE: u64 = 1 << 20;

pub(crate) const ANALYSIS: LogAnalysis = LogAnalysis {
    rules: &[&SEPARATE_JOBS, &COLLAPSE],
    run: |scene| {
        let collapsed = scene.job.benchmarks.iter().find_map(|run| collapse(scene, run));
        separate_jobs(scene.job).into_iter().chain(collapsed).collect()
    },
};

fn separate_jobs(job: &Job) -> Option<Candidate> {
    job.benchmarks.first()?;
    let mut roots = BTreeMap::<(&Name, u32), Option<&Evidence>>::new();
    for run in &job.benchmarks {
        let listed = run.members.iter().filter(|member| member.rank == 0);
        roots.extend(listed.map(|member| ((&member.host, member.pid), run.header.as_ref())));
        // With NCCL_TESTS_SPLIT each group has a rank 0, but the header numbers them all.
        if run
            .members
            .iter()
            .any(|member| member.rank > 0 && !roots.contains_key(&(&member.host, member.pid)))
        {
            return None;
        }
    }
    for process in &job.processes {
        let whole = process
            .communicators
            .iter()
            .find(|member| member.rank == 0 && member.size as usize <= process.communicators.len());
        roots.extend(whole.map(|member| ((&process.host, process.pid), Some(&member.evidence))));
    }
    let hosts: BTreeSet<&Name> = roots.keys().map(|(host, _)| *host).collect();
    if roots.len() < 2
        || (hosts.len() < 2 && job.launched_together.is_none() && !has_overlapping_runs(job))
    {
        return None;
    }
    let summary = format!(
        "{} on {} each ran as rank 0 of an independent job, so the figures say nothing of the links between them.",
        counted(roots.len(), "process"),
        hostlist::describe(hosts),
    );
    Some(
        (SEPARATE_JOBS.found(Standing::Cause, 58, summary))
            .evidence(roots.into_values().flatten().take(2).chain(&job.launched_together))
            .fix(
                Action::FixJob,
                "nccl-tests was built without MPI, or against another MPI than the launcher's. Run \
                 `make clean && make MPI=1 MPI_HOME=/path/to/mpi`; under srun, add `--mpi=pmix`.",
            )
            .confirm("ldd all_reduce_perf | grep libmpi"),
    )
}

/// Whether one run's header came before another's footer.
fn has_overlapping_runs(job: &Job) -> bool {
    job.benchmarks.windows(2).any(|pair| {
        let (end, start) = (pair[0].failed_checks.as_ref(), pair[1].header.as_ref());
        end.zip(start).is_some_and(|(end, start)| start.line < end.evidence.line)
    })
}

fn bandwidth(row: &Row) -> Option<f64> {
    row.measurements()
        .filter_map(|half| half.busbw.filter(|busbw| *busbw > 0.0).or(half.algbw))
        .reduce(f64::max)
}

fn collapse(scene: &Scene<'_>, run: &Benchmark) -> Option<Candidate> {
    // With one rank the copy runs from cache at first, and then from memory.
    run.ranks.is_none_or(|ranks| ranks > 1).then_some(())?;
    let sweeps = run.rows.chunk_by(|one, next| one.size < next.size);
    let (best, fallen) = sweeps.into_iter().find_map(|sweep| {
        let best = sweep.iter().max_by(|one, other| {
            bandwidth(one).unwrap_or(0.0).total_cmp(&bandwidth(other).unwrap_or(0.0))
        })?;
        let floor = bandwidth(best).filter(|best| *best >= 0.1)? * COLLAPSE_SHARE;
        let is_fallen = |row: &&Row| {
            row.size > best.size && bandwidth(row).is_some_and(|bandwidth| bandwidth < floor)
        };
        let fallen = &sweep[sweep.len() - sweep.iter().rev().take_while(is_fallen).count()..];
        (fallen.len() >= 2 && fallen[fallen.len() - 1].size >= SMALLEST_COLLAPSE)
            .then_some((best, fallen))
    })?;
    let summary = format!(
        "Bandwidth collapses from {:.2} GB/s at {} to {:.2} GB/s at {}, and stays down.",
        bandwidth(best)?,
        size(best.size),
        bandwidth(&fallen[0])?,
        size(fallen[0].size),
    );
    let losses = match scene.uses_rdma() {
        true => {
            "watch the ports' error, discard and pause counters during the run; on RoCE check PFC, ECN and NCCL_IB_TC"
        }
        false => "watch the interfaces' drop and retransmission counters during the run",
    };
    let fix = format!(
        "Either packets are lost under load, or NCCL switches to an algorithm that is slow here. For \
         the first, {losses}. For the second, try NCCL_ALGO=Ring, then Tree. Halve the host list to see whether it follows a host."
    );
    Some(
        (COLLAPSE.found(Standing::Cause, 34, summary).confidence(Confidence::Likely))
            .evidence([&best.evidence, &fallen[0].evidence, &fallen[fallen.len() - 1].evidence])
            .fix(Action::Collect, fix),
    )
}
