//! Appends to a log, and takes it up again after a stop or a crash.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::day::Day;
use super::entry::{self, Entry, FILE, FORMAT, HANDOVER, Handover, Head, Parsed};
use super::{LOGS, Place};
use crate::digest::Listed;
use crate::error::{Error, at, invalid};
use crate::{Key, PublicKey, tree};

const DAY_NS: i64 = 86_400 * 1_000_000_000;

/// The one process that may add to a log.
pub struct Writer {
    pub(super) place: Place,
    pub(super) is_replay: bool,
    pub(super) days: BTreeMap<PathBuf, Day>,
    key: Key,
    head: Option<Head>,
    tail: Option<Tail>,
    _lock: File,
}

/// The newest file. Each holds one day, which is what retention removes at a time.
struct Tail {
    path: PathBuf,
    day: i64,
    /// The length of its whole lines.
    bytes: u64,
}

impl Writer {
    /// Starts or continues a log. If `previous` has been signing it, that key hands it to `key`.
    pub fn open(place: Place, key: Key, previous: Option<Key>) -> Result<Self, Error> {
        Self::open_as(false, place, key, previous)
    }

    /// The same for a log of a replay, each of whose entries is marked. A folder holds either live
    /// logs or replays, and never both.
    pub fn open_replay(place: Place, key: Key, previous: Option<Key>) -> Result<Self, Error> {
        Self::open_as(true, place, key, previous)
    }

