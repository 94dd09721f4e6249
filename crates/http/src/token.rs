//! Who may ask: whoever has the bearer token.

use std::path::Path;

use subtle::ConstantTimeEq;

use crate::{Error, read_text};

/// A secret that requests carry as `Authorization: Bearer TOKEN`.
pub struct Token(String);

impl Token {
    /// Reads a file that holds the token alone.
    pub fn open(path: &Path) -> Result<Self, Error> {
        match read_text(path)?.trim() {
            token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Self(token.to_owned()))
            }
            _ => Err(Error::about(
                path.display(),
                "a token is one word of ASCII, alone in its file.",
            )),
        }
    }

    /// The value of an `Authorization` header that carries it.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// Whether `text` is the token. The time taken does not show where they differ.
    pub fn is(&self, text: &str) -> bool {
        text.as_bytes().ct_eq(self.0.as_bytes()).into()
    }

    /// Whether this value of an `Authorization` header carries it.
    pub fn is_in(&self, header: &str) -> bool {
        header.split_once(' ').is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && self.is(token.trim())
        })
    }
}
