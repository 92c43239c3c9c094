//! Horovod's stall inspector, which names the ranks that the others wait for.

use std::collections::BTreeSet;

use ringmedic_model::event::{Event, Message};
use ringmedic_model::text::command_host;
use ringmedic_model::{Action, Family, Standing};

use super::{LogAnalysis, Scene};
use crate::phrases;
use crate::rule::{Candidate, Rule};

const STALL: Rule = Rule {
    id: "horovod-stall",
    family: Family::Application,
    title: "Horovod waited for ranks that had not submitted a tensor",
    explanation: "Rank 0 prints the list, and the ranks on it are the culprits. If training went on \
        they were late rather than stuck, and a wait that ended before the first step is only advice. \
        If each rank lacks some tensor, the ranks ran different code, and the smaller side is blamed.",
};

pub(super) const ANALYSIS: LogAnalysis =
    LogAnalysis { rules: &[&STALL], run: |scene| run(scene).into_iter().collect() };

fn ranks(event: &Event) -> BTreeSet<u32> {
    event.subjects.iter().filter_map(|who| who.rank).collect()
}

fn run(scene: &Scene<'_>) -> Option<Candidate> {
    let all: Vec<&Event> = scene.events_with(Message::Stall).collect();
    let has_ended = |event: &&Event| event.steps_after > 0;
    let is_start_up = |event: &&Event| has_ended(event) && event.steps_before == 0;
    // The stall that never ended matters most, and then any that came during training.
    let mut events: Vec<&Event> = all.iter().copied().filter(|event| !has_ended(event)).collect();
    if events.is_empty() {
        events = all.iter().copied().filter(|event| !is_start_up(event)).collect();
    }
    if events.is_empty() {
        events = all;
    }
    let first = *events.first()?;

    let mut missing: BTreeSet<u32> = events.iter().flat_map(|event| ranks(event)).collect();
    let size = scene.job.world_size.unwrap_or(missing.last()? + 1) as usize;
    let is_everyone = missing.len() == size && size > 1 && events.len() > 1;
    if is_everyone {
        let mut by_tensor = std::collections::BTreeMap::<_, BTreeSet<u32>>::new();
        events.iter().for_each(|event| {
            by_tensor.entry(event.field("tensors")).or_default().extend(ranks(event))
        });
        missing = by_tensor.into_values().min_by_key(BTreeSet::len)?;
    }
    let who = phrases::ranks_opening(scene.job, missing.iter().copied());
    let tensor = first.field("tensors").filter(|name| !name.is_empty()).unwrap_or("a tensor");
    let candidate = match (is_start_up(&first), has_ended(&first)) {
        (true, _) => STALL
            .advice(format!("{who} kept the others waiting at start-up, and training then began.")),
        (_, true) => (STALL.found(
            Standing::Cause,
            36,
            format!("{who} submitted {tensor} late, and kept the others waiting."),
        ))
        .family(Family::Straggler),
        _ => STALL.found(
            Standing::Fallback,
            44,
            format!("{who} never submitted {tensor}, and the others wait for it."),
        ),
    };
    let host = missing.first().and_then(|rank| scene.job.host_of_rank(*rank));
    let is_even_split = is_everyone && missing.len() * 2 >= size;
    Some(
        (candidate
            .blame_ranks(scene.job, missing.iter().copied().filter(|_| !is_even_split))
            .quoting(&events))
        .fix(
            Action::FixJob,
            "Take its stack with `py-spy dump` while the others wait. Look for extra work on that \
                 rank alone (evaluation, a checkpoint), slow data loading, or fewer batches. Every \
                 rank must submit the same collectives in the same order.",
        )
        .confirm(format!("ssh {} py-spy dump --pid PID", command_host(host.map(|host| &**host)))),
    )
}
