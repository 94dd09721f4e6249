//! What a feed delivers, and what of it belongs in a recording.

use std::sync::Arc;

use gpuwarden_trace::{Gap, GpuStream, Metadata, Process, ProcessSpan, Sample};

use crate::Problem;

/// Something that happened on a GPU.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields repeat their types")]
pub enum Event {
    /// About a second's readings, in time order.
    Samples { track: Arc<GpuStream>, samples: Vec<Sample> },
    /// All that runs on the card now.
    Processes { track: Arc<GpuStream>, time_ns: i64, processes: Vec<Process> },
    /// The card cannot be read. Repeated while that lasts.
    Gap { track: Arc<GpuStream>, gap: Gap },
    /// The answer to [`Feed::request_burst`].
    Burst { track: Arc<GpuStream>, samples: Result<Vec<Sample>, Problem> },
    /// Something that the user should know.
    Warning(String),
    /// A replay cannot go on.
    Failed(Problem),
}

impl Event {
    /// The readings that it carries, if any, and their track.
    pub fn samples(&self) -> Option<(&GpuStream, &[Sample])> {
        match self {
            Self::Samples { track, samples } | Self::Burst { track, samples: Ok(samples) } => {
                Some((track, samples))
            }
            _ => None,
        }
    }

    /// The track that it is about.
    pub fn track(&self) -> Option<&Arc<GpuStream>> {
        match self {
            Self::Samples { track, .. }
            | Self::Processes { track, .. }
            | Self::Gap { track, .. }
            | Self::Burst { track, .. } => Some(track),
            Self::Warning(_) | Self::Failed(_) => None,
        }
    }

    /// Notes its processes, gap or clock in a recording's metadata.
    pub fn annotate(&self, metadata: &mut Metadata) {
        match self {
            Self::Samples { track, .. } => metadata.clock = track.clock,
            Self::Processes { track, time_ns, processes } => {
                for process in processes {
                    metadata.add_process(ProcessSpan {
                        gpu_uuid: track.gpu.uuid.clone(),
                        start_ns: *time_ns,
                        end_ns: *time_ns,
                        process: process.clone(),
                    });
                }
            }
            Self::Gap { gap, .. } => metadata.add_gap(gap.clone()),
            _ => {}
        }
    }
}
