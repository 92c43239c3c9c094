//! Algorithms for small messages: about log2(n) steps, each with a peer a power of two away.

use super::schedule::{OUTPUT, Problem, Schedule, Step, Task, WORK};
use crate::mesh::doublings;

/// Recursive doubling among a power of two of the ranks, each standing in for at most one other.
pub(super) fn all_reduce(problem: &Problem) -> Schedule {
    let Problem { rank, ranks, input, len, .. } = *problem;
    let core = 1 << ranks.ilog2();
    let step = Step::default();
    if rank >= core {
        let steps =
            vec![step.send(rank - core, input, len), step.receive(rank - core, OUTPUT, len)];
        return Schedule { steps, ..Schedule::default() };
    }
    let extra = Some(rank + core).filter(|&extra| extra < ranks);
    let mut steps =
        Vec::from_iter(extra.map(|peer| step.receive(peer, OUTPUT, len).combine(input)));
    for peer in doublings(core).map(|bit| rank ^ bit) {
        let total = if steps.is_empty() { input } else { OUTPUT };
        steps.push(step.send(peer, total, len).receive(peer, OUTPUT, len).combine(total));
    }
    steps.extend(extra.map(|peer| step.send(peer, OUTPUT, len)));
    Schedule { steps, ..Schedule::default() }
}

/// Bruck's algorithm: the blocks collect in ring order from this rank's, doubling at each step.
pub(super) fn all_gather(problem: &Problem) -> Schedule {
    let Problem { rank, ranks, input, len, .. } = *problem;
    let steps = doublings(ranks).map(|held| {
        let more = held.min(ranks - held) * len;
        let step = Step::default().send(problem.before(held), WORK, more);
        step.receive(problem.after(held), WORK + held * len, more)
    });
    let (head, tail) = (rank * len, (ranks - rank) * len);
    Schedule {
        before: vec![Task::Copy { from: input, to: WORK, len }],
        steps: steps.collect(),
        after: vec![
            Task::Copy { from: WORK, to: OUTPUT + head, len: tail },
            Task::Copy { from: WORK + tail, to: OUTPUT, len: head },
        ],
        lead: 0,
    }
}

/// [`all_gather`] run backwards, combining where that copies.
pub(super) fn reduce_scatter(problem: &Problem) -> Schedule {
    let Problem { rank, ranks, input, len, .. } = *problem;
    let steps = doublings(ranks).rev().map(|kept| {
        let shed = kept.min(ranks - kept) * len;
        let step = Step::default().send(problem.after(kept), WORK + kept * len, shed);
        step.receive(problem.before(kept), WORK, shed).combine(WORK)
    });
    let (head, tail) = (rank * len, (ranks - rank) * len);
    Schedule {
        before: vec![
            Task::Copy { from: input + head, to: WORK, len: tail },
            Task::Copy { from: input, to: WORK + tail, len: head },
        ],
        steps: steps.collect(),
        after: vec![Task::Copy { from: WORK, to: OUTPUT, len }],
        lead: 0,
    }
}

/// Down a binomial tree.
pub(super) fn broadcast(problem: &Problem) -> Schedule {
    let (step, len) = (Step::default(), problem.len);
    let receive = parent(problem).map(|peer| step.receive(peer, OUTPUT, len));
    let sends = children(problem).map(|peer| step.send(peer, OUTPUT, len));
    let steps = receive.into_iter().chain(sends).collect();
    Schedule { before: problem.root_keeps_input(), steps, ..Schedule::default() }
}

/// Up a binomial tree.
pub(super) fn reduce(problem: &Problem) -> Schedule {
    let (step, len) = (Step::default(), problem.len);
    let place = if problem.rank == problem.root { OUTPUT } else { WORK };
    let mut total = problem.input;
    let mut steps = Vec::new();
    for child in children(problem).rev() {
        steps.push(step.receive(child, place, len).combine(total));
        total = place;
    }
    steps.extend(parent(problem).map(|peer| step.send(peer, total, len)));
    Schedule { steps, ..Schedule::default() }
}

fn parent(problem: &Problem) -> Option<usize> {
    problem.depth().checked_ilog2().map(|power| problem.before(1 << power))
}

/// The one with the largest subtree first.
fn children(problem: &Problem) -> impl DoubleEndedIterator<Item = usize> {
    let depth = problem.depth();
    doublings(problem.ranks - depth).filter(move |&by| by > depth).map(|by| problem.after(by))
}
