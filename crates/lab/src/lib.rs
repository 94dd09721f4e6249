//! Plans and records corpora, and fits and judges gpuwarden's models.
//!
//! A [`Plan`] lists runs of the workloads. [`collect`] records them, after a [`calibrate`] that
//! checks the machine, and notes each [`Outcome`] in a ledger. A [`Dataset`] reads such folders and
//! any labelled logs, and fits a model. [`evaluate`] judges each run with a model that a [`Split`]
//! has kept from it, and [`FineCorpus`] does the same for fine bursts. [`study`] compares other
//! learners, [`redteam`] attacks the detector, and [`paper`] typesets what they found.

#![forbid(unsafe_code)]

mod ablation;
mod calibration;
mod catalogue;
mod collect;
mod coverage;
mod dataset;
mod digest;
mod error;
mod evaluate;
mod fine;
mod generate;
mod ledger;
mod nsight;
mod options;
mod overhead;
pub mod paper;
mod plan;
mod progress;
mod recorder;
pub mod redteam;
mod server;
mod split;
pub mod study;
mod wide;

pub use ablation::Ablation;
pub use calibration::{Calibration, Check, Grade, Pace, Support, calibrate};
pub use collect::{Collection, collect};
pub use coverage::{Coverage, Planned};
pub use dataset::Dataset;
pub use error::Error;
pub use evaluate::{AlertScore, AnatomyScore, Evaluation, Judged, Score, evaluate};
pub use fine::{
    Answers, Design, FineCorpus, FineEvaluation, FineOptions, FineScore, FineVerdict, Structure,
    StructureScore,
};
pub use ledger::{Outcome, Status};
pub use options::CollectOptions;
pub use overhead::{Overhead, Slowdown};
pub use plan::{Plan, PlanOptions, Profile, Run};
pub use progress::Progress;
pub use split::Split;
