//! `demo`, on a machine without a driver.

use gpuwarden_detect::Class;

use crate::support::{Machine, assert_contains, assert_true_of, gpus};

#[test]
fn the_tour_shows_verdicts_and_a_backward_pass() {
    let text = Machine::with(&["not-loaded"]).run("demo").succeeded().stdout;
    ["VERDICT", "training━", "backward─", "stand-in"]
        .iter()
        .for_each(|part| assert_contains(&text, part));
}

#[test]
fn its_recordings_can_be_written_out_and_give_the_same_verdicts() {
    let machine = Machine::with(&["not-loaded"]);
    let shown = machine.run("demo --json --out tour").succeeded().json();
    assert_true_of(&shown["gpus"][0], Class::Training);
    let files =
        gpus(&shown, "source").into_iter().map(|name| format!("tour/{}", name.as_str().unwrap()));
    let again = machine.run(&format!("classify --json {}", Vec::from_iter(files).join(" ")));
    assert_eq!(gpus(&again.succeeded().json(), "probabilities"), gpus(&shown, "probabilities"));
}

#[test]
fn it_replaces_no_file_of_the_users() {
    let machine = Machine::with(&["not-loaded"]);
    machine.write("sha256d.parquet", "mine");
    machine.run("demo --out .").failed_with("sha256d.parquet");
    assert_eq!(machine.read("sha256d.parquet"), "mine");
}
