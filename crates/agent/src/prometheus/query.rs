//! What to ask a server for.

use std::str::FromStr;

use crate::{Token, Url};

/// What to ask for.
pub struct Query {
    /// The server, up to its `/api`.
    pub url: Url,
    /// What requests must carry.
    pub token: Option<Token>,
    /// What every series must have.
    pub labels: Vec<Label>,
    /// The first scrape's earliest time.
    pub since_ns: i64,
    /// The last scrape's latest time.
    pub until_ns: i64,
}

impl Query {
    /// The server's name in reports and messages.
    pub fn source(&self) -> String {
        format!("Prometheus at {}", self.url)
    }
}

/// `NAME=VALUE`. The value is text, and never a part of the query.
#[derive(Clone)]
pub struct Label(pub(super) String);

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let pair = text.split_once('=').filter(|(name, _)| is_name(name));
        let (name, value) = pair.ok_or("give NAME=VALUE, such as cluster=west")?;
        Ok(Self(crate::serve::metrics::label(name, value)))
    }
}
