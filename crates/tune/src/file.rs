//! Models and plans as JSON that says what it is, and in which version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const VERSION: u32 = 1;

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

pub(crate) fn write(kind: &str, body: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Envelope { format: format(kind), version: VERSION, body })
        .map_err(|error| Error::Input(format!("cannot encode the {kind}: {error}")))?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub(crate) fn read<T: DeserializeOwned>(kind: &str, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: String,
        version: u32,
    }
    let foreign = |why| Error::Input(format!("not a {kind} from gpuwarden tune: {why}"));
    let head: Head = serde_json::from_slice(bytes).map_err(|error| foreign(error.to_string()))?;
    if head.format != format(kind) {
        return Err(foreign(format!("its format is {:?}", head.format)));
    }
    if head.version != VERSION {
        return Err(Error::Input(format!(
            "the {kind} is of version {}, and this gpuwarden reads version {VERSION}",
            head.version
        )));
    }
    serde_json::from_slice(bytes).map_err(|error| damaged(kind, error))
}

pub(crate) fn damaged(kind: &str, why: impl std::fmt::Display) -> Error {
    Error::Input(format!("the {kind} is damaged: {why}"))
}
