//! The program that is watched: a sparse convolutional network with random weights.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gpuwarden_remote_shim::wire::status::NO_DEVICE;
use gpuwarden_remote_shim::wire::{Call, Field, Reply, Request};
use rand::Rng;

use super::images::{self, CLASSES, PIXELS};
use crate::frames;

const KERNEL: &str = include_str!("layer.ptx");
const CHANNELS: usize = 32;
const FEATURE_BYTES: usize = CHANNELS * size_of::<f32>();
pub(super) const MAX_BATCH: usize = 32;
const MAX_LAYERS: u32 = 64;
const MODULE: u64 = 1;
const FUNCTION: u64 = 2;

/// The client's end of both lanes.
struct Remote([UnixStream; 2]);

impl Remote {
    fn post(&mut self, calls: impl IntoIterator<Item = Call>) -> io::Result<()> {
        let frames = calls.into_iter().flat_map(|call| Request { ticket: 0, call }.frame());
        self.0[0].write_all(&Vec::from_iter(frames))
    }

    fn attach(&mut self, data: &[u8]) -> io::Result<()> {
        self.0[1].write_all(&[&(data.len() as u32).to_le_bytes(), data].concat())
    }

    fn ask(&mut self, call: Call) -> io::Result<Reply> {
        let name = call.name();
        self.0[0].write_all(&Request { ticket: 1, call }.frame())?;
        let reply: Reply = frames::message(&mut self.0[0])?;
        let text = String::from_utf8_lossy(&reply.text);
        match reply.status {
            0 => Ok(reply),
            NO_DEVICE => Err(io::Error::new(io::ErrorKind::NotFound, text)),
            status => {
                Err(io::Error::other(format!("{name} failed with CUDA error {status}. {text}")))
            }
        }
    }

    fn allocate(&mut self, bytes: usize) -> io::Result<u64> {
        let address = self.ask(Call::Allocate { bytes: bytes as u64 })?.words.pop();
        address.ok_or_else(|| io::Error::other("the server gave no address"))
    }
}

pub(super) struct Network {
    remote: Remote,
    /// What the server calls its device.
    pub(super) device: String,
    pub(super) layers: u32,
    pixels: u64,
    features: [u64; 2],
    weights: u64,
    pooled: u64,
}

impl Network {
    /// Fails with `NotFound` if the server has no GPU.
    pub(super) fn load(lanes: [UnixStream; 2], rng: &mut impl Rng) -> io::Result<Self> {
        let mut remote = Remote(lanes);
        let device = String::from_utf8_lossy(&remote.ask(Call::Describe {})?.text).into_owned();
        remote.attach(KERNEL.as_bytes())?;
        remote.ask(Call::LoadModule { module: MODULE })?;
        remote.ask(Call::FindFunction {
            module: MODULE,
            function: FUNCTION,
            name: "layer".into(),
        })?;
        let values = (0..9 * CHANNELS * CHANNELS).map(|_| rng.random_range(-0.1..0.1f32));
        let values = Vec::from_iter(values.flat_map(f32::to_le_bytes));
        let weights = remote.allocate(values.len())?;
        remote.post([Call::Upload { stream: 0, address: weights }])?;
        remote.attach(&values)?;
        let map_bytes = MAX_BATCH * PIXELS * FEATURE_BYTES;
        let features = [remote.allocate(map_bytes)?, remote.allocate(map_bytes)?];
        let pixels = remote.allocate(MAX_BATCH * PIXELS)?;
        let pooled = remote.allocate(MAX_BATCH * FEATURE_BYTES)?;
        Ok(Self { remote, device, layers: 1, pixels, features, weights, pooled })
    }

    /// Chooses the depth at which an image of the inkiest class takes about this long.
    pub(super) fn fit_depth(&mut self, time: Duration, rng: &mut impl Rng) -> io::Result<()> {
        let image = images::image(Some(CLASSES - 1), rng);
        let mut quickest = |layers| {
            self.layers = layers;
            (0..8).try_fold(Duration::MAX, |best, _| {
                let start = Instant::now();
                self.run(&image).map(|()| best.min(start.elapsed()))
            })
        };
        let layer_time = quickest(9)?.saturating_sub(quickest(1)?) / 8;
        self.layers = (time.div_duration_f64(layer_time).round() as u32).clamp(1, MAX_LAYERS);
        Ok(())
    }

    /// Uploads a batch, runs every layer, and waits for each image's pooled features.
    pub(super) fn run(&mut self, batch: &[u8]) -> io::Result<()> {
        let images = batch.len() / PIXELS;
        let mut pooled = vec![0; images * FEATURE_BYTES];
        let clear = |address, bytes: usize| Call::Fill {
            stream: 0,
            address,
            value: 0,
            width: 1,
            count: bytes as u64,
        };
        let mut calls = vec![
            Call::Upload { stream: 0, address: self.pixels },
            clear(self.pooled, pooled.len()),
        ];
        calls.extend(self.features.map(|map| clear(map, batch.len() * FEATURE_BYTES)));
        for layer in 0..self.layers as usize {
            let (input, output) = (self.features[layer % 2], self.features[1 - layer % 2]);
            let mut parameters = Vec::new();
            [self.pixels, input, output, self.weights, self.pooled]
                .iter()
                .for_each(|at| at.put(&mut parameters));
            (batch.len() as u32).put(&mut parameters);
            // Each block must see every part of an image, so their count shares no factor with its size.
            let blocks = if images == 1 { 1 } else { 31 };
            let (grid, block) = ([blocks, 1, 1], [CHANNELS as u32, 1, 1]);
            calls.push(Call::Launch {
                stream: 0,
                function: FUNCTION,
                grid,
                block,
                shared_bytes: 0,
                parameters,
                attributes: Vec::new(),
            });
        }
        self.remote.attach(batch)?;
        self.remote.post(calls)?;
        self.remote.ask(Call::Download {
            stream: 0,
            address: self.pooled,
            bytes: pooled.len() as u64,
        })?;
        self.remote.0[1].read_exact(&mut pooled)
    }
}
