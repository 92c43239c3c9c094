//! Sets a GPU's collectives against the other kernels that it ran.

use super::Call;

/// The kernels of one GPU that do not communicate, in any order.
#[derive(Debug, Default)]
pub struct Kernels {
    /// Start and end.
    spans_us: Vec<(f64, f64)>,
}

impl Kernels {
    pub fn push(&mut self, start_us: f64, duration_us: f64) {
        self.spans_us.push((start_us, start_us + duration_us));
    }

    /// Sorts `calls`, and fills in what the kernels say of each.
    pub fn measure(mut self, calls: &mut [Call]) {
        self.spans_us.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        calls.sort_by(|left, right| left.start_us.total_cmp(&right.start_us));
        let (mut starts, mut exposures) = (Sweep::new(&self.spans_us), Sweep::new(&self.spans_us));
        // Where calls overlap, the time belongs to the earlier.
        let mut covered_us = f64::MIN;
        for call in calls {
            call.busy_before_us = starts.busy_until(call.start_us);
            call.kernels_before = starts.passed as u32;
            let from_us = covered_us.max(call.start_us);
            covered_us = covered_us.max(call.end_us());
            let before_us = exposures.busy_until(from_us);
            let hidden_us = exposures.busy_until(covered_us) - before_us;
            call.exposed_us = (covered_us - from_us - hidden_us).max(0.0) as f32;
        }
    }
}

/// Walks forward through sorted spans, counting time that several share only once.
struct Sweep<'a> {
    spans_us: &'a [(f64, f64)],
    passed: usize,
    /// The length of the passed spans together, and where the last of them ends.
    busy_us: f64,
    end_us: f64,
}

impl<'a> Sweep<'a> {
    fn new(spans_us: &'a [(f64, f64)]) -> Self {
        Self { spans_us, passed: 0, busy_us: 0.0, end_us: f64::MIN }
    }

    fn busy_until(&mut self, time_us: f64) -> f64 {
        while let Some(&(start, end)) = self.spans_us.get(self.passed)
            && start < time_us
        {
            self.busy_us += (end - start.max(self.end_us)).max(0.0);
            self.end_us = self.end_us.max(end);
            self.passed += 1;
        }
        self.busy_us - (self.end_us - time_us).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timings::Operation;

    #[test]
    fn time_under_another_kernel_or_an_earlier_call_is_not_exposed() {
        let mut kernels = Kernels::default();
        for (start, duration) in [(40.0, 5.0), (0.0, 20.0), (5.0, 25.0)] {
            kernels.push(start, duration);
        }
        let mut calls = [(50.0, 30.0), (10.0, 50.0), (20.0, 5.0)]
            .map(|(start, duration)| Call::timed(Operation::AllReduce, start, duration));
        kernels.measure(&mut calls);
        assert_eq!(calls.map(|call| call.exposed_us), [25.0, 0.0, 20.0]);
        assert_eq!(calls.map(|call| call.busy_before_us), [10.0, 20.0, 35.0]);
        assert_eq!(calls.map(|call| call.kernels_before), [2, 2, 3]);
    }
}
