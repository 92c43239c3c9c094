//! Turns the comparisons of one set of traces into findings.

use std::collections::BTreeMap;

use ringmedic_model::text::{capitalised, counted, duration, listed};
use ringmedic_model::timings::Source;
use ringmedic_model::{Action, Confidence, Evidence, Job};

use super::Member;
use super::comparison::{Comparison, Split};
use crate::rule::Candidate;
use crate::stragglers::culprit::{self, Spent, Who, percent};
use crate::stragglers::statistics::{self, Lateness, upper_median};
use crate::stragglers::{NO_LATE_RANK, TIMINGS_INCOMPLETE};

/// Of a step. Beyond it, moving data or waiting is worth an answer of its own.
const LARGE_SHARE: f64 = 0.25;
/// Of a step. Any two ranks of a large job may differ by less, with no median to say which is odd.
const LEAST_COST_BETWEEN_TWO: f64 = 0.1;
const MOST_DETAILED: usize = 3;

pub(super) fn findings(
    job: &Job,
    members: &[Member<'_>],
    comparisons: &[Comparison<'_>],
    world_size: u32,
) -> Vec<Candidate> {
    let mut late = BTreeMap::<Spent, Vec<Straggler<'_>>>::new();
    let mut unproven = Vec::new();
    let is_sample = members.len() == 2 && world_size > 2;
    for comparison in comparisons {
        let straggler = |&(member, lateness): &(usize, Lateness)| Straggler {
            job,
            comparison,
            member,
            lateness,
        };
        let Some(step_us) = comparison.step_us else {
            unproven.extend(comparison.late.iter().map(|late| (straggler(late), Gap::Clock)));
            continue;
        };
        if comparison.late.is_empty() {
            unproven.extend(comparison.suspects.iter().map(|late| (straggler(late), Gap::Kernels)));
        }
        for straggler in comparison.late.iter().map(straggler) {
            if is_sample && straggler.lateness.mean_us < step_us * LEAST_COST_BETWEEN_TWO {
                unproven.push((straggler, Gap::Ranks));
            } else {
                late.entry(straggler.spent()).or_default().push(straggler);
            }
        }
    }
    if !late.is_empty() {
        return late
            .into_iter()
            .filter_map(|(spent, all)| late_ranks(all, spent, is_sample))
            .collect();
    }
    let source = members[0].trace.source;
    let widest = comparisons.iter().max_by_key(|comparison| comparison.matched.members.len());
    let advice = match widest {
        _ if !unproven.is_empty() => Some(perhaps_late(&unproven)),
        Some(widest) => nobody_late(job, widest, comparisons, world_size),
        // People gather dumps because of a hang, and have no use for advice on timings.
        None if source == Source::FlightRecorder => None,
        None => Some(incomplete(members)),
    };
    advice.into_iter().collect()
}

struct Straggler<'a> {
    job: &'a Job,
    comparison: &'a Comparison<'a>,
    member: usize,
    lateness: Lateness,
}

impl Straggler<'_> {
    fn who(&self) -> Who {
        who(self.job, self.comparison, self.member)
    }

    fn spent(&self) -> Spent {
        let [own, typical] =
            [self.member, self.comparison.typical].map(|member| self.comparison.work(member));
        if typical.kernels <= 0.0 {
            return Spent::Unknown;
        }
        let share_in_kernels = (own.busy_us - typical.busy_us) / self.lateness.mean_us;
        Spent::of(share_in_kernels, own.kernels / typical.kernels - 1.0)
    }

    /// The call of an ordinary late step at which it was latest, here and on a rank that waited.
    fn evidence(&self) -> Vec<Evidence> {
        let Comparison { matched, steps, behind_us, .. } = self.comparison;
        let partners: Vec<Vec<usize>> =
            (0..matched.lane_count()).map(|lane| matched.partners(self.member, lane)).collect();
        let duration_us = |member, row| f64::from(matched.call(member, row).duration_us);
        let examples =
            steps[statistics::representative(&behind_us[self.member])].clone().filter_map(|row| {
                let partners = partners[matched.lanes[row]].iter().copied();
                let usual_us =
                    upper_median(partners.clone().map(|partner| duration_us(partner, row)));
                let waiter =
                    partners.into_iter().find(|&partner| duration_us(partner, row) == usual_us)?;
                Some((usual_us - duration_us(self.member, row), row, waiter))
            });
        let Some((_, row, waiter)) = examples.max_by(|left, right| left.0.total_cmp(&right.0))
        else {
            return Vec::new();
        };
        [self.member, waiter].map(|member| quote(self.job, self.comparison, member, row)).into()
    }

    fn note(&self) -> String {
        let Lateness { mean_us, late_steps, steps, .. } = self.lateness;
        let [own, typical] =
            [self.member, self.comparison.typical].map(|member| self.comparison.work(member));
        let late = format!(
            "{} is {} behind, in {late_steps} of {steps} steps",
            capitalised(&self.who().name),
            duration(mean_us),
        );
        if typical.kernels <= 0.0 {
            return late + ".";
        }
        format!(
            "{late}. Its {:.0} other kernels take {} a step; a typical rank's {:.0} take {}.",
            own.kernels,
            duration(own.busy_us),
            typical.kernels,
            duration(typical.busy_us),
        )
    }
}

