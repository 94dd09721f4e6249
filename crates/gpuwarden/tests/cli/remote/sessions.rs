//! Who is served, and how a connection ends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use super::{Served, listening};
use crate::support::{Running, assert_contains, wait_until};

const RECORD_BYTES: u64 = 16 << 10;
/// What the handshake takes, up and down.
const HANDSHAKE_BYTES: [u64; 2] = [121, 69];

fn is_alive(process: &str) -> bool {
    std::fs::read_to_string(Path::new("/proc").join(process).join("stat"))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

fn waiting(served: &Served) -> Running {
    let mut client = served.start("--profile unpaced -- ./program wait");
    client.wait_for_message("waiting");
    client
}

#[test]
fn strangers_at_either_end_are_refused_before_any_cuda_call() {
    let mut served = Served::new("");
    served
        .start("--key other.key -- touch ran")
        .finish()
        .failed_with("does not know this client's key");
    served.server.wait_for_message("refused x25519:");
    let wrong = served.start("--server-key client.pub -- touch ran");
    wrong.finish().failed_with("not the one that the client pinned");
    let mut browser = TcpStream::connect(&served.address).unwrap();
    browser.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    served.server.wait_for_message("does not speak gpuwarden's remoting protocol");
    assert!(served.workers().is_empty() && !served.machine.path("ran").exists());
    served.play("init").succeeded();
}

#[test]
fn each_client_has_a_process_that_ends_with_its_connection() {
    let mut served = Served::new("--max-clients 2");
    let (first, second) = (waiting(&served), waiting(&served));
    served.play("init").failed_with("as many clients as it allows");
    let workers = served.workers();
    assert!(workers.len() == 2 && workers[0] != workers[1]);

    first.end_with(Signal::KILL);
    served.server.wait_for_message("cut before its last record");
    assert!(!is_alive(&workers[0]) && is_alive(&workers[1]));
    served.machine.write("go", "");
    second.finish().succeeded();
    served.server.wait_for_message("ended after");
    assert!(!is_alive(&workers[1]));
    served.play("init").succeeded();
}

#[test]
fn a_server_that_dies_takes_its_workers_along_and_fails_the_run() {
    let served = Served::new("");
    let client = waiting(&served);
    served.server.signal(Signal::KILL);
    let run = client.finish().failed_with("cut before its last record");
    assert_contains(&run.stderr, "the connection to the remote GPU has ended");
    wait_until("the worker's end", || !is_alive(&served.workers()[0]));
}

#[test]
fn every_connection_carries_whole_steps_of_records_even_if_its_worker_crashes() {
    let served = Served::new("");
    let relay = format!(
        "remote relay --server {} --round-trip 10ms --json --reads reads.csv",
        served.address
    );
    let (relay, address) = listening(&served.machine, &relay);
    for (scene, printed) in [("runtime", ""), ("refuse", "701\n"), ("crash", "46\n")] {
        let flags = format!("--server {address} --profile light --length-step 400ms");
        assert_eq!(
            served.start(&format!("{flags} -- ./program {scene}")).finish().succeeded().stdout,
            printed
        );
    }
    // The relay reports a connection just after its client has gone, so one more comes last.
    served
        .start(&format!("--server {address} --profile light --length-step 400ms -- true"))
        .finish()
        .succeeded();
    let lines = relay.end_with(Signal::TERM).stdout;
    assert!(lines.lines().count() >= 3, "{lines}");
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    let reads = served.machine.read("reads.csv");
    let sizes = reads.lines().filter_map(|read| read.split_once(",up,")?.1.parse::<u64>().ok());
    let mut totals = sizes.scan(0, |total, bytes| {
        *total += bytes;
        Some(*total)
    });
    assert!(totals.any(|total| first["up_bytes"] == total));
    for line in lines.lines() {
        let traffic: Value = serde_json::from_str(line).unwrap();
        let [up, down] = ["up_bytes", "down_bytes"].map(|key| traffic[key].as_u64().unwrap());
        // A step is 100 records, and the server's steps end 50 later.
        assert_eq!(up % (100 * RECORD_BYTES), HANDSHAKE_BYTES[0]);
        assert_eq!(down % (100 * RECORD_BYTES), HANDSHAKE_BYTES[1] + 50 * RECORD_BYTES);
    }
}

#[test]
fn one_changed_bit_on_the_way_fails_the_run() {
    let served = Served::new("");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("--server {} --profile light", listener.local_addr().unwrap());
    let run = served.start(&format!("{flags} -- ./program wait"));
    let (client, server) =
        (listener.accept().unwrap().0, TcpStream::connect(&served.address).unwrap());
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &client, &mut &server).and(server.shutdown(Shutdown::Both)));
        io::copy(&mut (&server).take(HANDSHAKE_BYTES[1] + 9 * RECORD_BYTES + 99), &mut &client)
            .unwrap();
        let mut byte = [0];
        (&server).read_exact(&mut byte).unwrap();
        (&client).write_all(&[byte[0] ^ 1]).unwrap();
        let _ = io::copy(&mut &server, &mut &client);
    });
    run.finish().failed_with("record 10 fails its check");
}

#[test]
fn the_program_is_kept_off_the_senders_core() {
    let cores = thread::available_parallelism().unwrap().get();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = |status: &str| status.split_once("Cpus_allowed_list:\t").unwrap().1.to_owned();
    let first = |status: &str| list(status).split(['-', ',', '\n']).next().unwrap().to_owned();
    let flags = format!("--sender-core {} --length-step 10ms", first(&status));
    let served = Served::new("");
    let run = served.start(&format!("{flags} -- cat /proc/self/status")).finish();
    match run.status {
        Some(0) => assert_ne!(first(&run.stdout), first(&status)),
        _ => assert!(cores == 1 && run.stderr.contains("one of two or more"), "{run:?}"),
    }
}

#[test]
fn the_commands_status_is_passed_on_and_padding_can_be_cut_short() {
    let served = Served::new("");
    served.start("--profile unpaced -- false").finish().exited(1);
    served.start("--profile unpaced -- ./missing").finish().failed_with("cannot run ./missing");

    let mut client = served.start("--profile light --length-step 1h -- ./program wait");
    client.wait_for_message("waiting");
    wait_until("the warning", || {
        client.signal(Signal::TERM);
        client.said().contains("cut short")
    });
    client.finish().exited(128 + 15);
}

#[test]
fn silent_strangers_shut_no_client_out() {
    let served = Served::new("");
    let _silent =
        Vec::from_iter((0..100).map(|_| std::net::TcpStream::connect(&served.address).unwrap()));
    served.start("--profile unpaced -- true").finish().succeeded();
}
