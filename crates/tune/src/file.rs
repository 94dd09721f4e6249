//! Models and plans as JSON that says what it is, and in which version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A kind of file, and its newest version. Each earlier one is read as it is.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    name: &'static str,
    version: u32,
}

pub(crate) const MODEL: Kind = Kind { name: "model", version: 2 };
pub(crate) const PLAN: Kind = Kind { name: "plan", version: 1 };

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    body: T,
}

fn format(kind: &str) -> String {
    format!("gpuwarden-tune-{kind}")
}

pub(crate) fn write(Kind { name: kind, version }: Kind, body: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Envelope { format: format(kind), version, body })
        .map_err(|error| Error::Input(format!("cannot encode the {kind}: {error}")))?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub(crate) fn read<T: DeserializeOwned>(file: Kind, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: String,
        version: u32,
    }
    let Kind { name: kind, version } = file;
    let foreign = |why| Error::Input(format!("not a {kind} from gpuwarden tune: {why}"));
    let head: Head = serde_json::from_slice(bytes).map_err(|error| foreign(error.to_string()))?;
    if head.format != format(kind) {
        return Err(foreign(format!("its format is {:?}", head.format)));
    }
    if !(1..=version).contains(&head.version) {
        return Err(Error::Input(format!(
            "the {kind} is of version {}, and this gpuwarden reads up to version {version}",
            head.version
        )));
    }
    serde_json::from_slice(bytes).map_err(|error| damaged(file, error))
}

pub(crate) fn damaged(Kind { name: kind, .. }: Kind, why: impl std::fmt::Display) -> Error {
    Error::Input(format!("the {kind} is damaged: {why}"))
}
