//! Typesets the study from its result files, with the `typst` program.
//!
//! The sources in `typst/` hold no result. They read every figure from the files that are put
//! beside them here, and say "not measured" where one is absent.

mod bursts;
mod inputs;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use gpuwarden_trace::read::Source;

pub use self::inputs::Inputs;
use crate::catalogue;
use crate::error::{Error, at};
use crate::redteam::DISGUISES;

const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/typst.rs"));
const MAX_ERROR_LINES: usize = 8;

/// The files that [`typeset`] gives.
pub const DOCUMENTS: [&str; 4] = ["report.pdf", "proposal.pdf", "slides.pdf", "bibliography.pdf"];

/// The content of each of [`DOCUMENTS`]. The bursts of `examples` are plotted in them.
pub fn typeset(typst: &Path, inputs: &Inputs, examples: &[Source]) -> Result<Vec<Vec<u8>>, Error> {
    let (results, bursts) = (inputs.to_json(), bursts::close_ups(examples)?.to_string());
    let data = [
        ("typst/results.json", &*results),
        ("typst/bursts.json", &bursts),
        ("typst/disguises.json", DISGUISES),
    ];
    let folder = catalogue::unpack(SOURCES.iter().copied().chain(data))?;
    DOCUMENTS.iter().map(|name| compile(typst, &folder.path().join("typst").join(name))).collect()
}

fn compile(typst: &Path, pdf: &Path) -> Result<Vec<u8>, Error> {
    let mut command = Command::new(typst);
    // With its own fonts and no date, the same results give the same bytes on every machine.
    command.args(["compile", "--ignore-system-fonts", "--diagnostic-format", "short"]);
    command.arg(pdf.with_extension("typ")).arg(pdf).stdin(Stdio::null());
    let output = command
        .output()
        .map_err(|error| at(typst)(format!("{error}. Install Typst, or name it with --typst.")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = Vec::from_iter(said.lines().take(MAX_ERROR_LINES)).join(" ");
        return Err(Error::Invalid(format!(
            "typst failed ({}), as it does if a result file is from another version of gpuwarden: {said}",
            output.status
        )));
    }
    fs::read(pdf).map_err(at(pdf))
}
