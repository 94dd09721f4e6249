//! A device for the leak test on a machine with no GPU. It holds memory and takes as long as the
//! network's kernel would at a fixed cost for each inked pixel, but computes nothing.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use gpuwarden_remote_shim::wire::status::{INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY};
use gpuwarden_remote_shim::wire::{Call, Field, Outcome, Reply};

use super::device::{Device, Failure, words};

const PIXEL_TIME: Duration = Duration::from_micros(5);
const MEMORY_BYTES: u64 = 64 << 20;
const FIRST_ADDRESS: u64 = 1 << 40;

#[derive(Default)]
pub(super) struct Simulated {
    blocks: BTreeMap<u64, Vec<u8>>,
    used_bytes: u64,
    busy_until: Option<Instant>,
}

impl Simulated {
    fn memory(&mut self, address: u64, bytes: u64) -> Outcome<&mut [u8]> {
        let (start, block) = self.blocks.range_mut(..=address).next_back().ok_or(INVALID_VALUE)?;
        let rest = block.get_mut((address - start) as usize..);
        rest.and_then(|rest| rest.get_mut(..bytes as usize)).ok_or(INVALID_VALUE)
    }

    /// The kernel's blocks take the pixels in turn, and it ends with the one that has most ink.
    fn launch(&mut self, blocks: usize, mut parameters: &[u8]) -> Outcome {
        let pixels = u64::take(&mut parameters).ok_or(INVALID_VALUE)?;
        let count = parameters.last_chunk().map(|count| u32::from_le_bytes(*count));
        let pixels = self.memory(pixels, count.ok_or(INVALID_VALUE)?.into())?;
        let ink = |block| pixels.iter().skip(block).step_by(blocks).filter(|p| **p != 0).count();
        let most = (0..blocks.min(pixels.len())).map(ink).max().unwrap_or(0);
        let start = self.busy_until.into_iter().fold(Instant::now(), Instant::max);
        self.busy_until = Some(start + PIXEL_TIME * most as u32);
        Ok(())
    }
}

impl Device for Simulated {
    fn run(&mut self, call: Call, data: &mut Vec<u8>) -> Result<Reply, Failure> {
        match call {
            Call::Describe {} => return Ok(Reply { text: "simulated".into(), ..Reply::default() }),
            Call::LoadModule { .. } | Call::FindFunction { .. } => {}
            Call::Allocate { bytes } if bytes <= MEMORY_BYTES - self.used_bytes => {
                let address = FIRST_ADDRESS + self.used_bytes;
                self.used_bytes += bytes;
                self.blocks.insert(address, vec![0; bytes as usize]);
                return Ok(words([address]));
            }
            Call::Allocate { .. } => return Err(OUT_OF_MEMORY.into()),
            Call::Upload { address, .. } => {
                self.memory(address, data.len() as u64)?.copy_from_slice(data)
            }
            Call::Fill { address, value, width: 1, count, .. } => {
                self.memory(address, count)?.fill(value as u8)
            }
            Call::Launch { grid, parameters, .. } => self.launch(grid[0] as usize, &parameters)?,
            Call::Download { address, bytes, .. } => {
                let left = self.busy_until.map(|end| end.saturating_duration_since(Instant::now()));
                thread::sleep(left.unwrap_or_default());
                *data = self.memory(address, bytes)?.to_vec();
            }
            _ => return Err(NOT_SUPPORTED.into()),
        }
        Ok(Reply::default())
    }
}
