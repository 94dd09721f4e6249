//! One log, wherever its bytes lie.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::error::{Error, Outcome, Stop};
use super::input::{self, Input, PARQUET_MAGIC};
use super::loss::{BAD_SEGMENT, LossKind};
use super::nsight::Profiles;
use super::options::Options;
use super::output::Output;
use super::summary::Summary;
use super::{detect, parquet};
use crate::{GpuStream, Metadata, Sample, layout};

/// A log that can be read: a file, a pipe, a recording's segments or embedded bytes.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    origin: Origin,
    named: bool,
}

/// What a source turned out to be.
#[derive(Clone, Debug)]
pub enum Content {
    /// A log, whose samples went to the sink.
    Samples(Box<Summary>),
    /// An Nsight Compute report or a PyTorch profiler trace.
    Kernels(Profiles),
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Stdin,
    File(PathBuf),
    Segments(Vec<PathBuf>),
    Memory(Bytes),
    /// An entry of a folder that cannot be opened, and why.
    Unreadable(&'static str),
}

impl Source {
    pub(super) fn new(name: String, origin: Origin, named: bool) -> Self {
        Self { name, origin, named }
    }

    /// A log in any format that is held in memory, such as a `Vec<u8>` or an embedded file.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::new(name.to_owned(), Origin::Memory(Bytes::from_owner(bytes)), true)
    }

    /// The path as the user would say it, or `stdin`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stored size, which [`Options::progress`] counts up to. A pipe has none.
    pub fn size_bytes(&self) -> Option<u64> {
        match &self.origin {
            Origin::Stdin => None,
            Origin::Unreadable(_) => Some(0),
            Origin::File(path) => file_size(path),
            Origin::Segments(paths) => Some(paths.iter().filter_map(|path| file_size(path)).sum()),
            Origin::Memory(bytes) => Some(bytes.len() as u64),
        }
    }

    /// Whether the user gave it, as opposed to a folder that holds it.
    pub fn is_named(&self) -> bool {
        self.named
    }

    /// Streams every sample into `sink`, until the end or until `sink` breaks.
    ///
    /// Samples come in file order, or for formats that store one series after another, in time
    /// order for each GPU. A source without samples is an error.
    pub fn read(
        &self,
        options: &Options,
        sink: &mut dyn FnMut(&GpuStream, &Sample) -> ControlFlow<()>,
    ) -> Result<Summary, Error> {
        let mut output = Output::new(options, sink);
        match self.stream(&mut output) {
            Ok(()) | Err(Stop::Asked) => output.finish(&self.name),
            Err(stop) => Err(stop),
        }
        .map_err(|stop| Error::new(&self.name, stop))
    }

    /// Like [`Self::read`], but it also takes a per-kernel profile.
    pub fn read_any(
        &self,
        options: &Options,
        sink: &mut dyn FnMut(&GpuStream, &Sample) -> ControlFlow<()>,
    ) -> Result<Content, Error> {
        let mut output = Output::new(options, sink);
        output.profiles = Some(None);
        match (self.stream(&mut output), output.profiles.take().flatten()) {
            (_, Some(mut found)) => {
                found.warnings.iter_mut().for_each(|text| *text = format!("{}: {text}", self.name));
                Ok(Content::Kernels(found))
            }
            (Ok(()) | Err(Stop::Asked), _) => {
                output.finish(&self.name).map(|summary| Content::Samples(summary.into()))
            }
            (Err(stop), _) => Err(stop),
        }
        .map_err(|stop| Error::new(&self.name, stop))
    }

    /// What is stored beside the signals, ahead of a read: a Parquet footer or a sidecar. A pipe can
    /// be read only once, so it has nothing. Damage, and the owners in a Prometheus log's labels,
    /// are left for [`Self::read`] to report.
    pub fn metadata(&self, options: &Options) -> Metadata {
        let mut stop = |_: &GpuStream, _: &Sample| ControlFlow::Break(());
        let options = Options { progress: None, ..options.clone() };
        let mut output = Output::new(&options, &mut stop);
        output.wants_only_metadata = true;
        match &self.origin {
            Origin::Segments(paths) => paths
                .iter()
                .filter_map(|path| File::open(path).ok())
                .for_each(|file| _ = parquet::read_footer(&file, &mut output)),
            _ if self.size_bytes().is_some() => _ = self.stream(&mut output),
            _ => {}
        }
        output.into_metadata()
    }

    fn stream(&self, output: &mut Output) -> Outcome {
        match &self.origin {
            Origin::Stdin => read_stream(io::stdin().lock(), output),
            Origin::File(path) if !self.named && is_document(path) => Err(Stop::Document),
            Origin::Unreadable(cause) => Err(Stop::Invalid((*cause).to_owned())),
            Origin::File(path) => read_file(path, output),
            Origin::Segments(paths) => read_segments(paths, output),
            Origin::Memory(bytes) if bytes.starts_with(PARQUET_MAGIC) => {
                parquet::read(bytes.clone(), output)
            }
            Origin::Memory(bytes) => read_stream(&bytes[..], output),
        }
    }
}

/// These often quote a log as an example, which must not pass for one more GPU.
fn is_document(path: &Path) -> bool {
    const ENDINGS: [&str; 9] = ["md", "rst", "html", "py", "ipynb", "sh", "rs", "yaml", "yml"];
    path.extension()
        .is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

fn read_file(path: &Path, output: &mut Output) -> Outcome {
    let mut file = File::open(path)?;
    let mut magic = Vec::new();
    file.by_ref().take(PARQUET_MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic == PARQUET_MAGIC && file.metadata()?.is_file() {
        return parquet::read(file, output);
    }
    let sidecar = layout::sidecar(path);
    if sidecar.is_file() {
        match fs::read(&sidecar) {
            Ok(json) => output.add_metadata(&json)?,
            Err(error) => {
                let message = format!("ignored {}: {}", sidecar.display(), Stop::from(error));
                output.losses.add(LossKind::Metadata, message);
            }
        }
    }
    read_stream(magic.chain(file), output)
}

fn read_stream(stored: impl Read, output: &mut Output) -> Outcome {
    match input::open(stored, output.options, &output.input)? {
        Input::Text(..) if output.wants_only_metadata => Ok(()),
        Input::Text(head, stream) => detect::read_text(&head, stream, output),
        Input::Parquet(bytes) => parquet::read_counted(Bytes::from(bytes), 0, output),
    }
}

fn file_size(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|found| found.len())
}

fn read_segments(paths: &[PathBuf], output: &mut Output) -> Outcome {
    for path in paths {
        match File::open(path).map_err(Stop::from).and_then(|file| parquet::read(file, output)) {
            Err(Stop::Invalid(cause) | Stop::Unrecognised(cause)) if !output.is_too_new() => {
                let name = path.file_name().unwrap_or_default().display();
                output.discard(BAD_SEGMENT, || format!("{name}: {}", cause.trim_end_matches('.')));
            }
            other => other?,
        }
    }
    Ok(())
}
