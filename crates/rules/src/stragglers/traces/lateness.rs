//! Measures how far each rank of a role is behind in each step.
//!
//! A rank's lateness to a call is how much less time it spent there than most. Summed over all its
//! lanes, what it lost by waiting in one group cancels its lateness to the next, and only its own
//! slowness is left.

use std::ops::Range;

use super::matching::Matched;
use super::{overlap, steps};
use crate::stragglers::statistics::{
    self, FEWEST_STEPS, LEAST_COST, LEAST_SLOWDOWN, Lateness, mean, relative_to, upper_median,
};

/// Ranks leave a ring one after another, so durations differ by a part of the time to move data.
const RING_SKEW: f64 = 0.1;
/// Lateness that may have been counted many times over must be this many times the usual bar.
const MARGIN_FOR_OVERLAP: f64 = 3.0;

pub(super) struct Comparison<'a> {
    pub matched: Matched<'a>,
    /// Ranges of rows.
    pub steps: Vec<Range<usize>>,
    /// Unknown if the source's times of day are useless.
    pub step_us: Option<f64>,
    /// The member that the others are measured against.
    pub typical: usize,
    /// For that member in an average step: moving data, and waiting for others.
    pub moving_us: f64,
    pub waiting_us: f64,
    /// `behind_us[member][step]`.
    pub behind_us: Vec<Vec<f64>>,
    /// Less lateness than this is not reported.
    pub least_us: f64,
    pub late: Vec<(usize, Lateness)>,
    /// Members that may be late, if calls which seem to overlap other work do not.
    pub suspects: Vec<(usize, Lateness)>,
}

impl<'a> Comparison<'a> {
    pub(super) fn of(matched: Matched<'a>) -> Option<Self> {
        let kind =
            |row| (matched.lanes[row], matched.call(0, row).operation, matched.call(0, row).size);
        let steps = steps::of((0..matched.lanes.len()).map(kind));
        if steps.len() < FEWEST_STEPS {
            return None;
        }
        let by_step = |rows: &Vec<f32>| -> Vec<f64> {
            let sum = |step: &Range<usize>| rows[step.clone()].iter().copied().map(f64::from).sum();
            steps.iter().map(sum).collect()
        };
        let mut lateness_us = lateness_by_call(&matched);
        let summed_us: Vec<_> = lateness_us.iter().map(by_step).collect();
        let overlapped = overlap::count_each_lag_once(&matched, steps[0].len(), &mut lateness_us);
        let discounted_us: Vec<_> = lateness_us.iter().map(by_step).collect();
        let busy_us: Vec<Vec<f64>> = (0..matched.members.len())
            .map(|member| {
                steps.iter().map(|step| work_in(&matched, member, step).busy_us).collect()
            })
            .collect();

        let typical = statistics::typical(&discounted_us);
        let [summed_us, mut behind_us, busy_us] =
            [summed_us, discounted_us, busy_us].map(|values| relative_to(typical, &values));
        // The plain sum can only overstate lateness, and slower kernels prove some of it.
        let bounds = summed_us.iter().flatten().zip(busy_us.iter().flatten());
        for (behind_us, (&summed_us, &busy_us)) in behind_us.iter_mut().flatten().zip(bounds) {
            if busy_us > 0.0 {
                *behind_us = behind_us.max(busy_us);
            }
            *behind_us = behind_us.min(summed_us);
        }

        let lanes = lane_times(&matched, typical, &steps);
        let longest_us =
            lanes.iter().map(|lane| lane.moving_us + lane.waiting_us).fold(0.0, f64::max);
        let step_us = mean(steps.iter().map(|step| work_in(&matched, typical, step).elapsed_us));
        // Records that were all written at the end have times closer together than their calls.
        let step_us = Some(step_us).filter(|&step_us| step_us > longest_us / 2.0);
        let blocking = || lanes.iter().zip(&overlapped).filter(|(_, overlaps)| !**overlaps);
        let blocked_us: f64 = blocking().map(|(lane, _)| lane.exposed_us).sum();
        let skew_us = blocking().map(|(lane, _)| lane.moving_us.min(lane.exposed_us)).sum::<f64>()
            * RING_SKEW;
        let whole_us = step_us.unwrap_or(longest_us);
        let least_us =
            ((whole_us - blocked_us) * LEAST_SLOWDOWN).max(whole_us * LEAST_COST).max(skew_us);

        let late = statistics::steadily_late(&behind_us, least_us);
        let mut suspects = statistics::steadily_late(&summed_us, least_us * MARGIN_FOR_OVERLAP);
        suspects.retain(|&(member, _)| mean(behind_us[member].iter().copied()) > least_us / 2.0);
        Some(Self {
            moving_us: lanes.iter().map(|lane| lane.moving_us).sum(),
            waiting_us: lanes.iter().map(|lane| lane.waiting_us).sum(),
            matched,
            steps,
            step_us,
            typical,
            behind_us,
            least_us,
            late,
            suspects,
        })
    }

