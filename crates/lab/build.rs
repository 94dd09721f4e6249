//! Lists the workload package's files, so that the binary can carry them.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new("../../workloads").canonicalize()?;
    let package = root.join("gpuwarden_workloads");
    println!("cargo::rerun-if-changed={}", package.display());
    let mut list = String::from("&[");
    for ending in ["py", "cu", "cuh"] {
        let folder = glob::Pattern::escape(&package.to_string_lossy());
        for path in glob::glob(&format!("{folder}/**/*.{ending}"))? {
            let path = path?;
            write!(list, "({:?}, include_str!({path:?})),", path.strip_prefix(&root)?)?;
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("package.rs"), list + "]")?;
    Ok(())
}
