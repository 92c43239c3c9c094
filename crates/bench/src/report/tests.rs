//! The expected lines are as nccl-tests 2.19.6 prints them.

use serde_json::{Value, json};

use crate::*;

fn events(options: &Options) -> [Event; 3] {
    let device = Device {
        rank: 0,
        process: 0,
        group: 0,
        pid: 1788,
        host: "gpu01".into(),
        index: 3,
        bus: "0000:1a:00".into(),
        name: "NVIDIA H200".into(),
    };
    let header = Header {
        collective: options.collective,
        backend: BackendKind::Nccl,
        nccl_version: Some(22809),
        nccl_path: Some("/lib/libnccl.so.2".into()),
        sizes: options.sizes,
        devices: vec![device],
        notes: Vec::new(),
    };
    let half = |wrong| Measurement {
        iterations: 20,
        time_us: 12345.67,
        cpu_time_us: 5.0,
        algbw: 3.456,
        busbw: 1234.5,
        wrong,
        per_iteration: None,
    };
    let row = Row {
        case: Case { size: 1024, count: 64, datatype: DataType::Float, op: None, root: None },
        out_of_place: half(Some(1_200_000)),
        in_place: half(None),
        bytes_by_rank: Vec::new(),
    };
    let summary =
        Summary { failed_checks: 1, average_busbw: Some(1234.5), min_busbw: Some(1300.0) };
    [Event::Started(header), Event::Row(Box::new(row)), Event::Finished(summary)]
}

/// Reports the first `count` events, and returns the lines printed.
fn report(line: &str, count: usize) -> Vec<String> {
    let options = testing::options(line).unwrap();
    let mut text = Vec::new();
    let mut report = Report::new(&options, &mut text).unwrap();
    events(&options)[..count].iter().for_each(|event| report.record(event).unwrap());
    report.finish().unwrap();
    String::from_utf8(text).unwrap().lines().map(String::from).collect()
}

#[test]
fn the_table_is_that_of_nccl_tests() {
    let expected = [
        "# Collective test starting: alltoall_perf",
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor) warmup iters: 1 iters: 20 agg iters: 1 validation: 1 graph: 0 unalign: 0",
        "# Back end: nccl, from /lib/libnccl.so.2",
        "#",
        "# Using devices",
        "#  Rank  0 Group  0 Pid   1788 on      gpu01 device  3 [0000:1a:00] NVIDIA H200",
        "#",
        "#                                                              out-of-place                       in-place          ",
        "#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong ",
        "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)         ",
        "        1024            64     float    none      -1  12345.7    3.46  1234.5  1.2e+06  12345.7    3.46  1234.5    N/A",
        "# Out of bounds values : 1 FAILED",
        "# Avg bus bandwidth    : 1234.5 OK",
        "#",
        "# Collective test concluded: alltoall_perf",
        "#",
    ];
    assert_eq!(report("alltoall -b 8 -e 1K -f 2", 3)[1..], expected);
}

#[test]
fn the_json_is_that_of_nccl_tests_and_never_replaces_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("alltoall -J {}", folder.path().join("out.json").display());
    report(&line, 3);
    assert!(report(&line, 2)[0].ends_with("out.json.0"));
    let [whole, broken_off] = ["out.json", "out.json.0"].map(|name| {
        serde_json::from_slice::<Value>(&std::fs::read(folder.path().join(name)).unwrap()).unwrap()
    });

    let half =
        |wrong| json!({ "time": 12345.67, "alg_bw": 3.456, "bus_bw": 1234.5, "nwrong": wrong });
    let results = json!([{
        "size": 1024, "count": 64, "type": "float", "redop": "none", "root": "    -1",
        "out_of_place": half(Some(1.2e6)), "in_place": half(None),
        "actual_iterations": 20, "experiment_name": "",
    }]);
    assert_eq!((&whole["results"], &broken_off["results"]), (&results, &results));
    assert_eq!(whole["out_of_bounds"], json!({ "count": 1, "okay": "false" }));
    assert_eq!(broken_off["out_of_bounds"], Value::Null);
    assert_eq!(whole["config"]["devices"][0]["device_hex"], "0000:1a:00");
    assert!(std::env::var_os("PATH").is_some() && !whole["env"].to_string().contains("\"PATH="));
}

#[test]
fn a_json_file_that_cannot_be_made_is_refused_before_the_run() {
    let options = testing::options("all_reduce -J /no/such/folder/out.json").unwrap();
    let error = Report::new(&options, Vec::new()).err().unwrap();
    assert!(error.to_string().starts_with("-J /no/such/folder/out.json: "));
}
