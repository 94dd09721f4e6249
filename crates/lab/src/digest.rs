//! The hashes by which ledgers name things.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{Error, at};

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub(crate) fn file_sha256(path: &Path) -> Result<String, Error> {
    fs::read(path).map(sha256).map_err(at(path))
}
