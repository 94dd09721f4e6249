//! The requests that the lanes carry.

use gpuwarden_remote_shim::wire::{Call, Field, Reply, Request, dnn, lt};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::decoder::{mutate, rounds};
use crate::frames;

fn launch() -> Request {
    let (grid, block, parameters) = ([4, 5, 6], [7, 8, 9], vec![0xaa, 0xbb]);
    Request {
        ticket: 1,
        call: Call::Launch {
            stream: 2,
            function: 3,
            grid,
            block,
            shared_bytes: 10,
            parameters,
            attributes: Vec::new(),
        },
    }
}

#[test]
fn version_2_keeps_its_bytes() {
    let launch_bytes = "3f000000 0100000000000000 0f 0200000000000000 0300000000000000 \
        040000000500000006000000 070000000800000009000000 0a000000 02000000aabb 00000000";
    assert_eq!(hex::encode(launch().frame()), launch_bytes.replace(' ', ""));
    let reply = Reply { ticket: 1, status: 2, words: vec![3], text: "A".into() };
    let reply_bytes = "1d000000 0100000000000000 02000000 010000000300000000000000 0100000041";
    assert_eq!(hex::encode(reply.frame()), reply_bytes.replace(' ', ""));
}

#[test]
fn a_fuzzed_request_is_refused_or_has_only_that_spelling() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in 0..rounds() * 200 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut bytes = launch().frame().split_off(4);
        mutate(&mut bytes, &mut rng);
        bytes.iter_mut().skip(8).take(1).for_each(|tag| *tag = rng.random_range(0..48));
        if let Some(request) = Request::decode(&bytes) {
            assert_eq!(request.frame()[4..], bytes, "seed {seed}");
            kinds.insert(request.call.name());
        }
    }
    assert!(kinds.len() > 20, "{kinds:?}");
}

#[test]
fn a_fuzzed_library_call_is_refused_or_has_only_that_spelling() {
    let attributes = vec![lt::Attribute { name: 8, value: vec![1; 8] }];
    let operation = lt::Descriptor { arguments: [68, 0, 0, 0], attributes };
    let problem = lt::Problem { layouts: Default::default(), operation: operation.clone() };
    let pack = dnn::Pack { ids: vec![1, 2], words: vec![3, 4], workspace: 5 };
    let tensors = vec![dnn::Tensor { data_type: 0, dimensions: vec![[2, 1]; 4] }];
    let calls = [
        Call::LoadCachedModule { module: 1, digest: [7; 32] },
        Call::MatmulHeuristic { handle: 1, problem, preference: operation, count: 1 },
        Call::Dnn { stream: 0, handle: 1, routine: "a".into(), words: vec![1], tensors },
        Call::GetDescriptor { descriptor: 1, name: 2, kind: 15, room: 1, targets: vec![3] },
        Call::Execute { stream: 0, handle: 1, plan: 2, pack },
    ];
    for call in calls {
        let (frame, mut outcomes) = (Request { ticket: 1, call }.frame(), [0; 2]);
        for seed in 0..rounds() * 10 {
            let mut bytes = frame[4..].to_vec();
            mutate(&mut bytes, &mut ChaCha8Rng::seed_from_u64(seed));
            let request = Request::decode(&bytes);
            outcomes[usize::from(request.is_some())] += 1;
            assert!(request.is_none_or(|request| request.frame()[4..] == bytes), "seed {seed}");
        }
        assert!(outcomes.iter().all(|count| *count > 0), "{outcomes:?}");
    }
}

#[test]
fn an_oversized_or_short_frame_is_an_error() {
    let read = |bytes: &[u8]| frames::message::<Request>(&mut &*bytes).map_err(|e| e.to_string());
    let frame = launch().frame();
    assert_eq!(read(&frame), Ok(launch()));
    assert!(read(&frame[..frame.len() - 1]).is_err());
    assert!(read(&[0xff; 8]).unwrap_err().contains("over the limit"));
}
