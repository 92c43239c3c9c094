//! Writes the logs of a job at production shape: 8 ranks a host, over InfiniBand or RoCE.

use fastrand::Rng;

pub(crate) const RANKS_A_HOST: usize = 8;

pub(crate) fn host_name(host: usize) -> String {
    format!("gpu{:04}", host + 1)
}

pub(crate) fn address(host: usize) -> String {
    format!("10.20.{}.{}", host / 250, host % 250 + 1)
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub hosts: usize,
    /// `IB` or `RoCE`.
    pub link: &'static str,
    pub channels: usize,
}

/// What one rank has printed.
#[derive(Clone)]
pub(crate) struct Rank {
    pub number: usize,
    pub lines: Vec<String>,
}

impl Rank {
    pub(crate) fn host(&self) -> usize {
        self.number / RANKS_A_HOST
    }

    pub(crate) fn gpu(&self) -> usize {
        self.number % RANKS_A_HOST
    }

    /// Containers give every host the same pids.
    pub(crate) fn pid(&self) -> usize {
        41_200 + self.gpu()
    }

    pub(crate) fn anchor(&self) -> String {
        format!("{}:{}:{} [{}]", host_name(self.host()), self.pid(), self.pid() + 300, self.gpu())
    }

    pub(crate) fn info(&mut self, message: impl std::fmt::Display) {
        self.lines.push(format!("{} NCCL INFO {message}", self.anchor()));
    }

    /// Prints everything up to the first collective. The rank's data-parallel group is the same
    /// GPU of every host, and its tensor-parallel group is its own host.
    pub(crate) fn started(number: usize, shape: Shape, run: u64) -> Self {
        let mut rank = Self { number, lines: Vec::new() };
        let (host, gpu, size) = (rank.host(), rank.gpu(), shape.hosts * RANKS_A_HOST);
        let interface = format!("bond0:{}<0>", address(host));
        let nics: Vec<String> =
            (0..8).map(|nic| format!("[{nic}]mlx5_{nic}:1/{}", shape.link)).collect();
        rank.info("NCCL_SOCKET_IFNAME set by environment to bond0");
        rank.info(format_args!("Bootstrap: Using {interface}"));
        rank.info("cudaDriverVersion 12080");
        rank.info("NCCL version 2.27.7+cuda12.8");
        rank.info("NET/Plugin: Could not find: libnccl-net.so.");
        rank.info(format_args!("NET/IB : Using {} [RO]; OOB {interface}", nics.join(" ")));
        rank.info("Using network IB");
        rank.join(0, format!("commId {:#x}", 0x5eed_0000 + run), (number, size), shape.channels);
        rank.join(
            1,
            format!("parent 0x55d000 splitCount 1 color {host} key {gpu}"),
            (gpu, RANKS_A_HOST),
            shape.channels,
        );
        rank.join(
            2,
            format!("parent 0x55d000 splitCount 2 color {gpu} key {host}"),
            (host, shape.hosts),
            shape.channels,
        );
        rank
    }

