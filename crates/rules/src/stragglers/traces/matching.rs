//! Finds each call of one rank among the calls of the others, without comparing their clocks.

use std::cmp::Ordering;

use ringmedic_model::timings::{Call, Group};

use super::Member;
use super::roles::Role;
use crate::stragglers::statistics::mean;

/// How many calls apart two profilers may have started, and how many calls a guess is tried on.
const FARTHEST_SHIFT: usize = 256;
const TRIED_CALLS: usize = 128;
/// Ends that agree to within this share of the time between calls need no better shift.
const GOOD_FIT: f64 = 0.2;

/// The calls that all members of a role made: a row for each call, a column for each member.
pub(super) struct Matched<'a> {
    pub members: Vec<&'a Member<'a>>,
    pub is_doubtful: bool,
    /// The lane of each row. The rows are in the order in which one member made the calls.
    pub lanes: Vec<usize>,
    /// `columns[member][row]` is an index into that member's calls.
    columns: Vec<Vec<u32>>,
}

impl<'a> Matched<'a> {
    pub(super) fn of(role: &Role<'a>) -> Option<Self> {
        let mut by_length = role.members.clone();
        by_length.sort_by_key(|member| member.trace.calls.len());
        let model = by_length[by_length.len() / 2];
        let mut rows: Vec<(usize, usize)> = (model.lanes.iter().enumerate())
            .flat_map(|(index, lane)| lane.calls.iter().map(move |&call| (call as usize, index)))
            .collect();
        rows.sort_unstable();

        // A stale dump or a trace that was cut off would leave little to compare the rest on.
        let (members, counterparts): (Vec<&Member<'_>>, Vec<_>) = (role.members.iter())
            .map(|&member| (member, counterparts(model, member)))
            .filter(|(_, found)| found.iter().flatten().count() * 2 > rows.len())
            .unzip();
        rows.retain(|&(call, _)| counterparts.iter().all(|found| found[call].is_some()));
        let column =
            |found: Vec<Option<u32>>| rows.iter().filter_map(|&(call, _)| found[call]).collect();
        (members.len() > 1).then(|| Self {
            members,
            is_doubtful: role.is_doubtful,
            lanes: rows.iter().map(|&(_, lane)| lane).collect(),
            columns: counterparts.into_iter().map(column).collect(),
        })
    }

    pub(super) fn call(&self, member: usize, row: usize) -> &'a Call {
        &self.members[member].trace.calls[self.columns[member][row] as usize]
    }

    /// The members that were in the very same call as `member`, and not in its like in another
    /// group. Where there are no others, all of them.
    pub(super) fn partners(&self, member: usize, lane: usize) -> Vec<usize> {
        let (all, own) = (0..self.members.len(), &self.group(member, lane).id);
        let partners: Vec<usize> =
            all.clone().filter(|&other| self.group(other, lane).id == *own).collect();
        if partners.len() > 1 { partners } else { all.collect() }
    }

    pub(super) fn group(&self, member: usize, lane: usize) -> &'a Group {
        let Member { trace, lanes, .. } = self.members[member];
        &trace.groups[lanes[lane].group]
    }

    pub(super) fn lane_count(&self) -> usize {
        self.members[0].lanes.len()
    }
}

/// A lane's calls, each with its index in the trace.
type Calls<'a> = [(u32, &'a Call)];

/// For each call of `model`, that of `member`.
fn counterparts<'a>(model: &Member<'a>, member: &Member<'a>) -> Vec<Option<u32>> {
    let mut found = vec![None; model.trace.calls.len()];
    for lane in 0..model.lanes.len() {
        let [mut left, mut right] = [model, member].map(|Member { trace, lanes, .. }| {
            Vec::from_iter(
                lanes[lane].calls.iter().map(|&call| (call, &trace.calls[call as usize])),
            )
        });
        let is_numbered = left.iter().chain(&right).all(|(_, call)| call.sequence.is_some());
        let pairs =
            if is_numbered { by_number(&mut left, &mut right) } else { by_rhythm(&left, &right) };
        for (left, right) in pairs {
            found[left as usize] = Some(right);
        }
    }
    found
}

fn by_number(left: &mut Calls<'_>, right: &mut Calls<'_>) -> Vec<(u32, u32)> {
    let key = |(_, call): &(u32, &Call)| (call.sequence, call.operation);
    left.sort_by_key(key);
    right.sort_by_key(key);
    let (mut left, mut right, mut pairs) = (&left[..], &right[..], Vec::new());
    while let ([first, left_rest @ ..], [second, right_rest @ ..]) = (left, right) {
        match key(first).cmp(&key(second)) {
            Ordering::Less => left = left_rest,
            Ordering::Greater => right = right_rest,
            Ordering::Equal => {
                pairs.push((first.0, second.0));
                (left, right) = (left_rest, right_rest);
            }
        }
    }
    pairs
}

/// Ranks finish a collective together, so the time from one end to the next is the same on all of
/// them, whatever their clocks read. The shift at which it agrees best pairs the calls.
fn by_rhythm(left: &Calls<'_>, right: &Calls<'_>) -> Vec<(u32, u32)> {
    let interval_us = (left[left.len() - 1].1.end_us() - left[0].1.end_us()) / left.len() as f64;
    let (mut best, mut to_beat_us) = ((left, right), misfit_us(left, right));
    if to_beat_us > interval_us * GOOD_FIT {
        // Steps resemble each other, so a shift must fit far better than a smaller one.
        to_beat_us /= 2.0;
        for shift in 1..FARTHEST_SHIFT.min(left.len().min(right.len()) / 2 + 1) {
            for shifted in [(&left[shift..], right), (left, &right[shift..])] {
                let misfit_us = misfit_us(shifted.0, shifted.1);
                if misfit_us < to_beat_us {
                    (best, to_beat_us) = (shifted, misfit_us / 2.0);
                }
            }
        }
    }
    (best.0.iter().zip(best.1))
        .filter(|(left, right)| left.1.operation == right.1.operation)
        .map(|(left, right)| (left.0, right.0))
        .collect()
}

fn misfit_us(left: &Calls<'_>, right: &Calls<'_>) -> f64 {
    let pairs = || left.windows(2).zip(right.windows(2)).take(TRIED_CALLS);
    if pairs().any(|(left, right)| left[0].1.operation != right[0].1.operation) {
        return f64::MAX;
    }
    let interval_us = |two: &Calls<'_>| two[1].1.end_us() - two[0].1.end_us();
    mean(pairs().map(|(left, right)| (interval_us(left) - interval_us(right)).abs()))
}
