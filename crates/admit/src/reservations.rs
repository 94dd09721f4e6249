//! The reservations on one machine, as a folder with a file for each.
//!
//! A file counts until its time is up, or for as long as a process has it locked. Every user can
//! write to the folder, so nothing that one of them leaves there may stop the others: a file that
//! cannot be read is skipped, a reservation's time is capped, and the folder's lock is only waited
//! for briefly. Each user also has a private file there, with the history of their recurring jobs.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error as AnyError;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gpuwarden_trace::now_ns;
use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use crate::history::History;
use crate::{Demand, Error, document};

const FORMAT: &str = "gpuwarden-reservation";
const VERSION: u32 = 1;
const SUFFIX: &str = ".reservation";
const MAX_BYTES: u64 = 64 << 10;
const HISTORY_FORMAT: &str = "gpuwarden-history";
const MAX_HISTORY_BYTES: u64 = 64 << 20;
/// Others hold the folder for milliseconds, unless one of them has been suspended.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// A part of a GPU that was promised to a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// The [key](crate::Card::key) of its card.
    pub gpu: String,
    /// The process whose descendants are the job, once there is one.
    pub pid: Option<u32>,
    /// When it lapses unless it is held, in nanoseconds since the Unix epoch.
    pub expires_ns: i64,
    /// What was promised.
    pub demand: Demand,
}

/// The folder, locked until this is dropped.
#[derive(Debug)]
pub struct Reservations {
    path: PathBuf,
    _lock: File,
    warnings: RefCell<BTreeSet<String>>,
}

/// A reservation that lasts until this is dropped, or the process dies.
#[derive(Debug)]
pub struct Hold(NamedTempFile);

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(format!("cannot keep reservations in {}: {error}", path.display()))
}

impl Reservations {
    /// The longest that a reservation counts while no process holds it.
    pub const MAX_HOLD: Duration = Duration::from_secs(3600);

