//! Waits for the agents, and shares the processes out among them.

use ringmedic_bench::BackendChoice;
use ringmedic_cluster::process::signal_name;
use ringmedic_cluster::{Event, Hello, Hub};
use ringmedic_model::job::short_host;
use ringmedic_model::runs::{Absence, Launch, Record};

use super::roster::Roster;
use super::watchdog::Watchdog;
use super::{Plan, Stop, TICK};
use crate::Journal;
use crate::protocol::{News, Up};

/// How many worker processes each agent starts.
pub enum Processes {
    /// The user's launcher started an agent for each.
    OneEach,
    /// By seat. Where no number is given, as many as it takes to use the host's GPUs, or else one.
    PerHost(Vec<Option<usize>>),
}

#[derive(Clone)]
enum Arrival {
    Awaited,
    Present(Hello),
    Failed { why: String, shared: bool },
}

/// Gives the roster, or an empty one and why the run cannot start.
pub(super) fn await_agents(
    hub: &mut Hub<Up>,
    plan: &Plan,
    watchdog: &mut Watchdog,
    journal: &mut Journal,
) -> (Roster, Option<Stop>) {
    let mut arrivals = vec![Arrival::Awaited; hub.expected_hosts().len()];
    let stop = wait(hub, watchdog, &mut arrivals);
    let hosts = hosts(hub.expected_hosts(), &arrivals, &plan.processes);

    let (mut launch, mut agents) = (Launch::default(), Vec::new());
    for (seat, (arrival, host)) in arrivals.into_iter().zip(hosts).enumerate() {
        let (why, shared) = match arrival {
            Arrival::Present(hello) => {
                let host = host.unwrap_or_else(|| hello.host.clone());
                launch.arrived.push(host.as_str().into());
                agents.push((count(plan, seat, &hello), Hello { host, ..hello }));
                continue;
            }
            Arrival::Awaited => (None, false),
            Arrival::Failed { why, shared } => (Some(why), shared),
        };
        let process = matches!(plan.processes, Processes::OneEach).then_some(seat as u32);
        launch.absent.push(Absence { host: host.map(Into::into), process, why, shared });
    }
    journal.write(Record::Launch(launch));
    (if stop.is_none() { Roster::new(&agents) } else { Roster::default() }, stop)
}

/// Goes on after one has failed, so that a single try shows every host that is out of reach.
fn wait(hub: &mut Hub<Up>, watchdog: &mut Watchdog, arrivals: &mut [Arrival]) -> Option<Stop> {
    let is_awaited = |arrival: &Arrival| matches!(arrival, Arrival::Awaited);
    while arrivals.iter().any(is_awaited) {
        let (seat, why) = match hub.next(TICK) {
            Some(Event::Joined { seat, hello }) => {
                watchdog.feed();
                arrivals[seat] = Arrival::Present(hello);
                continue;
            }
            Some(Event::Advanced) => {
                watchdog.feed();
                continue;
            }
            Some(Event::Interrupted { signal }) => return Some(Stop::Interrupted(signal)),
            Some(Event::NotStarted { seat, why }) => (seat, why),
            Some(Event::Lost { seat, why }) => (Some(seat), why),
            Some(Event::Message { seat, message: Up(News::Signalled(signal)) }) => {
                (Some(seat), format!("it was sent {}", signal_name(signal)))
            }
            _ if watchdog.has_expired() => return Some(Stop::Stalled),
            _ => continue,
        };
        let failed = Arrival::Failed { why, shared: seat.is_none() };
        match seat {
            Some(seat) if matches!(arrivals[seat], Arrival::Failed { .. }) => {}
            Some(seat) => arrivals[seat] = failed,
            None => arrivals.iter_mut().filter(|a| is_awaited(a)).for_each(|a| *a = failed.clone()),
        }
    }
    arrivals.iter().any(|arrival| !matches!(arrival, Arrival::Present(_))).then_some(Stop::Broken)
}

/// The name for each seat's host, where it is not simply what the agent calls itself.
///
/// Hosts that we launched keep the user's names. What a launcher told us to expect serves only for
/// those who are missing, and only if it was right about all who came.
fn hosts(
    expected: &[Option<String>],
    arrivals: &[Arrival],
    processes: &Processes,
) -> Vec<Option<String>> {
    if matches!(processes, Processes::PerHost(_)) {
        return expected.to_vec();
    }
    let was_right = expected.iter().zip(arrivals).all(|pair| match pair {
        (Some(host), Arrival::Present(hello)) => short_host(host) == short_host(&hello.host),
        _ => true,
    });
    let name = |(host, arrival): (&Option<String>, &Arrival)| {
        host.clone().filter(|_| was_right && !matches!(arrival, Arrival::Present(_)))
    };
    expected.iter().zip(arrivals).map(name).collect()
}

fn count(plan: &Plan, seat: usize, hello: &Hello) -> usize {
    let gpus = if plan.options.backend == BackendChoice::Tcp { 0 } else { hello.gpus };
    match &plan.processes {
        Processes::OneEach => 1,
        Processes::PerHost(counts) => {
            counts[seat].unwrap_or((gpus / plan.options.ranks_per_process()).max(1))
        }
    }
}
