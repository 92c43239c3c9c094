//! Where agents find the coordinator over TCP, and where everybody else is turned away.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::channel::handshake::{ANSWER_BYTES, Challenge, Greeting, Proven, RunId};
use crate::error::{Context, Error, Result};
use crate::secret;
use crate::ticket::Ticket;

/// Connections that have proved nothing yet. A newcomer displaces the oldest, so that idle ones
/// cannot keep agents out; an agent that is displaced dials again.
const MAX_STRANGERS: usize = 256;
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Gate {
    listener: TcpListener,
    pub(crate) port: u16,
}

impl Gate {
    /// Listens on every interface, on the first of `ports` that is free; 0 means any.
    pub(crate) fn open(ports: &[u16]) -> Result<Self> {
        let addresses = ports.iter().flat_map(|&port| {
            [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        });
        Self::open_at(addresses).doing(format!("listen on any of the ports {ports:?}"))
    }

    pub(crate) fn open_at(addresses: impl IntoIterator<Item = SocketAddr>) -> io::Result<Self> {
        let mut last = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            last = last.or_else(|_| listen(address));
        }
        last.and_then(|listener| Ok(Self { port: listener.local_addr()?.port(), listener }))
    }

    /// Hands over each connection that proves the ticket's secret, for as long as `wanted`.
    pub(crate) fn admit(self, ticket: &Ticket, wanted: impl Fn() -> bool, admit: impl Fn(Proven)) {
        let mut strangers = VecDeque::new();
        while wanted() {
            self.wait(&strangers);
            for stream in self.listener.incoming().take(MAX_STRANGERS / 4).map_while(|s| s.ok()) {
                if strangers.len() == MAX_STRANGERS {
                    strangers.pop_front();
                }
                strangers.extend(Stranger::greet(stream, ticket));
            }
            for mut stranger in std::mem::take(&mut strangers) {
                match stranger.listen() {
                    Ok(true) => stranger.judge(ticket).into_iter().for_each(&admit),
                    Ok(false) if stranger.since.elapsed() < HANDSHAKE_TIME => {
                        strangers.push_back(stranger);
                    }
                    _ => {}
                }
            }
        }
    }

    fn wait(&self, strangers: &VecDeque<Stranger>) {
        let mut sockets = vec![PollFd::new(&self.listener, PollFlags::IN)];
        sockets.extend(strangers.iter().map(|s| PollFd::new(&s.stream, PollFlags::IN)));
        let tick = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        let _ = rustix::event::poll(&mut sockets, Some(&tick));
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, 4096)?;
    Ok(socket.into())
}

struct Stranger {
    stream: TcpStream,
    since: Instant,
    challenge: Challenge,
    answer: [u8; ANSWER_BYTES],
    heard: usize,
}

impl Stranger {
    fn greet(stream: TcpStream, ticket: &Ticket) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let challenge = Challenge::send(&stream, ticket.run)?;
        Ok(Self { stream, since: Instant::now(), challenge, answer: [0; ANSWER_BYTES], heard: 0 })
    }

    /// Reads what has come, and says whether the answer is complete.
    fn listen(&mut self) -> io::Result<bool> {
        match self.stream.read(&mut self.answer[self.heard..]) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(bytes) => self.heard += bytes,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(self.heard == ANSWER_BYTES)
    }

    fn judge(self, ticket: &Ticket) -> io::Result<Proven> {
        self.challenge.judge(self.stream, &self.answer, &ticket.secret)
    }
}

