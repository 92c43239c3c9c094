//! Cuts a run of calls into the steps of the program that made them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use crate::stragglers::statistics::FEWEST_STEPS;

/// A call that marks the steps comes at the same distance this often.
const REGULAR_SHARE: f64 = 0.75;
/// Calls without a pattern are cut into this many equal parts.
const PARTS: usize = 8;

/// The steps after the first, which holds the start-up of the job or of the profiler.
///
/// The rarest call that recurs at even distances marks them, since those of a model's layers recur
/// within a step.
pub(super) fn of<T: Eq + Hash>(calls: impl Iterator<Item = T>) -> Vec<Range<usize>> {
    let (mut places, mut total) = (HashMap::<T, Vec<usize>>::new(), 0);
    for call in calls {
        places.entry(call).or_default().push(total);
        total += 1;
    }
    let mut starts = (places.into_values())
        .filter_map(|places| starts_marked_by(places, total))
        .filter(|starts| starts.len() > FEWEST_STEPS + 1)
        .min_by_key(|starts| (Reverse(usual_distance(starts)), starts[0]))
        .unwrap_or_else(|| (0..=total).step_by((total / PARTS).max(1)).collect());
    starts.remove(0);
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// `places`, and the end of the last step if it is whole.
fn starts_marked_by(mut places: Vec<usize>, total: usize) -> Option<Vec<usize>> {
    let [first, _, .., last] = places[..] else { return None };
    let usual = usual_distance(&places);
    let regular = places.windows(2).filter(|pair| pair[1] - pair[0] == usual).count();
    let is_regular = regular as f64 >= (places.len() - 1) as f64 * REGULAR_SHARE;
    places.extend(Some(last + usual).filter(|&end| end <= total));
    (is_regular && (last + usual - first) * 2 > total).then_some(places)
}

fn usual_distance(places: &[usize]) -> usize {
    let mut distances: Vec<usize> = places.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let middle = (distances.len() - 1) / 2;
    *distances.select_nth_unstable(middle).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rarest_regular_call_marks_the_steps_and_the_first_is_left_out() {
        let calls = format!("bbb{}", "eLLLLg".repeat(4));
        assert_eq!(of(calls.chars()), [9..15, 15..21, 21..27]);
    }

    #[test]
    fn calls_without_a_pattern_are_cut_evenly() {
        assert_eq!(of(0..17), [2..4, 4..6, 6..8, 8..10, 10..12, 12..14, 14..16]);
        assert!(of(0..0).is_empty());
    }
}
