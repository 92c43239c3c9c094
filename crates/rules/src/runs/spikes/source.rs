//! Gives each slow iteration its source.
//!
//! One rank's delay makes all ranks wait, so the source is sought in what each rank's host went
//! through meanwhile, and must be able to account for most of the time that was lost.

use std::collections::BTreeSet;
use std::fmt;

use ringmedic_model::Name;
use ringmedic_model::runs::{Noted, Repair, Run, Spike};
use ringmedic_model::text::{counted, duration, listed};

use super::grouping::groups;

/// A lost segment that nothing follows waits for a timer of at least 200 ms. Healthy links
/// retransmit too, so in a shorter spike a retransmission proves nothing.
const SHORTEST_TCP_TIMER_US: u64 = 180_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Stopped,
    Quota,
    Tcp,
    Cpu,
    Nic,
    Gpu,
    Host,
    Unexplained,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stopped => "stopped process",
            Self::Quota => "CPU quota",
            Self::Tcp => "TCP timeout",
            Self::Cpu => "CPU contention",
            Self::Nic => "NIC errors",
            Self::Gpu => "GPU",
            Self::Host => "host, not GPU",
            Self::Unexplained => "unexplained",
        })
    }
}

/// The spikes of all ranks that were held up by the same thing.
#[derive(Debug)]
pub struct Stall<'a> {
    /// The longest of them.
    pub spike: &'a Noted<Spike>,
    pub source: Source,
    /// Those whose samples show the source.
    pub witnesses: Vec<&'a Noted<Spike>>,
}

/// In the order in which they happened.
pub fn stalls(run: &Run) -> Vec<Stall<'_>> {
    let mut stalls: Vec<_> = groups(run).iter().map(|group| attribute(group)).collect();
    stalls.sort_by_key(|stall| (stall.spike.cell, stall.spike.iteration));
    stalls
}

fn attribute<'a>(group: &[&'a Noted<Spike>]) -> Stall<'a> {
    let (spike, lost) = (group[0], group[0].excess_us());
    let showing = |test: &dyn Fn(&Spike) -> bool| {
        Vec::from_iter(group.iter().copied().filter(|spike| test(spike)))
    };
    let worst = |measure: fn(&Spike) -> u64, least: u64| {
        let most = group.iter().copied().max_by_key(|spike| measure(spike));
        Vec::from_iter(most.filter(|spike| measure(spike) >= least))
    };
    let strongest = group.iter().map(|spike| strongest_loss(spike)).max().unwrap_or(Loss::None);
    let waited_for_tcp = |spike: &Spike| {
        lost >= SHORTEST_TCP_TIMER_US
            && strongest > Loss::None
            && strongest_loss(spike) == strongest
    };
    let outside_gpu =
        |spike: &Spike| spike.gpu_us.map_or(0, |gpu| spike.elapsed_us.saturating_sub(gpu));
    let on_troubled_gpu =
        |spike: &Spike| spike.sample.gpu_strangers > 0 || !spike.sample.gpu_slowdowns.is_empty();
    // Ranks wait for each other in a chain, so the delays of a few can add up.
    let mut delays: Vec<u64> = group.iter().map(|spike| spike.run_delay_us).collect();
    delays.sort_unstable();
    let lesser_delays =
        delays.iter().rev().skip(1).take(2).fold(0, |sum: u64, &one| sum.saturating_add(one));

    // Exact measurements come before coincidences. A quota also shows as run delay; and ranks that
    // spin while they wait for TCP lose their cores too, though not for the whole time.
    let sources = [
        (Source::Quota, showing(&|spike| spike.sample.throttled_us >= lost / 2)),
        (Source::Stopped, showing(&|spike| spike.sample.stopped_us >= lost / 2)),
        (Source::Cpu, worst(|spike| spike.run_delay_us, lost / 10 * 9)),
        (Source::Tcp, showing(&waited_for_tcp)),
        (Source::Cpu, worst(|spike| spike.run_delay_us, (lost / 2).saturating_sub(lesser_delays))),
        (Source::Cpu, worst(|spike| spike.sample.helper_delay_us, lost / 2)),
        (Source::Host, worst(outside_gpu, lost / 2)),
        (Source::Nic, showing(&|spike| !spike.sample.counters.is_empty())),
        (Source::Gpu, showing(&on_troubled_gpu)),
    ];
    let shown = sources.into_iter().find(|(_, witnesses)| !witnesses.is_empty());
    let (source, witnesses) = shown.unwrap_or((Source::Unexplained, Vec::new()));
    Stall { spike, source, witnesses }
}

