//! Lists the workload package's files and the study's sources, so that the binary can carry them.
//! `workloads/` here holds links to the repository's, which `cargo package` replaces by their files.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    embed("workloads", "gpuwarden_workloads", &["py", "cu", "cuh"], "package.rs")?;
    embed(".", "typst", &["typ", "yaml"], "typst.rs")
}

/// Writes a list of the files in `root`'s `folder`, each with its path from `root`.
fn embed(root: &str, folder: &str, endings: &[&str], out: &str) -> Result<(), Box<dyn Error>> {
    let root = Path::new(root).canonicalize()?;
    let folder = root.join(folder);
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut list = String::from("&[");
    for ending in endings {
        let folder = glob::Pattern::escape(&folder.to_string_lossy());
        for path in glob::glob(&format!("{folder}/**/*.{ending}"))? {
            let path = path?;
            write!(list, "({:?}, include_str!({path:?})),", path.strip_prefix(&root)?)?;
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join(out), list + "]")?;
    Ok(())
}
