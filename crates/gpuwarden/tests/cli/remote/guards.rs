//! Requests that the shim never sends, given straight to a worker.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use gpuwarden_remote_shim::wire::dnn::{Answer, Pack, Tensor, attribute, descriptor, element};
use gpuwarden_remote_shim::wire::lt::{Attribute, Descriptor, Problem};
use gpuwarden_remote_shim::wire::status::{
    INVALID_HANDLE, INVALID_VALUE, NOT_FOUND, NOT_SUPPORTED,
};
use gpuwarden_remote_shim::wire::{Call, Field, LaunchAttribute, Reply, Request};

use crate::support::Machine;

const HANDLE: u64 = 1;
const TENSOR: u64 = 2;
const PLAN: u64 = 3;
const UNKNOWN: u64 = 99;

struct Worker {
    lanes: [UnixStream; 2],
    process: Child,
    _machine: Machine,
}

impl Worker {
    /// It has a handle of each library, and two descriptors of cuDNN's.
    fn start() -> Self {
        let machine = super::machine();
        let [(commands, stdin), (bulk, stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        let mut command =
            machine.command("remote worker --cublas lib/libcuda.so.1 --cudnn lib/libcuda.so.1");
        let process =
            command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout)).spawn().unwrap();
        let mut worker = Self { lanes: [commands, bulk], process, _machine: machine };
        worker.expect([
            (Call::CreateBlas { handle: HANDLE }, 0),
            (Call::CreateDnn { handle: HANDLE }, 0),
            (Call::CreateDescriptor { descriptor: TENSOR, kind: descriptor::TENSOR }, 0),
            (Call::CreateDescriptor { descriptor: PLAN, kind: descriptor::EXECUTION_PLAN }, 0),
        ]);
        worker
    }

    fn ask(&mut self, call: Call) -> Reply {
        let (commands, mut length) = (&mut self.lanes[0], [0; 4]);
        commands.write_all(&Request { ticket: 1, call }.frame()).unwrap();
        commands.read_exact(&mut length).unwrap();
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        commands.read_exact(&mut bytes).unwrap();
        Reply::decode(&bytes).unwrap()
    }

