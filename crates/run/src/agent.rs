//! Starts a host's workers, relays for them, and ends them when the coordinator goes.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ringmedic_cluster::process::{self, Children};
use ringmedic_cluster::settings::Settings;
use ringmedic_cluster::{Connection, Uplink, launch, probe};
use ringmedic_model::runs::{Failure, FailureKind, Position};

use crate::protocol::{self, Briefing, Down, News, Order, Report, Up};
use crate::{Error, status};

/// An agent outwaits the watchdog by this much. Cut off from the coordinator, it must not bring the
/// whole job down before the others have been examined.
const MARGIN: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_millis(500);

enum Input {
    Coordinator(Result<Down, String>),
    Worker(News),
    Signal(i32),
}

/// Serves one run, and gives the status to exit with. `timeout` holds until the run's is known.
pub fn serve(connection: Connection, timeout: Option<Duration>) -> Result<u8, Error> {
    let (queue, inputs) = mpsc::channel();
    let (for_signals, for_uplink) = (queue.clone(), queue.clone());
    process::on_interrupt(move |signal| drop(for_signals.send(Input::Signal(signal))))?;
    let secret = connection.secret().clone();
    let uplink = connection.open(move |down| drop(for_uplink.send(Input::Coordinator(down))));
    let mut agent = Agent { uplink, queue, children: Arc::default(), workers: Vec::new() };

    let (mut timeout, mut coordinator) = (timeout, "the coordinator".to_owned());
    let (mut looked, mut awake_since) = (Instant::now(), Instant::now());
    let ending = loop {
        match inputs.recv_timeout(TICK) {
            Ok(Input::Coordinator(Ok(Down::Start { job, processes, settings }))) => {
                timeout = job.options.timeout;
                coordinator = format!("the coordinator on {}", job.coordinator);
                for process in processes {
                    let briefing =
                        Briefing { job: (*job).clone(), process, secret: secret.clone() };
                    agent.start(briefing, &settings);
                }
            }
            Ok(Input::Coordinator(Ok(Down::Order(order)))) => agent.relay(order),
            Ok(Input::Coordinator(Ok(Down::Finish { status }))) => break Ok(status),
            Ok(Input::Coordinator(Err(why))) => {
                break Err(Error::CoordinatorLost(format!("lost {coordinator}: {why}")));
            }
            Ok(Input::Worker(news)) => agent.tell(news),
            Ok(Input::Signal(signal)) => {
                agent.tell(News::Signalled(signal));
                break Ok(status::for_signal(signal));
            }
            Err(_) => {}
        }
        // Suspended with the whole job, we could not have heard anything.
        if std::mem::replace(&mut looked, Instant::now()).elapsed() > 4 * TICK {
            awake_since = looked;
        }
        let silence = agent.uplink.silence().min(awake_since.elapsed());
        if timeout.is_some_and(|timeout| silence > timeout.saturating_add(MARGIN)) {
            break Err(Error::Hang(format!(
                "{} has heard nothing from {coordinator} for {} s: it is frozen, or cut off",
                probe::host_name(),
                silence.as_secs()
            )));
        }
    };
    agent.children.end(Duration::ZERO);
    agent.uplink.close();
    ending
}

struct Agent {
    uplink: Uplink,
    queue: mpsc::Sender<Input>,
    children: Arc<Children>,
    workers: Vec<Worker>,
}

struct Worker {
    process: usize,
    pid: u32,
    /// A thread does the writing, since a frozen worker does not read.
    orders: mpsc::Sender<Arc<Order>>,
}

impl Agent {
    fn tell(&self, news: News) {
        self.uplink.send(&Up(news));
    }

    fn start(&mut self, briefing: Briefing, settings: &Settings) {
        let process = briefing.process;
        match self.spawn(briefing, settings) {
            Ok(worker) => self.workers.push(worker),
            Err(error) => {
                self.tell(own_failure(process, format!("cannot start a worker: {error}")))
            }
        }
    }

    fn spawn(&self, briefing: Briefing, settings: &Settings) -> io::Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = process::ourselves();
        settings.apply(command.arg("worker").stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()));
        let (writing, process) = (ours.try_clone()?, briefing.process);
        let child = self.children.spawn(&mut command)?;

        let (orders, queued) = mpsc::channel::<Arc<Order>>();
        thread::spawn(move || {
            protocol::write_line(&writing, &briefing)?;
            queued.iter().try_for_each(|order| protocol::write_line(&writing, &*order))
        });
        let (pid, queue, children) = (child.id(), self.queue.clone(), Arc::clone(&self.children));
        thread::spawn(move || {
            follow(process, child, &ours, &children, &|news| drop(queue.send(Input::Worker(news))));
        });
        Ok(Worker { process, pid, orders })
    }

    fn relay(&self, order: Order) {
        let order = Arc::new(order);
        for &Worker { process, pid, ref orders } in &self.workers {
            let _ = orders.send(Arc::clone(&order));
            if matches!(*order, Order::Inspect { .. })
                && let Some(state) = probe::process::state(pid)
            {
                let place = probe::process::waiting_in(pid).map(|place| format!(" in {place}"));
                let kernel = format!("pid {pid} is in state {state}{}", place.unwrap_or_default());
                self.tell(News::Seen { process, stopped: matches!(state, 'T' | 't'), kernel });
            }
        }
    }
}

/// Passes on all that a worker reports and prints, and only then how it ended.
fn follow(
    process: usize,
    mut child: Child,
    socket: &UnixStream,
    children: &Children,
    tell: &(impl Fn(News) + Sync),
) {
    let mut output = BufReader::new(child.stdout.take().expect("standard output is piped"));
    let ending = thread::scope(|scope| {
        scope.spawn(|| {
            while let Some(line) = launch::read_line(&mut output) {
                tell(News::Output(line));
            }
        });
        scope.spawn(|| {
            let mut reports = BufReader::new(socket);
            while let Some(report) = protocol::read_line(&mut reports) {
                tell(match report {
                    Ok(report) => News::Report { process, report },
                    Err(error) => own_failure(process, format!("unreadable report: {error}")),
                });
            }
        });
        children.wait(child)
    });
    tell(match ending {
        Ok(ending) => {
            News::Exited { process, how: process::describe(ending), signal: ending.signal() }
        }
        Err(error) => own_failure(process, format!("cannot wait for a worker: {error}")),
    });
}

fn own_failure(process: usize, message: String) -> News {
    let (kind, position) = (FailureKind::Internal, Position::default());
    let failure = Failure { process: process as u32, kind, peer: None, message, position };
    News::Report { process, report: Report::Failed(failure) }
}
