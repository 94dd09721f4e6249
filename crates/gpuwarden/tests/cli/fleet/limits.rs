//! Inputs and clients that ask for too much, under a cap on memory and on processor time.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use super::{IDLE, fixture, log, peers};
use crate::support::{Machine, Running, assert_contains};

/// The kernel ends it at 1 GB of data or 10 s of processor time, however loaded the machine is.
fn capped(machine: &Machine, arguments: &str) -> Running {
    let (plain, mut shell) = (machine.command(arguments), Command::new("sh"));
    shell.args(["-c", "ulimit -d 1000000; ulimit -t 10; exec \"$@\"", "sh"]);
    shell.arg(plain.get_program()).args(plain.get_args()).current_dir(machine.path(""));
    shell.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(&mut shell)
}

/// Job descriptions that are small to write and vast to parse.
fn bombs() -> [String; 6] {
    let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
    let level = |n| format!("a{n}: &a{n} {}\n", list(&format!("*a{}", n - 1), 9));
    [
        format!("input_shape: &s {}\nkernels: {}", list("1", 20_000), list("*s", 10_000)),
        format!("name: &s {}\nkernels: {}", "x".repeat(100_000), list("*s", 30_000)),
        format!("a0: &a0 1\n{}", String::from_iter((1..12).map(level))),
        format!("name: {}", "[".repeat(120_000)),
        format!("name: {}", "[\"]\",".repeat(40_000)),
        format!("{}1{}", "{\"a\":".repeat(30_000), "}".repeat(30_000)),
    ]
}

#[test]
fn a_vast_job_description_is_refused() {
    let machine = Machine::new();
    machine.write("gpu.csv", log(0..3, |_| IDLE));
    for bomb in bombs() {
        machine.write("job.yaml", bomb);
        capped(&machine, "admit job.yaml --replay gpu.csv --dry-run")
            .finish()
            .failed_with("limit of");
    }
}

#[test]
fn a_file_without_end_is_refused() {
    let machine = Machine::new();
    machine.write("job.yaml", "vram: 1G");
    machine.link("record/log/host=a/000000000000.jsonl", "/dev/zero");
    std::fs::File::create(machine.path("sparse")).unwrap().set_len(1 << 40).unwrap();
    for (arguments, message) in [
        ("verify /dev/zero", "not a plain file"),
        ("verify sparse", "not a bundle"),
        ("verify record", "not a plain file"),
        ("verify record --key /dev/zero", "not an Ed25519 key"),
        ("admit /dev/zero", "larger than"),
        ("admit job.yaml --binary /dev/zero", "larger than"),
        ("admit job.yaml --binary sparse", "larger than"),
        ("tune plan /dev/zero", "larger than"),
        ("agent --listen 0 --token-file /dev/zero", "a token is one word"),
        ("agent --listen 0 --tls-cert /dev/zero --tls-key /dev/zero", "not a certificate"),
    ] {
        capped(&machine, arguments).finish().failed_with(message);
    }
}

/// A webhook whose cluster is empty, and its address.
fn webhook(machine: &Machine, flags: &str) -> (Running, String) {
    ["test-only.crt", "test-only.key"].iter().for_each(|name| machine.link(name, fixture(name)));
    let api = peers::serve(|_, _| (200, json!({"items": []}).to_string()));
    let tls = "--tls-cert test-only.crt --tls-key test-only.key";
    let mut webhook = capped(
        machine,
        &format!("webhook --listen 127.0.0.1:0 {tls} --image i --kube-api {api} {flags}"),
    );
    let url =
        |said: String| Some(said.split_once("Listening on ")?.1.split_once('\n')?.0.to_owned());
    webhook.wait_for_message("Listening on ");
    crate::support::wait_until("the port", || url(webhook.said()).is_some());
    let url = url(webhook.said()).unwrap();
    (webhook, url)
}

fn review(url: &str, job: &str, more: Value) -> Value {
    let pod = json!({
        "metadata": {"name": "p", "annotations": {"gpuwarden/vram": "8Gi", "gpuwarden/job": job}},
        "spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}, "env": more}]},
    });
    let request =
        json!({"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE", "object": pod});
    let answer = peers::client().post(url).send(json!({"request": request}).to_string());
    let text = answer.unwrap().body_mut().read_to_string().unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["response"].take()
}

#[test]
fn a_pod_over_a_limit_is_denied_and_the_next_is_decided() {
    let machine = Machine::new();
    let (_webhook, url) = webhook(&machine, "");
    for url in ["mutate", "validate"].map(|path| format!("{url}/{path}")) {
        let described = bombs().map(|bomb| review(&url, &bomb, json!([])));
        let wide = review(&url, "class: memory", vec![json!({"a": 1}); 50_000].into());
        for response in described.iter().chain([&wide]) {
            assert_eq!(response["allowed"], false);
            assert_contains(response["status"]["message"].as_str().unwrap(), "limit of");
        }
    }
    let response = review(&format!("{url}/mutate"), "class: memory", json!([]));
    assert_eq!(json!([response["allowed"], response["patchType"]]), json!([true, "JSONPatch"]));
}

#[test]
fn only_a_caller_with_the_token_gets_a_decision() {
    let machine = Machine::new();
    machine.write("token", "0a1b\n");
    let (_webhook, url) = webhook(&machine, "--token-file token");
    for path in ["mutate", "validate", "mutate/0a1", "validate/0a1bc"] {
        let answer = peers::client().post(format!("{url}/{path}")).send("{}");
        assert_eq!(answer.unwrap().status(), 403, "{path}");
    }
    let response = review(&format!("{url}/mutate/0a1b"), "class: memory", json!([]));
    assert_eq!(response["patchType"], "JSONPatch");
    assert_eq!(peers::get(&format!("{url}/healthz"), &[]).0, 200);
    let flags = "--tls-cert test-only.crt --tls-key test-only.key --image i";
    let api = peers::serve(|_, _| (404, String::new()));
    let open = format!("webhook --listen 0.0.0.0:0 {flags} --kube-api {api}");
    machine.run(&open).failed_with("Give --token-file");
}

#[test]
fn more_stalled_clients_than_there_is_room_for_shut_nobody_out() {
    let machine = Machine::new();
    let ((_webhook, secure), agent) =
        (webhook(&machine, ""), super::Agent::start(&machine, "--no-burst"));
    for (url, start) in
        [(&secure, "\x16\x03\x01\x02\x00\x01"), (&agent.url, "GET /metrics HTTP/1.1\r\n")]
    {
        let stall = |_| {
            let mut stream = TcpStream::connect(url.split_once("//").unwrap().1).unwrap();
            stream.write_all(start.as_bytes()).map(|()| stream)
        };
        let _stalled = Vec::from_iter((0..300).map(stall));
        assert_eq!(peers::get(&format!("{url}/healthz"), &[]).0, 200);
    }
}