fn late_ranks(mut all: Vec<Straggler<'_>>, spent: Spent, is_sample: bool) -> Option<Candidate> {
    all.sort_by(|left, right| right.lateness.mean_us.total_cmp(&left.lateness.mean_us));
    let Straggler { job, comparison, lateness, .. } = *all.first()?;
    let culprits: Vec<Who> = all.iter().map(Straggler::who).collect();
    let mut candidate =
        culprit::late(&culprits, lateness, comparison.step_us?, spent).note(split(job, comparison));
    for straggler in all.iter().take(MOST_DETAILED) {
        candidate = candidate.evidence(&straggler.evidence());
        if all.len() > 1 || spent != Spent::Unknown {
            candidate = candidate.note(straggler.note());
        }
    }
    let doubt = if all.iter().any(|straggler| straggler.comparison.matched.is_doubtful) {
        "The ranks send to each other, and the traces do not prove that those compared are \
         one pipeline stage."
    } else if is_sample {
        "Only two ranks left a trace, so the other may be fast rather than this one slow."
    } else {
        return Some(candidate);
    };
    Some(culprit::in_doubt(candidate, doubt))
}

/// What the traces lack to prove that a rank is late.
#[derive(Clone, Copy)]
enum Gap {
    Clock,
    Kernels,
    Ranks,
}