/// Tries the ticket's addresses until one of them is its gate, or `go_on` has had enough of the
/// failures that it is shown.
pub(crate) fn dial(ticket: &Ticket, go_on: impl Fn(&str) -> bool) -> Result<Proven> {
    let mut pause = Duration::from_millis(20);
    loop {
        let failures = match knock(ticket).map(|greeting| greeting.answer(&ticket.secret)) {
            Ok(Ok(proven)) => return Ok(proven),
            Ok(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::Usage(format!(
                    "rank 0 holds another secret than this host: {} or ~/{} must be the same \
                     everywhere",
                    secret::VARIABLE,
                    secret::FILE
                )));
            }
            Ok(Err(error)) => error.to_string(),
            Err(failures) => failures,
        };
        if !go_on(&failures) {
            return Err(Error::TimedOut(failures));
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Knocks at all addresses at once, and takes the earliest in the list that gives our greeting.
/// A black hole ahead of it in the list costs only a moment.
fn knock(ticket: &Ticket) -> std::result::Result<Greeting, String> {
    const HEAD_START: Duration = Duration::from_millis(300);
    let addresses = ticket.resolve();
    let (report, reports) = mpsc::channel();
    for (place, &address) in addresses.iter().enumerate() {
        let (report, run) = (report.clone(), ticket.run);
        thread::spawn(move || drop(report.send((place, greeting_at(address, run)))));
    }
    let mut outcomes: Vec<Option<io::Result<Greeting>>> = addresses.iter().map(|_| None).collect();
    let mut patience = Duration::MAX;
    while outcomes
        .iter()
        .find(|outcome| !matches!(outcome, Some(Err(_))))
        .is_some_and(Option::is_none)
    {
        let Ok((place, outcome)) = reports.recv_timeout(patience) else { break };
        if outcome.is_ok() {
            patience = HEAD_START;
        }
        outcomes[place] = Some(outcome);
    }
    let mut failures = BTreeMap::new();
    for (address, outcome) in addresses.iter().zip(outcomes) {
        match outcome {
            Some(Ok(greeting)) => return Ok(greeting),
            Some(Err(error)) => failures.insert(address.ip(), format!("{}: {error}", address.ip())),
            None => None,
        };
    }
    if failures.is_empty() {
        return Err(format!("{} has no address", ticket.hosts.join(", ")));
    }
    Err(Vec::from_iter(failures.into_values()).join("; "))
}

fn greeting_at(address: SocketAddr, run: RunId) -> io::Result<Greeting> {
    const CONNECT_TIME: Duration = Duration::from_millis(1500);
    let stream = TcpStream::connect_timeout(&address, CONNECT_TIME)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIME))?;
    Greeting::receive(stream, run)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::Arc;

    use super::*;
    use crate::Secret;

    /// A gate on loopback, which stays open for as long as the token is held.
    fn gate() -> (Ticket, mpsc::Receiver<Proven>, Arc<()>) {
        let gate = Gate::open_at([(Ipv4Addr::LOCALHOST, 0).into()]).unwrap();
        let mut ticket = Ticket::issue(Secret::random().unwrap(), gate.port);
        ticket.hosts.truncate(1);
        let (admit, admitted) = mpsc::channel();
        let (ours, token) = (ticket.clone(), Arc::new(()));
        let held = Arc::downgrade(&token);
        thread::spawn(move || {
            gate.admit(&ours, || held.strong_count() > 0, |proven| admit.send(proven).unwrap());
        });
        (ticket, admitted, token)
    }

    #[test]
    fn an_agent_gets_past_idle_and_babbling_strangers() {
        let (ticket, admitted, _open) = gate();
        let connect = || TcpStream::connect(ticket.resolve()[0]).unwrap();
        let _idle: Vec<_> = (0..MAX_STRANGERS + 20).map(|_| connect()).collect();
        connect().write_all(&[b'x'; 500]).unwrap();

        dial(&ticket, |_| true).unwrap().channel().unwrap().send(&"hello").unwrap();
        let mut channel = admitted.recv().unwrap().channel().unwrap();
        assert_eq!(channel.receive::<String>().unwrap(), "hello");
        assert!(admitted.try_recv().is_err());
    }

    #[test]
    fn another_secret_is_turned_away_and_told_so() {
        let (ticket, admitted, _open) = gate();
        let wrong = Ticket { secret: Secret::from_phrase("guess"), ..ticket };
        let error = dial(&wrong, |_| true).err().unwrap();
        assert!(error.to_string().contains("another secret"), "{error}");
        assert!(admitted.try_recv().is_err());
    }

    #[test]
    fn another_run_on_a_candidate_port_is_passed_over() {
        let (theirs, admitted_there, _open_there) = gate();
        let (mut ours, admitted_here, _open_here) = gate();
        ours.ports.insert(0, theirs.ports[0]);
        dial(&ours, |_| true).unwrap();
        assert!(admitted_here.recv().is_ok() && admitted_there.try_recv().is_err());

        ours.ports.truncate(1);
        let error = dial(&ours, |_| false).err().unwrap();
        assert!(error.to_string().contains("something else listens there"), "{error}");
    }
}
