//! Why something cannot be read, and what to do about it.

use std::fmt;

use serde::Serialize;

/// A fault that costs a signal, a tier or a GPU.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong.
    pub cause: String,
    /// What the user can do, if anything.
    pub cure: Option<String>,
}

impl Problem {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), cure: None }
    }

    pub(crate) fn cure(self, cure: impl Into<String>) -> Self {
        Self { cure: Some(cure.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.cause.trim_end_matches('.'))?;
        self.cure.as_ref().map_or(Ok(()), |cure| write!(f, " {cure}"))
    }
}

impl std::error::Error for Problem {}