    fn open_as(
        is_replay: bool,
        place: Place,
        key: Key,
        previous: Option<Key>,
    ) -> Result<Self, Error> {
        refuse_mixing(&place.root, is_replay)?;
        let folder = place.folder();
        place.create_folder(&folder)?;
        let lock = File::open(&folder).map_err(at(&folder))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => invalid(&folder, "another process is writing this log."),
            TryLockError::Error(cause) => at(&folder)(cause),
        })?;
        // An older folder may be open to all. One that is not ours cannot be changed, and stays so.
        for own in place.own_folders()?.iter().map(|own| place.root.join(own)) {
            let mode = own.metadata().map_err(at(&own))?.permissions().mode();
            let _ = fs::set_permissions(
                &own,
                Permissions::from_mode(mode & (place.folder_mode() | 0o7000)),
            );
        }
        let mut writer = Self {
            place,
            is_replay,
            days: BTreeMap::new(),
            key,
            head: None,
            tail: None,
            _lock: lock,
        };
        let last = writer.resume()?;
        writer.tidy(last.as_ref().and_then(Entry::vouched))?;
        if let Some(last) = last.filter(|last| last.next_key() != writer.key.public()) {
            let due = last.next_key();
            let previous = previous.filter(|old| old.public() == due).ok_or_else(|| {
                let cure = "Give that key as --key, or as --previous-key to hand the log over.";
                invalid(&folder, format!("this log is signed by {due}. {cure}"))
            })?;
            let next = std::mem::replace(&mut writer.key, previous);
            writer.append(last.time_ns, HANDOVER, &Handover { next_key: next.public() })?;
            writer.key = next;
        }
        Ok(writer)
    }

    /// Where the log lies.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The latest entry's number and hash.
    pub fn head(&self) -> Option<Head> {
        self.head
    }

    /// The number that the next entry will have.
    pub fn next_sequence(&self) -> u64 {
        self.head.map_or(0, |head| head.sequence.saturating_add(1))
    }

    /// The key that signs.
    pub fn key(&self) -> PublicKey {
        self.key.public()
    }

    /// Adds an entry, and waits for the disk. After an error the log is as it was.
    pub fn append(&mut self, time_ns: i64, kind: &str, body: &impl Serialize) -> Result<(), Error> {
        let (sequence, day) = (self.next_sequence(), time_ns.div_euclid(DAY_NS));
        let (path, day, bytes) = match self.tail.as_ref().filter(|tail| tail.day == day) {
            Some(tail) => (tail.path.clone(), tail.day, tail.bytes),
            None => (self.place.file(sequence), day, 0),
        };
        let write = || -> io::Result<(Head, u64)> {
            let entry = Entry {
                log_format: FORMAT,
                log: self.place.name.clone(),
                sequence,
                previous: self.head.map(|head| head.hash),
                key: self.key.public(),
                time_ns,
                replay: self.is_replay,
                kind: kind.to_owned(),
                body: serde_json::value::to_raw_value(body)?,
            };
            let (line, head) = entry.signed(&self.key)?;
            if line.len() >= entry::MAX_LINE_BYTES {
                return Err(io::Error::other("an entry can be at most 16 MiB"));
            }
            self.write_from(&path, bytes, &line).map(|()| (head, line.len() as u64))
        };
        let (head, length) = write().map_err(at(&path))?;
        (self.head, self.tail) = (Some(head), Some(Tail { path, day, bytes: bytes + length }));
        Ok(())
    }

    /// Signs for the file `name` under the log's root, which is still called `NAME.partial`. The
    /// caller renames it next, so no file ever has its name without an entry.
    pub fn vouch(&mut self, time_ns: i64, name: &str) -> Result<(), Error> {
        let partial = self.place.root.join(name).with_added_extension(tree::PARTIAL);
        let hashed = fs::set_permissions(&partial, Permissions::from_mode(self.place.file_mode()))
            .and_then(|()| tree::sync_name(&partial))
            .and_then(|()| tree::hash(&partial));
        let (sha256, bytes) = hashed.map_err(at(&partial))?;
        self.append(time_ns, FILE, &Listed { path: name.to_owned(), bytes, sha256 })
    }

    /// Finds the last entry, and drops what a crash left after it.
    fn resume(&mut self) -> Result<Option<Entry>, Error> {
        for path in self.place.files()?.into_iter().rev() {
            let (mut last, mut first_ns, mut bytes, mut is_damaged) = (None, None, 0, false);
            entry::for_each(&path, tree::open(&path), |parsed, length| {
                match parsed {
                    Parsed::Signed(entry, head) => {
                        first_ns.get_or_insert(entry.time_ns);
                        (last, bytes, is_damaged) = (Some((entry, head)), bytes + length, false);
                    }
                    Parsed::Damaged => (bytes, is_damaged) = (bytes + length, true),
                    Parsed::Torn => {}
                }
                ControlFlow::Continue(())
            })?;
            if is_damaged {
                let cure = "Keep the folder for `gpuwarden verify`, and give --out a new one.";
                return Err(invalid(
                    &path,
                    format!("its last line is not as it was signed. {cure}"),
                ));
            }
            let Some(((entry, head), first_ns)) = last.zip(first_ns) else {
                fs::remove_file(&path).map_err(at(&path))?;
                continue;
            };
            self.write_from(&path, bytes, &[]).map_err(at(&path))?;
            let day = first_ns.div_euclid(DAY_NS);
            (self.head, self.tail) = (Some(head), Some(Tail { path, day, bytes }));
            return Ok(Some(entry));
        }
        Ok(None)
    }

    /// Gives its name to a file that was signed for just before a crash, and removes the writer's
    /// other unfinished ones.
    fn tidy(&self, vouched: Option<Listed>) -> Result<(), Error> {
        let root = &self.place.root;
        let whole = vouched.map(|file| root.join(file.path));
        for own in self.place.own_folders()?.iter().map(|folder| root.join(folder)) {
            for path in tree::walk(&own)?.into_iter().map(|file| own.join(file)) {
                match tree::is_partial(&path) {
                    true if whole == Some(path.with_extension("")) => {
                        fs::rename(&path, path.with_extension("")).map_err(at(&path))?;
                    }
                    true => fs::remove_file(&path).map_err(at(&path))?,
                    false => {}
                }
            }
        }
        Ok(())
    }

    /// Makes `line` all that follows the file's first `bytes`, or on failure, nothing.
    fn write_from(&self, path: &Path, bytes: u64, line: &[u8]) -> io::Result<()> {
        let file = File::options()
            .write(true)
            .create(bytes == 0)
            .truncate(false)
            .mode(self.place.file_mode())
            .open(path)?;
        let written = file.set_len(bytes).and_then(|()| file.write_all_at(line, bytes));
        let synced = written.and_then(|()| file.sync_data());
        let named = synced.and_then(|()| if bytes == 0 { tree::sync_name(path) } else { Ok(()) });
        // What this fails to cut, the next write does.
        named.inspect_err(|_| {
            _ = if bytes == 0 { fs::remove_file(path) } else { file.set_len(bytes) }
        })
    }
}

/// Looks at the first entry of each log in the folder. What cannot be read is left to `verify`.
fn refuse_mixing(root: &Path, is_replay: bool) -> Result<(), Error> {
    let mut is_mixed = false;
    for log in root.join(LOGS).read_dir().into_iter().flatten().flatten() {
        let place = Place { root: root.to_owned(), name: log.file_name().to_string_lossy().into() };
        let Some(first) = place.files().unwrap_or_default().into_iter().next() else { continue };
        let _ = entry::for_each(&first, tree::open(&first), |parsed, _| match parsed {
            Parsed::Signed(entry, _) => {
                is_mixed |= entry.replay != is_replay;
                ControlFlow::Break(())
            }
            Parsed::Torn | Parsed::Damaged => ControlFlow::Continue(()),
        });
    }
    let cause = match (is_mixed, is_replay) {
        (false, _) => return Ok(()),
        (true, true) => "it holds a live record, which a replay must not join.",
        (true, false) => "it holds a replay, which a live record must not join.",
    };
    Err(invalid(root, format!("{cause} Give --out another folder.")))
}