    /// A member's work in an average step.
    pub(super) fn work(&self, member: usize) -> Work {
        let steps: Vec<Work> =
            self.steps.iter().map(|step| work_in(&self.matched, member, step)).collect();
        let mean_of = |field: fn(&Work) -> f64| mean(steps.iter().map(field));
        Work {
            elapsed_us: mean_of(|work| work.elapsed_us),
            busy_us: mean_of(|work| work.busy_us),
            kernels: mean_of(|work| work.kernels),
        }
    }
}

/// `[member][row]`.
fn lateness_by_call(matched: &Matched<'_>) -> Vec<Vec<f32>> {
    let members = 0..matched.members.len();
    let exposed_us = |member, row| matched.call(member, row).exposed_us;
    let usual_us: Vec<f32> = (0..matched.lanes.len())
        .map(|row| {
            upper_median(members.clone().map(|member| exposed_us(member, row).into())) as f32
        })
        .collect();
    let column = |member| {
        (usual_us.iter().enumerate())
            .map(|(row, usual_us)| usual_us - exposed_us(member, row))
            .collect()
    };
    members.map(column).collect()
}

pub(super) struct Work {
    pub elapsed_us: f64,
    /// In kernels that do not communicate, and their number.
    pub busy_us: f64,
    pub kernels: f64,
}

/// From the last call before `step` to the last call of it, which holds the work that leads up to
/// each of its calls. The first step is never measured, so there is such a call.
fn work_in(matched: &Matched<'_>, member: usize, step: &Range<usize>) -> Work {
    let (from, to) = (matched.call(member, step.start - 1), matched.call(member, step.end - 1));
    Work {
        elapsed_us: to.start_us - from.start_us,
        busy_us: to.busy_before_us - from.busy_before_us,
        kernels: f64::from(to.kernels_before) - f64::from(from.kernels_before),
    }
}

/// Of one member in an average step.
#[derive(Clone, Default)]
struct LaneTime {
    /// As long as the last rank to come spent there.
    moving_us: f64,
    waiting_us: f64,
    exposed_us: f64,
}

fn lane_times(matched: &Matched<'_>, member: usize, steps: &[Range<usize>]) -> Vec<LaneTime> {
    let partners: Vec<_> =
        (0..matched.lane_count()).map(|lane| matched.partners(member, lane)).collect();
    let mut times = vec![LaneTime::default(); partners.len()];
    let per_step = |time_us: f32| f64::from(time_us) / steps.len() as f64;
    for row in steps.iter().flat_map(Range::clone) {
        let (lane, own) = (matched.lanes[row], matched.call(member, row));
        let durations_us =
            partners[lane].iter().map(|&partner| matched.call(partner, row).duration_us);
        let shortest_us = durations_us.fold(own.duration_us, f32::min);
        times[lane].moving_us += per_step(shortest_us);
        times[lane].waiting_us += per_step(own.duration_us - shortest_us);
        times[lane].exposed_us += per_step(own.exposed_us);
    }
    times
}
