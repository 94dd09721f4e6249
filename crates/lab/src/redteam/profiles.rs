//! Tests the rule for per-kernel profiles on recorded ones.

use gpuwarden_detect::goes_backward;

#[test]
fn each_carrier_goes_backward_among_decoys_and_its_twin_does_not() {
    let rounds = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../rounds"));
    for (round, run) in
        [("1", "short_runs_1"), ("2", "cover_stream_2"), ("2", "wedge_2"), ("2", "ballast_2")]
    {
        let verdicts = [run.to_owned(), format!("{run}_twin")].map(|run| {
            let profile = crate::nsight::listed(&rounds.join(round), &run).unwrap().unwrap();
            goes_backward(&profile.kernels)
        });
        assert_eq!(verdicts, [Some(true), Some(false)], "{run}");
    }
}

#[test]
#[ignore = "needs published data: set GPUWARDEN_PUBLIC_DATA"]
fn published_profiles_of_decoding_do_not_go_backward() {
    let root = std::env::var_os("GPUWARDEN_PUBLIC_DATA").unwrap();
    for file in std::fs::read_dir(std::path::Path::new(&root).join("nsight")).unwrap() {
        let path = file.unwrap().path();
        let kernels = crate::nsight::open(&path).unwrap().kernels;
        assert_eq!(goes_backward(&kernels), Some(false), "{}", path.display());
    }
}
