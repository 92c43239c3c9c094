//! Writes the flight recorder dumps of a large job in which one rank stopped, and prints that rank.
//!
//!     make_dumps DIR RANKS ENTRIES FRAMES

#[path = "../tests/hangs/dump.rs"]
mod dump;

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, bail, ensure};

use self::dump::{Dump, EPOCH_NS, Entry, Group};

const TENSOR_PARALLEL: u32 = 8;
const WORLD: usize = 0;
const TENSOR: usize = 1;
const DATA: usize = 2;
/// A step is this many tensor-parallel calls, then one data-parallel and one for all.
const LAYER_CALLS: u32 = 48;
const STEP_CALLS: u32 = LAYER_CALLS + 2;
/// The job has run this long, so the rings have wrapped.
const STEPS: u32 = 10_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [folder, ranks, entries, frames] = &arguments[..] else {
        bail!("usage: make_dumps DIR RANKS ENTRIES FRAMES");
    };
    let (ranks, entries, frames): (u32, u32, u32) =
        (ranks.parse()?, entries.parse()?, frames.parse()?);
    ensure!(
        ranks > 0 && ranks % TENSOR_PARALLEL == 0,
        "RANKS must be a multiple of {TENSOR_PARALLEL}"
    );
    ensure!(entries <= STEPS * STEP_CALLS, "ENTRIES must be at most {}", STEPS * STEP_CALLS);

    let culprit = ranks * 2 / 3;
    fs::create_dir_all(folder)?;
    for rank in 0..ranks {
        // The culprit's partners wait in their next call, and all others at the end of the step.
        let is_partner = rank / TENSOR_PARALLEL == culprit / TENSOR_PARALLEL;
        let finished = STEPS * STEP_CALLS + if is_partner { 10 } else { LAYER_CALLS };
        let made = finished + u32::from(rank != culprit);
        let mut dump = Dump { groups: groups(rank, ranks), entries: Vec::new() };
        for number in made - entries..made {
            let entry = entry(number, number < finished, frames);
            let group = &mut dump.groups[entry.group];
            group.enqueued = entry.collective_sequence;
            group.completed = entry.collective_sequence - u32::from(number >= finished);
            dump.entries.push(entry);
        }
        fs::write(Path::new(folder).join(format!("nccl_trace_rank_{rank}")), dump.pickle())?;
    }
    println!("{culprit}");
    Ok(())
}

fn groups(rank: u32, ranks: u32) -> Vec<Group> {
    let (host, slot) = (rank / TENSOR_PARALLEL, rank % TENSOR_PARALLEL);
    let group = |name: u32, description, ranks| Group {
        name: name.to_string(),
        description,
        ranks,
        ..Group::default()
    };
    vec![
        group(0, "default_pg", (0..ranks).collect()),
        group(1 + host, "TENSOR", (rank - slot..rank - slot + TENSOR_PARALLEL).collect()),
        group(1 + ranks + slot, "DATA", (slot..ranks).step_by(TENSOR_PARALLEL as usize).collect()),
    ]
}

fn entry(number: u32, is_finished: bool, frames: u32) -> Entry {
    let (step, place) = (number / STEP_CALLS, number % STEP_CALLS);
    let (group, name, earlier, shape) = match place {
        ..LAYER_CALLS => {
            let name = ["_all_gather_base", "_reduce_scatter_base"][place as usize % 2];
            (TENSOR, name, step * LAYER_CALLS + place, vec![2048, 1, 5120])
        }
        LAYER_CALLS => (DATA, "all_reduce", step, vec![40_000_000]),
        _ => (WORLD, "all_reduce", step, vec![1]),
    };
    Entry {
        group,
        name: name.to_owned(),
        collective_sequence: earlier + 1,
        shape,
        element_type: "BFloat16",
        created_ns: EPOCH_NS + u64::from(number) * 2_000_000,
        state: if is_finished { "completed" } else { "scheduled" },
        // The layers' calls come from eight places, under the same outer frames.
        frames: (0..frames)
            .map(|depth| if depth < 4 { 100 + place % 8 * 4 + depth } else { depth })
            .collect(),
        ..Entry::default()
    }
}