/// How sure it is that a connection lost something. While ranks wait, acknowledgements are held
/// back, and sound connections send a segment again for nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    None,
    Retransmitted,
    TimedOut,
}

fn loss(repair: &Repair) -> Loss {
    match repair {
        Repair { timeouts: 1.., .. } => Loss::TimedOut,
        _ if repair.retransmits > repair.needless => Loss::Retransmitted,
        _ => Loss::None,
    }
}

fn strongest_loss(spike: &Spike) -> Loss {
    spike.sample.tcp.values().map(loss).max().unwrap_or(Loss::None)
}

/// The connections that a witness to a TCP stall speaks for.
pub(super) fn lossy_peers(witness: &Spike) -> impl Iterator<Item = (&Name, &Repair)> {
    let strongest = strongest_loss(witness);
    witness.sample.tcp.iter().filter(move |(_, repair)| loss(repair) == strongest)
}

impl Stall<'_> {
    pub fn lost_us(&self) -> u64 {
        self.spike.excess_us()
    }

    /// The hosts of the witnesses.
    pub fn hosts<'r>(&self, run: &'r Run) -> BTreeSet<&'r Name> {
        self.witnesses.iter().filter_map(|spike| run.host_of_rank(spike.rank)).collect()
    }

    /// What the first witness saw, in words.
    pub fn observation(&self, run: &Run) -> String {
        let Some(witness) = self.witnesses.first() else {
            return "no rank's samples account for it".to_owned();
        };
        let (sample, time) = (&witness.sample, |micros: u64| duration(micros as f64));
        let seen = match self.source {
            Source::Stopped => format!("stood still for {}", time(sample.stopped_us)),
            Source::Quota => format!("was throttled for {}", time(sample.throttled_us)),
            Source::Cpu if witness.run_delay_us >= self.lost_us() / 6 => {
                format!("waited {} for a core", time(witness.run_delay_us))
            }
            Source::Cpu => {
                format!("had a library thread wait {} for a core", time(sample.helper_delay_us))
            }
            Source::Tcp => {
                let repairs = lossy_peers(witness).map(|(peer, repair)| {
                    let segments = counted(repair.retransmits as usize, "segment");
                    match repair.timeouts {
                        0 => format!("{segments} to {peer}"),
                        count => {
                            format!("{segments} to {peer} ({})", counted(count as usize, "timeout"))
                        }
                    }
                });
                format!("retransmitted {}", listed(repairs))
            }
            Source::Nic => {
                let rises =
                    sample.counters.iter().map(|(counter, rise)| format!("{counter} +{rise}"));
                format!("saw {}", listed(rises))
            }
            Source::Gpu if sample.gpu_strangers > 0 => {
                format!(
                    "shared its GPU with {}",
                    counted(sample.gpu_strangers as usize, "other process")
                )
            }
            Source::Gpu => format!("had its GPU slowed: {}", listed(&sample.gpu_slowdowns)),
            Source::Host | Source::Unexplained => {
                let gpu = time(witness.gpu_us.unwrap_or_default());
                format!("spent only {gpu} of {} on the GPU", time(witness.elapsed_us))
            }
        };
        let host = run.host_of_rank(witness.rank).map_or("an unknown host", |host| host);
        format!("rank {} on {host} {seen}", witness.rank)
    }
}
