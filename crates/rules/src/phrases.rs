//! How sentences name processes.

use std::collections::BTreeSet;

use ringmedic_model::event::Who;
use ringmedic_model::text::capitalised;
use ringmedic_model::{Job, hostlist};

/// `Rank 3 on gpu01`, `Ranks 0-7` or `A process on gpu01`, to open a sentence.
pub(crate) fn opening<'a>(
    processes: impl IntoIterator<Item = &'a Who>,
    if_unknown: &str,
) -> String {
    let (mut hosts, mut ranks) = (BTreeSet::new(), BTreeSet::new());
    for who in processes {
        hosts.extend(&who.host);
        ranks.extend(who.rank);
    }
    let subject = match (ranks.is_empty(), hosts.len()) {
        (true, 0) => return if_unknown.to_owned(),
        (true, 1) => "A process".to_owned(),
        (true, _) => "Processes".to_owned(),
        (false, _) => capitalised(&hostlist::describe_ranks(ranks)),
    };
    if hosts.is_empty() { subject } else { format!("{subject} on {}", hostlist::describe(hosts)) }
}

pub(crate) fn ranks_opening(job: &Job, ranks: impl IntoIterator<Item = u32>) -> String {
    let placed = |rank| Who { host: job.host_of_rank(rank).cloned(), rank: Some(rank), pid: None };
    opening(&ranks.into_iter().map(placed).collect::<Vec<_>>(), "No rank")
}
