//! Why a read ended early.

use std::io;

/// A source that cannot be read. The message names it, the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {message}")]
pub struct Error {
    name: String,
    message: String,
    unrecognised: bool,
}

impl Error {
    pub(super) fn new(name: &str, stop: Stop) -> Self {
        let unrecognised = matches!(stop, Stop::Unrecognised(_));
        Self { name: name.to_owned(), message: stop.to_string(), unrecognised }
    }

    /// Whether the source is not telemetry at all, as opposed to telemetry with a fault.
    pub fn is_unrecognised(&self) -> bool {
        self.unrecognised
    }
}

/// What unwinds a reader. It lacks the source's name, which [`Error`] adds.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("the reader was asked to stop.")]
    Asked,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unrecognised(String),
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Invalid(match error.kind() {
            io::ErrorKind::NotFound => "no such file or folder.".to_owned(),
            io::ErrorKind::PermissionDenied => {
                "permission denied. Ask its owner for read access.".to_owned()
            }
            _ => format!("{error}."),
        })
    }
}

/// Returns [`Stop::Invalid`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::read::error::Stop::Invalid(format!($($message)*)))
    };
}
pub(super) use refuse;

/// A piece of the input, made short and safe for a terminal.
pub(super) fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 48;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    let rest = if text.len() > LONGEST { "..." } else { "" };
    format!("`{}{rest}`", shown.replace(char::is_control, " "))
}
