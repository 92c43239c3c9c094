//! Advice on settings and slow paths, in jobs that are otherwise healthy.

use crate::jobs::Job;
use crate::support::{diagnose, finding, gist};

#[track_caller]
fn check(command: &str, job: &Job, rule: &str, words: &str) {
    let report = diagnose(format!("{command}\n{}", job.merged()));
    let summary = &finding(&report, rule).summary;
    assert!(summary.contains(words), "{summary}");
    assert_eq!(gist(&report), "healthy");
}

#[test]
fn settings_that_nccl_ignores_are_named() {
    let job = Job::training(2);
    check(
        "export NCCL_SOCKET_IFNAMES=bond0",
        &job,
        "setting-misspelt",
        "NCCL_SOCKET_IFNAME is probably meant",
    );
    check("+ NCCL_PROTO=", &job, "setting-value-invalid", "empty");
    check("mpirun -x NCCL_IB_DISABLE=true ./a", &job, "setting-value-invalid", "not a number");
    check("export NCCL_ALGO='allreduce:NVLS_TREE'", &job, "setting-value-invalid", "`NVLS_TREE`");
    check("export NCCL_IB_HCA=^=mlx5_8,^=mlx5_9", &job, "setting-value-invalid", "very start");
    check("export NCCL_AGG_CHANNEL_SIZE=1", &job, "setting-not-in-version", "2.19.4");
    check("export NCCL_IB_HCA=mlx5_0,mlx_1", &job, "hca-matches-nothing", "names mlx_1");
    check("export NCCL_IB_TC=106", &job, "setting-has-no-effect", "InfiniBand");
}

#[test]
fn sound_settings_and_stock_advice_draw_no_comment() {
    let commands = "export NCCL_IB_TC=106 NCCL_IB_HCA=mlx5 TORCH_NCCL_BLOCKING_WAIT=1 NCCL_ALGO=ring,tree\ntry again with NCCL_DEBUGG=INFO\n";
    let report = diagnose(format!("{commands}{}", Job::started(2, "RoCE", 0).trained().merged()));
    assert_eq!(report.findings, []);
    assert_eq!(report.harmless.len(), 1);
}

#[test]
fn slow_paths_are_advice() {
    let with = |from: &str, to: &str| Job::training(2).each(|rank| rank.replace(from, to));
    check("", &with("network IB", "network Socket"), "sockets-beside-rdma", "gpu[0001-0002]");
    check("", &with("/GDRDMA", ""), "no-gpudirect", "host memory");
    let one_nic =
        Job::training(2).each(|rank| rank.replace(&format!("NET/IB/{}/", rank.gpu()), "NET/IB/0/"));
    check("", &one_nic, "few-nics-used", "8 GPUs");
    check("", &with("2.27.7", "2.18.1"), "nccl-known-bug", "wrong results");
}
