//! Writes a PyTorch profiler trace of any size for benchmarks/trace.sh.
//!
//!     make_trace RANK MEGABYTES [--only-kernels] > trace.json
//!
//! The job has two ranks, and the kernels of rank 1 take 20% longer.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, bail};

const KERNELS_IN_A_STEP: u64 = 50;
const KERNEL_US: [u64; 2] = [100, 120];
const TRANSFER_US: u64 = 500;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (rank, megabytes, has_cpu_events) = match &arguments[..] {
        [rank, megabytes] => (rank, megabytes, true),
        [rank, megabytes, flag] if flag == "--only-kernels" => (rank, megabytes, false),
        _ => bail!("usage: make_trace RANK MEGABYTES [--only-kernels]"),
    };
    let rank =
        rank.parse().ok().filter(|&rank| rank < KERNEL_US.len()).context("RANK is 0 or 1")?;
    let bytes = megabytes.parse::<usize>().context("MEGABYTES is a whole number")? * 1_000_000;

    let mut output = BufWriter::new(io::stdout().lock());
    let info = format!(r#"{{"backend": "nccl", "rank": {rank}, "world_size": 2}}"#);
    writeln!(output, r#"{{"schemaVersion": 1, "distributedInfo": {info}, "traceEvents": ["#)?;
    let (mut written, mut events) = (0, Vec::new());
    for step in 0.. {
        events.clear();
        write_step(&mut events, rank, step, has_cpu_events)?;
        output.write_all(&events)?;
        written += events.len();
        if written >= bytes {
            break;
        }
    }
    writeln!(output, r#"{{"name": "Record Window End", "ph": "i", "ts": 0}}]}}"#)?;
    Ok(output.flush()?)
}

fn write_step(
    output: &mut Vec<u8>,
    rank: usize,
    step: u64,
    has_cpu_events: bool,
) -> io::Result<()> {
    let step_us = KERNELS_IN_A_STEP * KERNEL_US[1] + TRANSFER_US;
    // The ranks' clocks disagree.
    let mut now_us = 7_000_000_000 + 123_456_789 * rank as u64 + step * step_us;
    let end_us = now_us + step_us;
    let mut event = |category, name, start_us, duration_us, arguments| {
        writeln!(
            output,
            r#"  {{
    "ph": "X", "cat": "{category}", "name": "{name}", "pid": 0, "tid": 7,
    "ts": {start_us}.000, "dur": {duration_us}.000,
    "args": {{"External id": {step}, {arguments}}}
  }},"#
        )
    };
    for _ in 0..KERNELS_IN_A_STEP {
        if has_cpu_events {
            event("cpu_op", "aten::linear", now_us, 30, r#""Sequence number": 87, "Ev Idx": 0"#)?;
            event("cpu_op", "aten::addmm", now_us, 20, r#""Input Dims": [[512], [64, 512]]"#)?;
            event("cuda_runtime", "cudaLaunchKernel", now_us, 5, r#""cbid": 211"#)?;
        }
        let arguments = r#""device": 0, "stream": 7, "grid": [132, 1, 1], "block": [384, 1, 1]"#;
        event("kernel", "sm90_xmma_gemm_bf16bf16_bf16f32", now_us, KERNEL_US[rank], arguments)?;
        now_us += KERNEL_US[rank];
    }
    let arguments = r#""device": 0, "stream": 16, "Collective name": "allreduce",
      "In msg nelems": 262656, "Group size": 2, "Process Group Name": "0""#;
    event("kernel", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", now_us, end_us - now_us, arguments)
}