fn perhaps_late(all: &[(Straggler<'_>, Gap)]) -> Candidate {
    let suspects: Vec<Who> = all.iter().map(|(straggler, _)| straggler.who()).collect();
    let (first, gap) = &all[0];
    let (doubt, fix) = match gap {
        Gap::Clock => (
            "the records were all written at once",
            "Record again with NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS=500.",
        ),
        Gap::Kernels => (
            "the collectives may run beside other work",
            "Record ten steps on every rank with the PyTorch profiler, which sees that work too.",
        ),
        Gap::Ranks => ("only two ranks left a trace", "Record the same ten steps on every rank."),
    };
    let summary = format!(
        "The collectives of {} are steadily the shortest, as a late rank's are. Whether that slows \
         the job cannot be told, because {doubt}.",
        culprit::describe(&suspects),
    );
    (TIMINGS_INCOMPLETE.advice(summary).confidence(Confidence::Possible))
        .suspects(culprit::hosts(&suspects))
        .evidence(&first.evidence())
        .fix(Action::Collect, fix)
}

fn nobody_late(
    job: &Job,
    widest: &Comparison<'_>,
    comparisons: &[Comparison<'_>],
    world_size: u32,
) -> Option<Candidate> {
    let compared: usize =
        comparisons.iter().map(|comparison| comparison.matched.members.len()).sum();
    let ranks = match world_size as usize {
        all if all > compared => format!("the {compared} ranks compared, out of {all},"),
        _ => counted(compared, "rank"),
    };
    let steps = counted(widest.steps.len(), "step");
    let summary = format!("None of {ranks} is steadily late in {steps}. {}", split(job, widest));
    let advice = |more: &str| NO_LATE_RANK.advice(format!("{summary}{more}"));
    let is_large =
        |time_us: f64| widest.step_us.is_some_and(|step_us| time_us > step_us * LARGE_SHARE);
    if is_large(widest.split.moving_us) && widest.split.moving_us > widest.split.waiting_us {
        let fix = "One slow link holds up every rank alike. `ringmedic hunt` finds it.";
        Some(advice(" If the job is too slow, look at the network.").fix(Action::Collect, fix))
    } else if is_large(widest.split.waiting_us) {
        let fix = "Look for uneven batches, data loading or garbage collection.";
        Some(advice(" The waits have no one cause among these ranks.").fix(Action::FixJob, fix))
    } else {
        (widest.matched.members[0].trace.source != Source::FlightRecorder).then(|| advice(""))
    }
}

fn incomplete(members: &[Member<'_>]) -> Candidate {
    let mut timed =
        members.iter().map(|member| member.trace).filter(|trace| !trace.calls.is_empty());
    let summary = match (timed.next(), timed.next()) {
        (None, _) => {
            "The trace holds no NCCL kernel, so it cannot show whether a rank is late.".to_owned()
        }
        (Some(trace), None) => format!(
            "Only one rank left a trace. Its {} took {}, and whether they waited for a late rank \
             or moved data shows only beside another rank's.",
            counted(trace.calls.len(), "collective"),
            duration(trace.calls.iter().map(|call| f64::from(call.duration_us)).sum()),
        ),
        (Some(_), Some(_)) => format!(
            "The {} cannot show whether a rank is late: no two of them hold the same work over \
             three steps or more. Pipeline stages are compared only with their replicas.",
            counted(members.len(), "trace"),
        ),
    };
    TIMINGS_INCOMPLETE.advice(summary).fix(
        Action::Collect,
        "Record the same ten steps on every rank, with CUDA activity, and diagnose them together.",
    )
}

fn split(job: &Job, comparison: &Comparison<'_>) -> String {
    let part = |time_us: f64| match comparison.step_us {
        Some(step_us) => format!("{} ({})", duration(time_us), percent(time_us / step_us)),
        None => duration(time_us),
    };
    let Split { waiting_us, moving_us, sending_us, .. } = comparison.split;
    let parts = [
        (waiting_us, "waiting for other ranks"),
        (moving_us, "moving data"),
        (sending_us, "in sends and receives"),
    ];
    let parts = parts.into_iter().filter(|&(time_us, _)| time_us > 0.0);
    format!(
        "In a step of {}{}, {} spends {}.",
        counted(comparison.steps[comparison.steps.len() / 2].len(), "call"),
        comparison.step_us.map(|step_us| format!(" and {}", duration(step_us))).unwrap_or_default(),
        who(job, comparison, comparison.typical).name,
        listed(parts.map(|(time_us, what)| format!("{} {what}", part(time_us)))),
    )
}

fn quote(job: &Job, comparison: &Comparison<'_>, member: usize, row: usize) -> Evidence {
    let call = comparison.matched.call(member, row);
    let text = format!(
        "{} spent {} in {} {}",
        who(job, comparison, member).name,
        duration(call.duration_us.into()),
        call.operation,
        call.sequence
            .map_or_else(|| format!("(call {})", row + 1), |sequence| sequence.to_string()),
    );
    let line = Some(call.line.into()).filter(|&line| line > 0);
    Evidence::new(&comparison.matched.members[member].origin.file, line, &text)
}

fn who(job: &Job, comparison: &Comparison<'_>, member: usize) -> Who {
    Who::of(job, &comparison.matched.members[member].origin)
}
