//! Names that the readers and writers of our own recordings agree on.

use std::path::{Path, PathBuf};

pub(crate) const TIMESTAMP: &str = "timestamp";
pub(crate) const GPU_INDEX: &str = "gpu_index";
pub(crate) const GPU_UUID: &str = "gpu_uuid";
pub(crate) const GPU_NAME: &str = "gpu_name";
pub(crate) const HOST: &str = "host";
pub(crate) const MIG_INSTANCE: &str = "mig_instance";

/// The key in a Parquet footer whose value is the metadata, as JSON.
pub const METADATA_KEY: &str = "gpuwarden";
pub(crate) const SIDECAR_SUFFIX: &str = ".meta.json";
/// Ends the name of a file that is still being written.
pub(crate) const PARTIAL_SUFFIX: &str = ".partial";

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Where a CSV recording keeps its metadata.
pub(crate) fn sidecar(csv: &Path) -> PathBuf {
    with_suffix(csv, SIDECAR_SUFFIX)
}

/// Where the closed segments of a one-file recording lie until it is finished.
pub(crate) fn segment_folder(file: &Path) -> PathBuf {
    with_suffix(file, ".segments")
}

pub(crate) fn segment_name(number: u64) -> String {
    format!("segment-{number:08}.parquet")
}

/// The inverse of [`segment_name`].
pub(crate) fn segment_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_prefix("segment-")?.strip_suffix(".parquet")?.parse().ok()
}
