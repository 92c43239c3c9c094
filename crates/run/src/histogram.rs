//! Histograms of iteration times, which workers fill and the coordinator merges.

use hdrhistogram::Histogram;

/// For nanoseconds up to an hour, to within 1%.
pub(crate) fn empty() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000_000, 2).expect("the bounds are valid")
}

/// The middle of each bucket that is not empty, and its count.
pub(crate) fn buckets(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
    let middle = |value| histogram.median_equivalent(value);
    let recorded = histogram.iter_recorded();
    recorded.map(|bucket| (middle(bucket.value_iterated_to()), bucket.count_at_value())).collect()
}