    fn expect<const N: usize>(&mut self, cases: [(Call, i32); N]) {
        for (call, status) in cases {
            assert_eq!(self.ask(call.clone()).status, status, "{call:?}");
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_launch_takes_only_attributes_that_are_numbers() {
    let (mut worker, ptx) = (Worker::start(), b".version 8.0 .entry idle()");
    worker.lanes[1].write_all(&ptx.to_vec().frame()[4..]).unwrap();
    let launch = |id| Call::Launch {
        stream: 0,
        function: 2,
        grid: [1; 3],
        block: [1; 3],
        shared_bytes: 0,
        parameters: vec![],
        attributes: vec![LaunchAttribute { id, value: [1; 3] }],
    };
    worker.expect([
        (Call::LoadModule { module: 1 }, 0),
        (Call::FindFunction { module: 1, function: 2, name: "idle".into() }, 0),
        (launch(4), 0),
        (launch(7), INVALID_VALUE),
        (Call::SetCacheConfig { function: UNKNOWN, config: 1 }, INVALID_HANDLE),
        (Call::LoadCachedModule { module: 3, digest: [0; 32] }, NOT_FOUND),
    ]);
}

#[test]
fn cublaslt_gets_no_unknown_handle_and_no_address_on_the_host() {
    let heuristic = |handle, count, name, bytes| {
        let attributes = vec![Attribute { name, value: vec![0; bytes] }];
        let operation = Descriptor { attributes, ..Descriptor::default() };
        let problem = Problem { operation, layouts: Default::default() };
        Call::MatmulHeuristic { handle, problem, preference: Descriptor::default(), count }
    };
    let matmul = |stream, algorithms| Call::Matmul {
        stream,
        handle: HANDLE,
        problem: Problem { operation: Descriptor::default(), layouts: Default::default() },
        factors: [[0; 2]; 2],
        addresses: [0; 5],
        workspace_bytes: 0,
        algorithm: vec![[0; 8]; algorithms],
    };
    Worker::start().expect([
        (heuristic(HANDLE, 1, 8, 8), 0),
        (heuristic(UNKNOWN, 1, 8, 8), INVALID_HANDLE),
        (heuristic(HANDLE, u32::MAX, 8, 8), INVALID_VALUE),
        (heuristic(HANDLE, 1, 38, 8), INVALID_VALUE),
        (heuristic(HANDLE, 1, 8, 9), INVALID_VALUE),
        (matmul(UNKNOWN, 1), INVALID_HANDLE),
        (matmul(0, 2), INVALID_VALUE),
    ]);
}

#[test]
fn cudnns_backend_gets_no_unknown_handle_and_no_short_array() {
    let set = |name, kind, values: &[u8]| Call::SetDescriptor {
        descriptor: TENSOR,
        name,
        kind,
        values: values.into(),
    };
    let get = |kind, room, targets: &[u64]| Call::GetDescriptor {
        descriptor: PLAN,
        name: 402,
        kind,
        room,
        targets: targets.into(),
    };
    let execute = |plan, ids| Call::Execute {
        stream: 0,
        handle: HANDLE,
        plan,
        pack: Pack { ids, ..Pack::default() },
    };
    let (mut worker, unknown) = (Worker::start(), UNKNOWN.to_le_bytes());
    worker.expect([
        (set(906, element::INT64, &unknown), 0),
        (set(906, element::INT64, &unknown[1..]), INVALID_VALUE),
        (set(906, element::INT64, &[0; 40 << 10]), INVALID_VALUE),
        (set(906, 77, &unknown), INVALID_VALUE),
        (set(906, element::VOID_PTR, &unknown), INVALID_VALUE),
        (set(906, element::HANDLE, &unknown), INVALID_HANDLE),
        (set(906, element::BACKEND_DESCRIPTOR, &unknown), INVALID_HANDLE),
        (set(attribute::EXECUTION_PLAN_JSON_REPRESENTATION, element::CHAR, b"{}"), INVALID_VALUE),
        (get(element::BACKEND_DESCRIPTOR, 1, &[UNKNOWN]), INVALID_HANDLE),
        (get(element::BACKEND_DESCRIPTOR, 2, &[TENSOR]), INVALID_VALUE),
        (get(element::INT64, u64::MAX, &[]), INVALID_VALUE),
        (get(element::HANDLE, 1, &[]), INVALID_VALUE),
        (execute(TENSOR, vec![]), INVALID_VALUE),
        (execute(PLAN, vec![1]), INVALID_VALUE),
        (execute(UNKNOWN, vec![]), INVALID_HANDLE),
        (Call::DestroyDescriptor { descriptor: TENSOR }, 0),
        (Call::DestroyDescriptor { descriptor: TENSOR }, INVALID_HANDLE),
    ]);
    let answer = Answer::decode(&worker.ask(get(element::INT64, 1, &[])).text).unwrap();
    assert_eq!((answer.status, &answer.message[..]), (2000, &b"it is not finalized"[..]));
}

#[test]
fn cudnns_routines_get_only_the_tensors_that_came_with_them() {
    let call = |routine: &str, words: &[u64], rank| {
        let tensors = vec![Tensor { data_type: 0, dimensions: vec![[2, 1]; rank] }];
        Call::Dnn {
            stream: 0,
            handle: HANDLE,
            routine: routine.into(),
            words: words.into(),
            tensors,
        }
    };
    let size = "cudnnGetBatchNormalizationTrainingExReserveSpaceSize";
    Worker::start().expect([
        (call(size, &[0, 0, 0, 1, 0], 4), 0),
        (call(size, &[0, 0, 0, 1], 4), INVALID_VALUE),
        (call(size, &[0, 0, 0, 2, 0], 4), INVALID_VALUE),
        (call(size, &[0, 0, 1, 1, 0], 4), INVALID_VALUE),
        (call(size, &[0, 0, 0, 1, 0], 9), INVALID_VALUE),
        (call("cudnnDestroy", &[], 4), NOT_SUPPORTED),
    ]);
}
