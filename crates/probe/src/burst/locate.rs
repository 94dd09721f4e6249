//! Where CUPTI may be. It does not come with the driver, but the CUDA toolkit, pip and conda
//! all install it.

use std::env;
use std::path::{Path, PathBuf};

const LOADER_NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];
const UNDER_A_PREFIX: [&str; 6] = [
    "extras/CUPTI/lib64",
    "lib64",
    "lib",
    "targets/*/lib",
    "lib/python3*/*-packages/nvidia/cu[0-9]*/lib",
    "lib/python3*/*-packages/nvidia/cuda_cupti/lib",
];

/// The libraries to try, best first.
pub(super) fn candidates(given: Option<&Path>) -> Vec<PathBuf> {
    match given {
        Some(folder) if folder.is_dir() => libraries(folder, "."),
        Some(file) => vec![file.to_owned()],
        None => {
            let prefixes = prefixes();
            let found = prefixes.iter().flat_map(|prefix| {
                UNDER_A_PREFIX.iter().flat_map(|under| libraries(prefix, under))
            });
            LOADER_NAMES.iter().map(PathBuf::from).chain(found).collect()
        }
    }
}

fn prefixes() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let mut prefixes: Vec<PathBuf> = named.iter().filter_map(env::var_os).map(Into::into).collect();
    prefixes.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    prefixes.extend(newest_first("/usr/local/cuda-*"));
    // An environment whose programs are on PATH need not have been activated.
    let path = env::var_os("PATH").unwrap_or_default();
    prefixes.extend(env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned())));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    // Loading code from wherever the program happens to be started would be a trap.
    prefixes.retain(|prefix| prefix.is_absolute());
    prefixes
}

fn libraries(prefix: &Path, pattern: &str) -> Vec<PathBuf> {
    let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
    newest_first(&format!("{prefix}/{pattern}/libcupti.so.[0-9][0-9]"))
}

fn newest_first(pattern: &str) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = glob::glob(pattern).into_iter().flatten().flatten().collect();
    paths.reverse();
    paths
}
