//! Answers that depend only on the question, so that each costs one round trip in all.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::Gpu;
use crate::wire::status::BLAS;
use crate::wire::{Call, Field, Outcome};

/// A program whose shapes keep changing starts afresh at this many.
const MAX_ANSWERS: usize = 16 << 10;
/// `CUBLAS_STATUS_NOT_SUPPORTED`, after which programs try another way, on every step.
const REFUSED: i32 = BLAS + 15;

#[derive(Default)]
pub(super) struct Memo(BTreeMap<Vec<u8>, Outcome<Vec<u64>>>);

impl Gpu {
    /// Asks, unless the same has been asked before.
    pub(crate) fn recall(&mut self, call: Call) -> Outcome<Vec<u64>> {
        self.recall_as(call.frame(), call)
    }

    /// Asks, unless something with the same key has been asked before.
    pub(crate) fn recall_as(&mut self, key: Vec<u8>, call: Call) -> Outcome<Vec<u64>> {
        if let Some(answer) = self.memo.0.get(&key) {
            return answer.clone();
        }
        let answer = self.link.ask(call).map(|reply| reply.words);
        if matches!(answer, Ok(_) | Err(REFUSED)) {
            if self.memo.0.len() >= MAX_ANSWERS {
                self.memo.0.clear();
            }
            self.memo.0.insert(key, answer.clone());
        }
        answer
    }

    /// Makes a call that may be refused. It waits only if none with the same key has worked yet.
    pub(crate) fn try_once(&mut self, key: Vec<u8>, call: Call) -> Outcome {
        match self.memo.0.get(&key) {
            Some(Ok(_)) => self.link.post(call),
            _ => self.recall_as(key, call).map(drop),
        }
    }
}
