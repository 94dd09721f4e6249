//! Writes a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{FILES, FORMAT, MANIFEST, MAX_MANIFEST_BYTES, Manifest, SIGNATURE};
use crate::chain::{Place, Source};
use crate::digest::{Hashing, Listed};
use crate::error::{Error, at, invalid};
use crate::key::holds_private_key;
use crate::{Digest, Key, PublicKey, tree};

/// What was written. The fields are the JSON keys.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// The files in it.
    pub files: u64,
    /// The bundle's size.
    pub bytes: u64,
    /// The bundle's hash.
    pub sha256: Digest,
    /// The key that signed it.
    pub key: PublicKey,
    /// The files that were left out because they hold private keys.
    pub left_out: Vec<String>,
}

/// Packs these files and folders, each under its own name. `out` is replaced only by a whole bundle,
/// which only its owner can read.
pub fn pack(paths: &[PathBuf], out: &Path, key: &Key, time_ns: i64) -> Result<Packed, Error> {
    let mut left_out = Vec::new();
    let sources = sources(paths, out, &mut left_out)?;
    let list = |(name, Source { path, max_bytes }): (&String, &Source)| {
        let hashed = File::open(path).and_then(|file| Digest::of_stream(file.take(*max_bytes)));
        let (sha256, bytes) = hashed.map_err(at(path))?;
        Ok(Listed { path: name.clone(), bytes, sha256 })
    };
    let manifest = Manifest {
        bundle_format: FORMAT,
        time_ns,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        key: key.public(),
        files: sources.iter().map(list).collect::<Result<_, Error>>()?,
    };
    let text = serde_json::to_vec_pretty(&manifest).map_err(|error| at(out)(error.into()))?;
    if text.len() as u64 > MAX_MANIFEST_BYTES {
        return Err(invalid(out, "there are too many files for one bundle. Pack them in parts."));
    }
    let partial = tempfile::NamedTempFile::new_in(tree::folder_of(out)).map_err(at(out))?;
    let mut archive = tar::Builder::new(BufWriter::new(partial.as_file()));
    let mut append = |name: &str, bytes: u64, contents: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime((time_ns / 1_000_000_000).max(0).unsigned_abs());
        archive.append_data(&mut header, name, contents).map_err(at(out))
    };
    for (name, mut contents) in [(MANIFEST, &text[..]), (SIGNATURE, &key.sign(&text))] {
        append(name, contents.len() as u64, &mut contents)?;
    }
    for (file, Source { path, .. }) in manifest.files.iter().zip(sources.values()) {
        // A log that has only grown since it was hashed is packed as it was then.
        let mut contents = Hashing::new(File::open(path).map_err(at(path))?.take(file.bytes));
        append(&file.path, file.bytes, &mut contents)?;
        if contents.finish() != (file.sha256, file.bytes) {
            return Err(invalid(path, "it changed while it was being packed."));
        }
    }
    let close = || -> io::Result<()> { archive.into_inner()?.flush() };
    close().and_then(|()| partial.as_file().sync_all()).map_err(at(out))?;
    let (sha256, bytes) = tree::hash(partial.path()).map_err(at(out))?;
    partial.persist(out).map_err(|failure| at(out)(failure.error))?;
    Ok(Packed { files: manifest.files.len() as u64, bytes, sha256, key: key.public(), left_out })
}

/// Each file, by its name in the bundle.
fn sources(
    paths: &[PathBuf],
    out: &Path,
    left_out: &mut Vec<String>,
) -> Result<BTreeMap<String, Source>, Error> {
    let (mut all, out) = (BTreeMap::new(), out.canonicalize().ok());
    for given in paths {
        let real = given.canonicalize().map_err(at(given))?;
        let top = Path::new(FILES).join(given.file_name().or(real.file_name()).unwrap_or_default());
        let found = match real.is_dir() {
            true => files_under(&real)?
                .into_iter()
                .map(|(own, source)| (top.join(own), source))
                .collect(),
            false => vec![(top, Source::whole(real))],
        };
        let before = all.len() + left_out.len();
        for (name, source) in found {
            let path = &source.path;
            if tree::is_partial(&name) || Some(path) == out.as_ref() {
                continue;
            }
            if !path.symlink_metadata().map_err(at(path))?.is_file() {
                return Err(invalid(path, "a bundle holds only plain files, and no links."));
            }
            if holds_private_key(path)? {
                left_out.push(path.display().to_string());
                continue;
            }
            let name = name.to_str().ok_or_else(|| invalid(path, "its name is not UTF-8."))?;
            if all.insert(name.to_owned(), source).is_some() {
                return Err(invalid(given, "another path has the same name. Pack their folder."));
            }
        }
        if all.len() + left_out.len() == before {
            return Err(invalid(given, "there is nothing here to pack."));
        }
    }
    if all.is_empty()
        && let Some(key) = left_out.first()
    {
        return Err(invalid(
            Path::new(key),
            "a bundle holds no private key, and there is nothing else to pack.",
        ));
    }
    Ok(all)
}

/// A folder's files, by their names within it. Those of an agent that is running still match its log.
fn files_under(folder: &Path) -> Result<BTreeMap<PathBuf, Source>, Error> {
    let names = tree::walk(folder)?;
    let places = BTreeSet::from_iter(names.iter().filter_map(|name| Place::of(name)));
    let source = |name: PathBuf| (name.clone(), Source::whole(folder.join(name)));
    let mut all = BTreeMap::from_iter(names.into_iter().map(source));
    for Place { root, name } in places {
        let snapshot = Place { root: folder.join(&root), name }.snapshot()?;
        all.extend(snapshot.into_iter().map(|(name, source)| (root.join(name), source)));
    }
    Ok(all)
}