    fn join(
        &mut self,
        slot: usize,
        identity: String,
        (member, size): (usize, usize),
        channels: usize,
    ) {
        let (gpu, pointer) = (self.gpu(), 0x55d000 + slot * 0x100);
        let call = if slot == 0 { "ncclCommInitRankConfig" } else { "ncclCommSplit" };
        let bus = 0x18000 + gpu * 0x12000;
        let init = format!(
            "{call} comm {pointer:#x} rank {member} nranks {size} cudaDev {gpu} nvmlDev {gpu} busId {bus:x} {identity}"
        );
        let (previous, next) = ((member + size - 1) % size, (member + 1) % size);
        self.info("Comm config Blocking set to 1");
        self.info(format_args!("{init} - Init START"));
        if slot == 0 {
            self.info("RAS client listening socket at 127.0.0.1<28028>");
        }
        self.info("Bootstrap timings total 0.412853 (create 0.000046, send 0.005917, recv 0.341320, ring 0.060229, delay 0.000002)");
        self.info(format_args!("Setting affinity for GPU {gpu} to 0-55,112-167"));
        self.info(format_args!(
            "NVLS multicast support is available on dev {gpu} (NVLS_NCHANNELS 16)"
        ));
        self.info(format_args!("comm {pointer:#x} rank {member} nRanks {size} nNodes {} localRanks 8 localRank {gpu} MNNVL 0", size.div_ceil(8)));
        let trees: Vec<String> = (0..channels)
            .map(|tree| format!("[{tree}] {next}/-1/-1->{member}->{previous}"))
            .collect();
        self.info(format_args!("Trees {}", trees.join(" ")));
        self.info("P2P Chunksize set to 131072");
        self.info(format_args!("[Proxy Service] Device {gpu} CPU core {}", gpu * 7));
        self.info("threadThresholds 8/8/64 | 64/8/64 | 512 | 512");
        self.info(format_args!("{channels} coll channels, 0 collnet channels, 16 nvls channels, 32 p2p channels, 2 p2p channels per peer"));
        self.info(format_args!("{init} - Init COMPLETE"));
        self.info(format_args!("Init timings - {call}: rank {member} nranks {size} total 2.81 (kernels 0.72, alloc 0.90, bootstrap 0.41, allgathers 0.30, topo 0.21, graphs 0.10, connections 0.12, rest 0.05)"));
        for algorithm in ["rings", "trees"] {
            for channel in 0..channels {
                let path = format!("NET/IB/{gpu}/GDRDMA");
                self.info(format_args!(
                    "Channel {channel:02}/0 : {member}[{gpu}] -> {next}[{}] via P2P/CUMEM",
                    (gpu + 1) % 8
                ));
                if slot != 1 {
                    self.info(format_args!("Channel {channel:02}/0 : {previous}[{gpu}] -> {member}[{gpu}] [receive] via {path}"));
                    self.info(format_args!("Channel {channel:02}/0 : {member}[{gpu}] -> {next}[{gpu}] [send] via {path}"));
                }
            }
            self.info(format_args!("Connected all {algorithm}"));
        }
    }

    pub(crate) fn replace(&mut self, from: &str, to: &str) {
        self.lines.iter_mut().for_each(|line| *line = line.replace(from, to));
    }

    pub(crate) fn train(&mut self, steps: usize, random: &mut Rng) {
        for step in 0..steps {
            let (loss, time) = (4.0 / (1.0 + step as f64), 812.0 + 9.0 * random.f64());
            self.lines.push(format!(
                "step {step} | loss {loss:.4} | step time {time:.1} ms | 1.9e+04 tokens/s"
            ));
        }
    }

    /// Times out in its `slot`th group: 0 is the world, 1 tensor-parallel, 2 data-parallel.
    pub(crate) fn time_out(&mut self, slot: usize, operation: &str) {
        let (member, group) =
            [(self.number, 0), (self.gpu(), 1 + self.host()), (self.host(), 90_000 + self.gpu())]
                [slot];
        let head =
            format!("[rank{}]:[E302 10:10:07.123456789 ProcessGroupNCCL.cpp:689]", self.number);
        self.lines.extend([
            format!("{head} [Rank {member}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77, OpType={operation}, NumelIn=4096, NumelOut=4096, Timeout(ms)=600000) ran for 600041 milliseconds before timing out."),
            format!("{head} [PG ID {slot} PG GUID {group} Rank {member}]  failure detected by watchdog at work sequence id: 77 PG status: last enqueued work: 78, last completed work: 76"),
        ]);
    }
}

/// The lines of all `ranks` in a random order that keeps each rank's own.
pub(crate) fn interleave<'a>(
    ranks: &'a [Rank],
    random: &mut Rng,
) -> impl Iterator<Item = (&'a Rank, &'a str)> {
    let mut unfinished: Vec<_> = ranks.iter().map(|rank| (rank, rank.lines.iter())).collect();
    std::iter::from_fn(move || {
        while !unfinished.is_empty() {
            let turn = random.usize(..unfinished.len());
            let (rank, lines) = &mut unfinished[turn];
            match lines.next() {
                Some(line) => return Some((*rank, line.as_str())),
                None => drop(unfinished.swap_remove(turn)),
            }
        }
        None
    })
}