    /// A folder that this makes is open to every user, as the GPUs are.
    pub fn lock(path: &Path) -> Result<Self, Error> {
        if !path.exists() {
            fs::create_dir_all(path).map_err(at(path))?;
            // Another user may have made it just now.
            let _ = fs::set_permissions(path, Permissions::from_mode(0o1777));
        }
        let (folder, started) = (File::open(path).map_err(at(path))?, Instant::now());
        let mut warnings = BTreeSet::new();
        while let Err(fs::TryLockError::WouldBlock) = folder.try_lock() {
            if started.elapsed() > LOCK_TIMEOUT {
                let path = path.display();
                warnings.insert(format!(
                    "another process keeps {path} locked. Going on without the lock."
                ));
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { path: path.to_owned(), _lock: folder, warnings: warnings.into() })
    }

    /// Those that still count, with their ids. Lapsed ones are removed, where that is allowed.
    pub fn live(&self) -> Result<Vec<(String, Reservation)>, Error> {
        let mut all = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(at(&self.path))? {
            let entry = entry.map_err(at(&self.path))?;
            let (name, path) = (entry.file_name(), entry.path());
            let Some(id) = name.to_str().and_then(|name| name.strip_suffix(SUFFIX)) else {
                continue;
            };
            match load(&path) {
                Ok(Some(reservation)) => all.push((id.to_owned(), reservation)),
                Ok(None) => _ = fs::remove_file(&path),
                Err(error) => {
                    let warning = format!("{} is not counted: {error}", path.display());
                    self.warnings.borrow_mut().insert(warning);
                }
            }
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    fn history_path(&self) -> PathBuf {
        self.path.join(format!("{}.history", geteuid().as_raw()))
    }

    /// What this user's jobs have shown. It is `None` if a file is in the way that cannot be used.
    pub(crate) fn history(&self) -> Option<History> {
        let path = self.history_path();
        let read = || -> Result<History, Box<dyn AnyError>> {
            let Some(file) = open(&path, MAX_HISTORY_BYTES)? else { return Ok(History::default()) };
            if file.metadata()?.uid() != geteuid().as_raw() {
                return Err("it is another user's".into());
            }
            let value = serde_json::from_reader(io::BufReader::new(file))?;
            Ok(document::of_format(value, HISTORY_FORMAT, VERSION)?)
        };
        let warn = |error| {
            let warning = format!("{} is not used: {error}", path.display());
            self.warnings.borrow_mut().insert(warning);
        };
        read().map_err(warn).ok()
    }

    pub(crate) fn keep_history(&self, history: &History) -> Result<(), Error> {
        let replace = || {
            let fresh = NamedTempFile::new_in(&self.path)?;
            store(fresh.as_file(), HISTORY_FORMAT, history)?;
            fresh.persist(self.history_path()).map(drop).map_err(io::Error::from)
        };
        replace().map_err(at(&self.path))
    }

    /// What was skipped so far, in sentences.
    pub fn warnings(&self) -> BTreeSet<String> {
        self.warnings.borrow().clone()
    }

    /// Adds one.
    pub fn add(&self, reservation: &Reservation) -> Result<Hold, Error> {
        // It gets its name once it is locked and whole, or a reader would take it for lapsed.
        let create = || {
            let fresh =
                tempfile::Builder::new().prefix("").rand_bytes(10).tempfile_in(&self.path)?;
            fresh.as_file().lock()?;
            fresh.as_file().set_permissions(Permissions::from_mode(0o644))?;
            store(fresh.as_file(), FORMAT, reservation)?;
            let mut name = fresh.path().as_os_str().to_owned();
            name.push(SUFFIX);
            let file = fresh.persist_noclobber(&name)?;
            Ok(Hold(NamedTempFile::from_parts(file, TempPath::try_from_path(name)?)))
        };
        create().map_err(at(&self.path))
    }

    /// Changes one that this process holds.
    pub fn amend(&self, hold: &Hold, reservation: &Reservation) -> Result<(), Error> {
        store(hold.0.as_file(), FORMAT, reservation).map_err(at(&self.path))
    }

    /// Gives up one that no process holds. One that has lapsed is no fault.
    pub fn release(&self, id: &str) -> Result<(), Error> {
        match self.live()?.iter().find(|(own, _)| own == id) {
            Some((_, Reservation { pid: Some(pid), .. })) => {
                Err(Error::new(format!("reservation {id} is in use by process {pid}")))
            }
            Some(_) => {
                fs::remove_file(self.path.join(format!("{id}{SUFFIX}"))).map_err(at(&self.path))
            }
            None => Ok(()),
        }
    }
}

/// One write replaces all of the old text, so that a reader finds no mixture.
fn store(file: &File, format: &str, content: &impl Serialize) -> io::Result<()> {
    let mut value = serde_json::to_value(content)?;
    (value["format"], value["version"]) = (format.into(), VERSION.into());
    let mut text = value.to_string().into_bytes();
    text.resize(text.len().max(file.metadata()?.len() as usize), b' ');
    file.write_all_at(&text, 0)
}

/// Nothing, if it has gone.
fn open(path: &Path, max_bytes: u64) -> Result<Option<File>, Box<dyn AnyError>> {
    // Opening a pipe would otherwise wait for ever.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::NOENT) => return Ok(None),
        opened => File::from(opened?),
    };
    let found = file.metadata()?;
    if !found.is_file() || found.len() > max_bytes {
        return Err(format!("it is not a plain file of at most {} KiB", max_bytes >> 10).into());
    }
    Ok(Some(file))
}

/// Nothing, if it has lapsed or gone.
fn load(path: &Path) -> Result<Option<Reservation>, Box<dyn AnyError>> {
    let Some(file) = open(path, MAX_BYTES)? else { return Ok(None) };
    let (found, mut bytes) = (file.metadata()?, Vec::new());
    let is_held = file.try_lock_shared().is_err();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    if bytes.is_empty() {
        return Ok(None);
    }
    let reservation: Reservation = document::stored(&bytes, FORMAT, VERSION)?;
    // A file's owner can set its other times, but not that of its last change.
    let last_s = found.ctime().saturating_add_unsigned(Reservations::MAX_HOLD.as_secs() + 1);
    let end_ns = reservation.expires_ns.min(last_s.saturating_mul(1_000_000_000));
    Ok((is_held || end_ns > now_ns()).then_some(reservation))
}

impl Hold {
    /// The reservation's name.
    pub fn id(&self) -> String {
        self.0.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Leaves it to count until its time is up.
    pub fn leave(mut self) {
        self.0.disable_cleanup(true);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::{Reservation, Reservations};

    const STORED: &str = include_str!("../tests/fixtures/v1.reservation");

    #[test]
    fn one_counts_while_it_is_held_or_its_time_lasts() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old.reservation"), STORED).unwrap();
        let all = Reservations::lock(folder.path()).unwrap();
        let (id, stored) = all.live().unwrap().remove(0);
        assert_eq!((id.as_str(), stored.demand.vram_mb), ("old", Some(8192)));
        let hold = all.add(&Reservation { expires_ns: 0, ..stored }).unwrap();
        assert_eq!(all.live().unwrap().len(), 2);
        hold.leave();
        assert_eq!(all.live().unwrap().len(), 1);
        all.release("old").unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_stored_history_opens_and_a_damaged_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let all = Reservations::lock(folder.path()).unwrap();
        fs::write(all.history_path(), include_str!("../tests/fixtures/v1.history")).unwrap();
        let mut demand = crate::Demand::default();
        all.history().unwrap().revise("serve", &mut demand);
        assert_eq!(demand.busy_pct, Some(80.0));
        fs::write(all.history_path(), "junk").unwrap();
        assert!(all.history().is_none());
        assert!(all.warnings().iter().any(|said| said.contains(".history is not used")));
    }

    #[test]
    fn nothing_that_one_user_leaves_stops_another() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(format!("{name}.reservation"));
        fs::write(path("good"), STORED).unwrap();
        fs::write(path("junk"), "junk").unwrap();
        fs::write(path("large"), " ".repeat(1 << 17) + STORED).unwrap();
        fs::write(path("new"), STORED.replace("\"version\": 1", "\"version\": 2")).unwrap();
        fs::create_dir(path("folder")).unwrap();
        std::os::unix::fs::symlink(path("good"), path("link")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, path("pipe"), rustix::fs::Mode::RWXU).unwrap();
        let _suspended = Reservations::lock(folder.path()).unwrap();
        let all = Reservations::lock(folder.path()).unwrap();
        assert_eq!(Vec::from_iter(all.live().unwrap().into_iter().map(|(id, _)| id)), ["good"]);
        let warnings = all.warnings();
        assert_eq!(warnings.len(), 7, "{warnings:?}");
        assert!(warnings.iter().any(|said| said.contains("it has version 2")));
    }
}
