//! Allows for collectives that run beside other work, as the buckets of DDP do.
//!
//! A blocking call brings the ranks level again. After one that does not block, the early rank is
//! still ahead and waits out the same lag in the next, so that a lag of 1% of a step, met in 25
//! buckets, would add up to 25%.

use super::matching::Matched;
use crate::stragglers::statistics::lower_median;

/// The correlation between the chance lateness to one call and to the next, above which the lag
/// was carried over.
const CARRIED: f64 = 0.7;
/// A pause this many times the usual one, such as a forward pass, ends a run of calls.
const LONG_PAUSE: f64 = 3.0;

/// In lanes that carry a lag from call to call, leaves of `lateness_us[member][row]` only what each
/// call adds to it. Returns for each lane whether it is one. A step has `period` rows.
pub(super) fn count_each_lag_once(
    matched: &Matched<'_>,
    period: usize,
    lateness_us: &mut [Vec<f32>],
) -> Vec<bool> {
    let discount = |rows: Vec<usize>| {
        let successions = successions(matched, &rows);
        let correlations = lateness_us.iter().map(|own| correlation(own, &successions, period));
        let is_carried = lower_median(correlations) > CARRIED;
        if is_carried {
            for own in lateness_us.iter_mut() {
                for &(earlier, later) in successions.iter().rev() {
                    own[later] -= own[earlier].clamp(own[later].min(0.0), own[later].max(0.0));
                }
            }
        }
        is_carried
    };
    let mut lanes = vec![Vec::new(); matched.lane_count()];
    for (row, &lane) in matched.lanes.iter().enumerate() {
        lanes[lane].push(row);
    }
    lanes.into_iter().map(discount).collect()
}

/// Pairs of `rows` of which the second follows the first without a long pause.
fn successions(matched: &Matched<'_>, rows: &[usize]) -> Vec<(usize, usize)> {
    let pairs = || rows.windows(2).map(|pair| (pair[0], pair[1]));
    let pause_us =
        |(earlier, later)| matched.call(0, later).start_us - matched.call(0, earlier).start_us;
    let longest_us = lower_median(pairs().map(pause_us)) * LONG_PAUSE;
    pairs().filter(|&pair| pause_us(pair) <= longest_us).collect()
}

/// Taking the change since the step before leaves out whatever is steady, a straggler included.
fn correlation(lateness_us: &[f32], successions: &[(usize, usize)], period: usize) -> f64 {
    let change = |row: usize| f64::from(lateness_us[row] - lateness_us[row - period]);
    let (mut product, mut earlier_squares, mut later_squares) = (0.0, 0.0, 0.0);
    // The first step's start-up would swamp the rest.
    for &(earlier, later) in successions.iter().filter(|(earlier, _)| *earlier >= 2 * period) {
        let (earlier, later) = (change(earlier), change(later));
        product += earlier * later;
        earlier_squares += earlier * earlier;
        later_squares += later * later;
    }
    product / f64::sqrt(earlier_squares * later_squares).max(f64::MIN_POSITIVE)
}
