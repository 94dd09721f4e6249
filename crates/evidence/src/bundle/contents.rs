//! Lists and hashes a bundle's files where they lie. Nothing is written, so no name can do harm.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{MANIFEST, MAX_MANIFEST_BYTES, SIGNATURE};
use crate::error::{Error, at, invalid};
use crate::tree::{self, Files};
use crate::{Digest, Fault, FaultKind};

const BLOCK_BYTES: u64 = 512;
const MAGIC_AT: u64 = 257;
/// The most headers, long names and padding between two files. `tar` holds a name in memory.
const MAX_HEADER_BYTES: u64 = 4 << 20;

/// A plain file in a bundle.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) sha256: Digest,
    pub(super) bytes: u64,
    /// Where it starts in the archive, unless that has been unpacked.
    offset: Option<u64>,
}

#[derive(Default)]
pub(super) struct Contents {
    path: PathBuf,
    /// The archive's own hash.
    pub(super) sha256: Option<Digest>,
    /// A link or a device is `None`.
    pub(super) files: BTreeMap<String, Option<Member>>,
    pub(super) manifest: Option<Vec<u8>>,
    pub(super) signature: Option<Vec<u8>>,
    pub(super) faults: Vec<Fault>,
}

impl Contents {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let mut contents = Self { path: path.to_owned(), ..Self::default() };
        match path.metadata().map_err(at(path))?.is_dir() {
            true => contents.read_folder(path)?,
            false => contents.read_archive(path)?,
        }
        Ok(contents)
    }

    /// `file` is `None` for anything but a plain file.
    fn add(&mut self, name: &str, file: Option<impl Read>, offset: Option<u64>) -> io::Result<()> {
        let kept = match name {
            MANIFEST => Some((&mut self.manifest, MAX_MANIFEST_BYTES)),
            SIGNATURE => Some((&mut self.signature, BLOCK_BYTES)),
            _ => None,
        };
        let is_repeated = match (kept, file) {
            (Some((kept, max_bytes)), Some(file)) => {
                let mut bytes = Vec::new();
                file.take(max_bytes).read_to_end(&mut bytes)?;
                kept.replace(bytes).is_some()
            }
            (_, file) => {
                let hashed = file.map(Digest::of_stream).transpose()?;
                let member = hashed.map(|(sha256, bytes)| Member { sha256, bytes, offset });
                self.files.insert(name.to_owned(), member).is_some()
            }
        };
        if is_repeated {
            self.faults.push(Fault::at(FaultKind::Added, name, "The archive holds it twice."));
        }
        Ok(())
    }

    fn read_folder(&mut self, root: &Path) -> Result<(), Error> {
        tree::walk(root)?.iter().try_for_each(|name| {
            let path = root.join(name);
            let mut add = || {
                let is_plain = path.symlink_metadata()?.is_file();
                let file = is_plain.then(|| File::open(&path)).transpose()?;
                self.add(&name.to_string_lossy(), file, None)
            };
            add().map_err(at(&path))
        })
    }

    fn read_archive(&mut self, path: &Path) -> Result<(), Error> {
        let (file, mut magic) = (tree::open(path).map_err(at(path))?, [0; 5]);
        if file.read_exact_at(&mut magic, MAGIC_AT).is_err() || magic != *b"ustar" {
            let cause =
                "not a bundle, which is an uncompressed tar archive, nor an agent's folder.";
            return Err(invalid(path, cause));
        }
        match self.read_entries(&file) {
            Err(error) if error.raw_os_error().is_some() => return Err(at(path)(error)),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Err(invalid(
                    path,
                    "not a bundle: it has over 4 MiB that belong to no file.",
                ));
            }
            Err(_) => self.faults.push(Fault::whole("The archive is damaged or cut short.")),
            Ok(()) => {}
        }
        self.sha256 = Some(tree::hash(path).map_err(at(path))?.0);
        Ok(())
    }

    fn read_entries(&mut self, file: &File) -> io::Result<()> {
        let allowed_bytes = Cell::new(MAX_HEADER_BYTES);
        let reader = Metered { from: BufReader::new(file), allowed_bytes: &allowed_bytes };
        let mut archive = tar::Archive::new(reader);
        // Some programs unpack what follows the archive's end.
        archive.set_ignore_zeros(true);
        for entry in archive.entries()? {
            let entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let (name, kind) = (name.trim_start_matches("./"), entry.header().entry_type());
            let own_bytes = if kind.is_file() { entry.size() } else { 0 };
            allowed_bytes.set(own_bytes.saturating_add(MAX_HEADER_BYTES));
            if kind.is_dir() && (name.is_empty() || tree::is_inside(name.trim_end_matches('/'))) {
                continue;
            }
            let offset = entry.raw_file_position();
            let end = offset.saturating_add(entry.size());
            self.add(name, kind.is_file().then_some(entry), Some(offset))?;
            let mut padding = vec![0; (end.wrapping_neg() % BLOCK_BYTES) as usize];
            file.read_exact_at(&mut padding, end).map_err(|_| io::ErrorKind::UnexpectedEof)?;
            if padding.iter().any(|&byte| byte != 0) {
                self.faults.push(Fault::at(FaultKind::Changed, name, "Stray bytes follow it."));
            }
        }
        Ok(())
    }
}

/// Fails once more is read than its owner has allowed.
struct Metered<'a, R> {
    from: R,
    allowed_bytes: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        let left = self.allowed_bytes.get().checked_sub(count as u64);
        self.allowed_bytes.set(left.ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(count)
    }
}

/// The files under one folder of a bundle.
pub(super) struct Subfolder<'a> {
    pub(super) contents: &'a Contents,
    pub(super) root: &'a Path,
}

impl Subfolder<'_> {
    fn member(&self, name: &Path) -> io::Result<Member> {
        let member = self.contents.files.get(&*self.root.join(name).to_string_lossy());
        member.copied().flatten().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Files for Subfolder<'_> {
    fn path(&self, name: &Path) -> PathBuf {
        self.contents.path.join(self.root).join(name)
    }

    fn open(&self, name: &Path) -> io::Result<impl Read> {
        let Member { bytes, offset, .. } = self.member(name)?;
        let mut file = File::open(if offset.is_some() {
            self.contents.path.clone()
        } else {
            self.path(name)
        })?;
        file.seek(SeekFrom::Start(offset.unwrap_or(0)))?;
        Ok(file.take(bytes))
    }

    fn hash(&self, name: &Path) -> io::Result<(Digest, u64)> {
        self.member(name).map(|member| (member.sha256, member.bytes))
    }
}
