//! A static estimate of each kernel's work, from PTX.
//!
//! `fatbin` finds the PTX modules in a binary, `parse` splits a module into functions and
//! instructions, and `count` adds up what one thread of each kernel does.

mod count;
mod fatbin;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::count::Work;
use self::fatbin::MAX_MODULE_BYTES;
use crate::predict::bare_name;
use crate::{Error, document};

/// The kernels of a program, by their mangled names.
#[derive(Clone, Debug, Default)]
pub struct Code(BTreeMap<String, Work>);

impl Code {
    /// Reads PTX text, or the PTX that nvcc embeds in a program, library, object or fatbin.
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let mut code = Self::default();
        let mut add = |ptx: &[u8]| {
            count::kernels(&parse::stripped(&document::text(ptx)))
                .map(|kernels| code.0.extend(kernels))
        };
        let containers = fatbin::for_each_ptx(bytes, &mut add)?;
        if containers == 0 && !bytes.starts_with(b"\x7fELF") {
            if bytes.len() > MAX_MODULE_BYTES {
                return Err(Error::new(format!(
                    "it is over the limit of {} MiB of PTX",
                    MAX_MODULE_BYTES >> 20
                )));
            }
            add(bytes)?;
        }
        match (code.0.is_empty(), containers) {
            (false, _) => Ok(code),
            (true, 0) => {
                Err(Error::new("it is neither PTX with a kernel, nor a binary that embeds any"))
            }
            (true, _) => Err(Error::new(
                "it holds machine code but no PTX kernel. Compile with -gencode arch=compute_90,code=compute_90",
            )),
        }
    }

    /// The kernel with this mangled name, or else the first whose bare name is the same.
    pub fn find(&self, name: &str) -> Option<&Work> {
        self.0.get(name).or_else(|| {
            let bare = bare_name(name);
            self.iter()
                .find(|(own, _)| own.contains(&bare) && bare_name(own) == bare)
                .map(|(_, work)| work)
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Work)> {
        self.0.iter()
    }
}
