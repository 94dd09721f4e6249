//! Plans and records corpora, and fits and judges gpuwarden's models.

#![forbid(unsafe_code)]

mod bench;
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
pub mod redteam;
mod server;
mod split;
pub mod study;
mod view;
mod wide;

pub use calibration::{Calibration, Check, Grade, Pace, Support, calibrate};
pub use collect::{Collection, collect};
pub use coverage::{Coverage, Planned};
pub use dataset::Dataset;
pub use error::Error;
pub use evaluate::{AlertScore, AnatomyScore, Evaluation, Judged, Score, evaluate};
pub use fine::{Design, FineCorpus, FineEvaluation, FineOptions, FineScore, FineVerdict};
pub use ledger::{Outcome, Status};
pub use options::CollectOptions;
pub use overhead::{Overhead, Slowdown};
pub use plan::{Plan, PlanOptions, Profile, Run};
pub use progress::Progress;
pub use split::Split;
pub use view::Ablation;
