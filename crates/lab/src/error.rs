//! What can go wrong in the lab.

use std::fmt::Display;
use std::path::Path;

/// Why a lab command stopped. The message names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request or its data cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A GPU cannot be read.
    #[error(transparent)]
    Probe(#[from] gpuwarden_probe::Problem),
    /// A recording cannot be read.
    #[error(transparent)]
    Read(#[from] gpuwarden_trace::read::Error),
    /// A model cannot be fitted.
    #[error(transparent)]
    Model(#[from] gpuwarden_detect::ModelError),
    /// A recording cannot be stored.
    #[error(transparent)]
    Write(#[from] gpuwarden_trace::write::Error),
}

/// Puts a path in front of an error.
pub(crate) fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> Error + '_ {
    move |cause| Error::Invalid(format!("{}: {cause}", path.display()))
}
