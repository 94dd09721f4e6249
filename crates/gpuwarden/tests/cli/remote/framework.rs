//! What frameworks need: calls that do not wait, cached kernels, cuBLASLt and cuDNN.

use std::fs;

use super::Served;
use crate::support::{Finished, assert_contains};

const LIBRARIES: &str = "--cublas lib/libcuda.so.1 --cudnn lib/libcuda.so.1";

fn play(served: &Served, flags: &str, scene: &str) -> Finished {
    served.start(&format!("{flags} --log-waits --profile unpaced -- ./framework {scene}")).finish()
}

/// Plays a scene, which must wait for replies, but not in its steady part.
fn play_steadily(served: &Served, scene: &str) -> String {
    let said = play(served, "", scene).succeeded().stderr;
    assert_contains(&said, "waiting for Describe");
    assert_contains(&said, "steady\nover\n");
    said
}

#[test]
fn events_are_polled_without_a_wait_and_never_end_early() {
    play_steadily(&Served::new(""), "events");
}

#[test]
fn synchronizing_after_an_upload_keeps_its_order_without_a_wait() {
    play_steadily(&Served::new(""), "uploads");
}

#[test]
fn a_kernels_settings_are_asked_once_and_a_launch_keeps_its_attributes() {
    let served = Served::new("");
    assert_contains(
        &play_steadily(&served, "launches"),
        "a launch with attribute 7 is not supported",
    );
    assert_eq!(served.machine.read("attributes"), "4: 2 1 1\n6: 1 0 0\n");
}

#[test]
fn cublaslt_waits_once_for_each_shape_even_if_it_is_refused() {
    play_steadily(&Served::new(LIBRARIES), "lt");
}

#[test]
fn cudnn_is_read_ahead_and_takes_scalars_from_the_client() {
    let served = Served::new(LIBRARIES);
    let said = play_steadily(&served, "dnn");
    assert_eq!(served.machine.read("scalars"), "0.5\n0.25\n");
    assert_contains(&said, "cudnnRNNForward is not supported");
    assert_contains(&said, "an earlier cudnnBackendExecute failed with status 2000");
}

#[test]
fn a_server_without_cudnn_says_so_to_the_client() {
    let run = play(&Served::new("--cudnn client.pub"), "", "dnn").exited(9);
    assert_contains(&run.stderr, "the server has no cuDNN. Give `remote serve` --cudnn");
}

#[test]
fn an_image_crosses_once_for_each_client() {
    let machine = super::machine();
    let other = machine.run("remote key --key other.key").succeeded().stdout;
    let served = Served::new(&format!("--allow {other}"));
    let key = format!("--key {}", machine.path("other.key").display());
    let crosses =
        |flags: &str| play(&served, flags, "image").succeeded().stderr.contains("for LoadModule");
    assert_eq!(["", "", &key, &key].map(crosses), [true, false, true, false]);
    assert_eq!(fs::read_dir(served.machine.path("images")).unwrap().count(), 2);
}

#[test]
fn without_a_cache_an_image_crosses_every_time() {
    let served = Served::new("--no-image-cache");
    for _ in 0..2 {
        assert_contains(&play(&served, "", "image").succeeded().stderr, "for LoadModule");
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let mut served = Served::new("");
    served.machine.write("images", "");
    play(&served, "", "image").succeeded();
    served.server.wait_for_message("Cannot keep kernels in");
}
