//! The crate's error.

use std::fmt::Display;

/// A failure, with its cause in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn about(what: impl Display, cause: impl Display) -> Self {
        Self(format!("{what}: {cause}"))
    }
}

impl From<gpuwarden_http::Error> for Error {
    fn from(error: gpuwarden_http::Error) -> Self {
        Self(error.to_string())
    }
}
