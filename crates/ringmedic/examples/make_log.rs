//! Writes the merged log of a hung job in which one host has lost a NIC, for benchmarks/log.sh.
//!
//! Usage: make_log HOSTS > job.log. The odd host's name goes to standard error.

#[path = "../tests/logs/cluster.rs"]
mod cluster;

use std::error::Error;
use std::io::{self, BufWriter, Write};

use cluster::{RANKS_A_HOST, Rank, Shape, host_name, interleave};

/// The hosts whose lines are mixed together at one time, which bounds the memory used here.
const HOSTS_AT_ONCE: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let hosts = std::env::args().nth(1).ok_or("usage: make_log HOSTS")?.parse()?;
    let shape = Shape { hosts, link: "IB", channels: 40 };
    let mut random = fastrand::Rng::with_seed(1);
    let odd_host = random.usize(..hosts);
    let mut out = BufWriter::new(io::stdout().lock());
    let numbers: Vec<usize> = (0..hosts * RANKS_A_HOST).collect();
    for batch in numbers.chunks(HOSTS_AT_ONCE * RANKS_A_HOST) {
        let mut ranks: Vec<Rank> =
            batch.iter().map(|number| Rank::started(*number, shape, 0)).collect();
        for rank in &mut ranks {
            if rank.host() == odd_host {
                rank.replace(" [7]mlx5_7:1/IB", "");
            }
            if rank.number == 0 {
                rank.train(200, &mut random);
            }
            rank.time_out(0, "ALLREDUCE");
        }
        for (rank, line) in interleave(&ranks, &mut random) {
            writeln!(out, "{:4}: {line}", rank.number)?;
        }
    }
    eprintln!("{}", host_name(odd_host));
    Ok(out.flush()?)
}
