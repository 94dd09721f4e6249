//! One of NVIDIA's libraries, which is loaded when a client first asks for it.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use gpuwarden_remote_shim::wire::status::{NO_DEVICE, NOT_SUPPORTED};
use gpuwarden_remote_shim::wire::{Outcome, Status};

use super::handles::out;
use crate::worker::device::Failure;

const TOOLKIT: &str = "/usr/local/cuda/lib64";

pub(super) struct Library {
    /// As its maker spells it. In lower case, it is also the flag that gives its file.
    name: &'static str,
    places: Vec<PathBuf>,
    companions: Vec<PathBuf>,
    /// What is added to its statuses on the wire.
    base: Status,
    loaded: Option<libloading::Library>,
}

/// Calls a function of a library by name. It must be used within `unsafe`.
macro_rules! call {
    ($library:expr, $name:ident($($argument:ident: $kind:ty),*)) => {
        call!($library, $name($($argument: $kind),*) -> i32).and_then(|own| $library.outcome(own))
    };
    ($library:expr, $name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        $library
            .symbol::<unsafe extern "C" fn($($kind),*) -> $result>(concat!(stringify!($name), "\0"))
            .map(|function| function($($argument),*))
    };
}
pub(super) use call;

impl Library {
    pub(super) fn new(name: &'static str, file: &str, path: Option<PathBuf>, base: Status) -> Self {
        let usual = vec![file.into(), Path::new(TOOLKIT).join(file)];
        let places = path.map_or(usual, |path| vec![path]);
        Self { name, places, companions: Vec::new(), base, loaded: None }
    }

    /// Has these files loaded first, if they are there. The library opens them by name, and the
    /// loader would find another version or none: NVIDIA's wheels are not on its path.
    pub(super) fn after(self, folder: Option<&Path>, files: &[&str]) -> Self {
        let entries = folder.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let is_wanted = |entry: &DirEntry| {
            files.iter().any(|file| entry.file_name().to_string_lossy().starts_with(file))
        };
        Self { companions: entries.filter(is_wanted).map(|entry| entry.path()).collect(), ..self }
    }

    pub(super) fn load(&mut self) -> Result<&Self, Failure> {
        let mut why = String::new();
        if self.loaded.is_none() {
            // SAFETY: loading it runs only its own initialisers.
            let load = |path| unsafe { libloading::Library::new(path) };
            self.companions.iter().map(load).for_each(std::mem::forget);
            self.loaded = self
                .places
                .iter()
                .find_map(|path| load(path).map_err(|e| why = e.to_string()).ok());
        }
        if self.loaded.is_some() {
            return Ok(self);
        }
        let (name, flag) = (self.name, self.name.to_lowercase());
        Err(Failure(
            NO_DEVICE,
            format!("the server has no {name}. Give `remote serve` --{flag}. {why}"),
        ))
    }

    /// # Safety
    /// `T` must be the function's type.
    pub(super) unsafe fn symbol<T: Copy>(&self, name: &str) -> Outcome<T> {
        // SAFETY: the caller's promise. The library is never unloaded while the worker runs.
        let found = unsafe { self.loaded.as_ref().ok_or(NO_DEVICE)?.get::<T>(name.as_bytes()) };
        found.map(|symbol| *symbol).map_err(|_| NOT_SUPPORTED)
    }

    pub(super) fn outcome(&self, own: Status) -> Outcome {
        if own == 0 { Ok(()) } else { Err(self.base.saturating_add(own)) }
    }
}

/// A library's descriptor that lasts for one call.
pub(super) struct Temporary {
    pub(super) handle: u64,
    destroy: unsafe extern "C" fn(u64) -> Status,
}

impl Temporary {
    /// # Safety
    /// `destructor` must name the function that destroys what `create` makes.
    pub(super) unsafe fn new(
        library: &Library,
        destructor: &str,
        create: impl FnOnce(&mut u64) -> Outcome,
    ) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        let destroy = unsafe { library.symbol(destructor) }?;
        Ok(Self { handle: out(create)?, destroy })
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and this is its destructor.
        unsafe { (self.destroy)(self.handle) };
    }
}
