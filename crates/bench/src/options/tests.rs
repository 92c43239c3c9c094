use super::*;
use crate::testing::options;

fn sizes(flags: &str) -> Vec<usize> {
    let sizes = options(&format!("all_reduce {flags}")).unwrap().sizes;
    assert_eq!(sizes.len(), sizes.iter().count());
    sizes.iter().collect()
}

#[test]
fn sizes_follow_nccl_tests() {
    assert_eq!(sizes(""), [32 << 20]);
    assert_eq!(sizes("-b 1M -e 3.5M"), [1 << 20, 2 << 20, 3 << 20]);
    assert_eq!(sizes("-b8 -e1k -f 8"), [8, 64, 512]);
    assert_eq!(sizes("--minbytes 10 --maxbytes=30 --stepbytes 10 --stepfactor 1"), [10, 20, 30]);
    assert_eq!(sizes("-b 0 -e 4 -f 2"), [0, 1, 2, 4]);
    assert_eq!(sizes("-b 1 -b 1G -e 1g"), [1 << 30]);
}

#[test]
fn long_forms_mean_the_same_as_short() {
    let short = "-n 5 -w 6 -m 2 -N 3 -c 4 -o max -d half -r -1 -g 2 -t 3 -p 1 -z 2 -y 1 -a 3 -T 0 \
                 -C 1 -R 2 -I 1 -K 1 -S 1 -u 0x10 -J out.json";
    let long = "--iters 5 --warmup_iters 6 --agg_iters 2 --run_cycles 3 --check 4 --op max \
                --datatype half --root all --ngpus 2 --nthreads 3 --parallel_init 1 --blocking 2 \
                --stream_null 1 --average 3 --timeout 0 --report_cputime 1 --local_register 2 \
                --per_iter_timing 1 --per_iter_skip 1 --report_timestamps 1 --unalign 16 \
                --output_file out.json --cudagraph 0";
    let [short, long] = [short, long].map(|flags| options(&format!("reduce {flags}")).unwrap());
    assert_eq!(short, long);
    assert_eq!((short.roots, short.timeout, short.ranks_per_process()), (Roots::All, None, 6));
    let sent = serde_json::to_string(&short).unwrap();
    assert_eq!(serde_json::from_str::<Options>(&sent).unwrap(), short);
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    for (line, named) in [
        ("all_reduce -x 1", "--cta_policy"),
        ("all_reduce -D 1", "--device_implementation"),
        ("all_reduce -V 8", "--device_cta_count"),
        ("all_reduce -M 1", "--memory"),
        ("all_reduce -b 64M", "-b is above -e"),
        ("all_reduce -b 8X", "a size such as"),
        ("all_reduce -e 1e30", "that much memory"),
        ("all_reduce -b 8 -i 0", "-i 0"),
        ("all_reduce -n 0", "above 0"),
        ("all_reduce -d float128", "bfloat16"),
        ("all_reduce -G 1 -I 1", "-I cannot"),
        ("all_reduce -I 1 -K 20", "-K must be below -n"),
        ("all_reduce --duration soon", "a time such as"),
        ("all_reduce -J out.txt", ".json"),
        ("NCCL_TESTS_SPLIT=MOD0 all_reduce", "NCCL_TESTS_SPLIT=MOD0"),
        ("NCCL_TESTS_MIN_BW=fast all_reduce", "NCCL_TESTS_MIN_BW=fast"),
        ("NCCL_TESTS_ALLTOALLV_MATRIX_FILE=/no/such alltoallv", "No such file"),
    ] {
        let error = options(line).unwrap_err();
        assert!(error.contains(named), "{line}: {error}");
    }
}

#[test]
fn splits_follow_nccl_tests() {
    for (variable, groups) in [
        ("SPLIT_MASK=0x5", [0, 1, 0, 1, 4, 5]),
        ("SPLIT=and0b10", [0, 0, 2, 2, 0, 0]),
        ("SPLIT=|1", [1, 1, 3, 3, 5, 5]),
        ("SPLIT=MOD3", [0, 1, 2, 0, 1, 2]),
        ("SPLIT=/0x4", [0, 0, 0, 0, 1, 1]),
    ] {
        let split = options(&format!("NCCL_TESTS_{variable} all_reduce")).unwrap().split.unwrap();
        assert_eq!([0, 1, 2, 3, 4, 5].map(|process| split.group(process)), groups, "{variable}");
    }
}

#[test]
fn programs_are_known_by_name() {
    assert_eq!(Collective::from_program_name("all_reduce_perf"), Some(Collective::AllReduce));
    assert_eq!(Collective::from_program_name("alltoallv_perf_mpi"), Some(Collective::Alltoallv));
    assert_eq!(Collective::from_program_name("ringmedic"), None);
}
