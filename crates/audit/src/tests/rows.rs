//! Made-up logs of one H200, row by row, for the properties.

use std::sync::LazyLock;

use gpuwarden_detect::Model;
use gpuwarden_trace::{Gpu, GpuStream, Metadata, Process, ProcessSpan, Sample, Signal};
use proptest::test_runner::{Config, RngSeed};

use crate::{Log, Meter, Spool};

pub(super) const START_NS: i64 = 1_780_000_000_000_000_000;
pub(super) static MODEL: LazyLock<Model> = LazyLock::new(|| Model::shipped().unwrap());

pub(super) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Busy,
    /// Idle, with memory in use.
    Held,
    Free,
}

/// The reading of a GPU in this state. Its noise follows from its time.
pub(super) fn row(time_ns: i64, state: State) -> Sample {
    let noise = (time_ns / 1_000_000 % 9973 * 7919 % 4001) as f64 / 100.0;
    let (load_pct, used_mb, watts, tensor_pct) = match state {
        State::Busy => (96.0, 25_000.0, 560.0 + noise, 20.0 + noise),
        State::Held => (0.0, 25_000.0, 100.0 + noise, 0.0),
        State::Free => (0.0, 1.0, 70.0 + noise, 0.0),
    };
    let mut sample = Sample::new(time_ns);
    sample.set(Signal::GpuUtilization, load_pct);
    sample.set(Signal::MemUsed, used_mb);
    sample.set(Signal::PowerDraw, watts);
    sample.set(Signal::SmClock, 1980.0 - noise.round());
    sample.set(Signal::TensorActive, tensor_pct);
    sample
}

pub(super) fn process(user: &str, pid: u32, start_ns: i64, end_ns: i64) -> ProcessSpan {
    let process = Process { pid, user: Some(user.to_owned()), ..Process::default() };
    ProcessSpan { gpu_uuid: Some("GPU-1".to_owned()), start_ns, end_ns, process }
}

/// The readings go through the spool's file, as those of a long log do.
pub(super) fn metered<'a>(
    rows: impl IntoIterator<Item = &'a Sample>,
    processes: &[ProcessSpan],
) -> Vec<Log> {
    let (uuid, name) = (Some("GPU-1".to_owned()), Some("NVIDIA H200".to_owned()));
    let track = GpuStream { gpu: Gpu { uuid, name, ..Gpu::default() }, ..GpuStream::default() };
    let mut metadata = Metadata::default();
    metadata.processes = processes.to_vec();
    let mut meter = Meter::new(&MODEL).with_spool(&Spool::with_memory(1000));
    meter.begin(&metadata);
    rows.into_iter().for_each(|sample| meter.push(&track, sample));
    meter.finish("log", &metadata)
}
