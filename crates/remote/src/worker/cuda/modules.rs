//! Loads modules, and looks up their functions.

use std::io::{self, Write};

use gpuwarden_remote_shim::wire::status::INVALID_VALUE;
use gpuwarden_remote_shim::wire::{FUNCTION_ATTRIBUTES, MIN_CACHED_IMAGE, Outcome, Reply};

use super::{Cuda, Function, attributes, c_string, out, words};

/// More than fit in a launch.
const MAX_PARAMETERS: u64 = 8000;

impl Cuda {
    pub(super) fn load_module(&mut self, number: u64, mut image: Vec<u8>) -> Outcome {
        // PTX from a file has no terminator.
        image.push(0);
        // SAFETY: an image is as sound as the client, which is trusted to run code on the GPU.
        let handle = out(|handle| unsafe { self.driver.cuModuleLoadData(handle, image.as_ptr()) })?;
        self.modules.0.insert(number, (handle, image));
        Ok(())
    }

    /// A cache that cannot be written is given up, with a line in the server's log.
    pub(super) fn keep_image(&mut self, image: &[u8]) {
        let cache = self.images.as_ref().filter(|_| image.len() >= MIN_CACHED_IMAGE);
        if let Some((cache, Err(why))) = cache.map(|cache| (cache, cache.keep(image))) {
            let folder = cache.folder.display();
            let _ = writeln!(
                io::stderr(),
                "Cannot keep kernels in {folder}: {why}. Give --image-cache."
            );
            self.images = None;
        }
    }

    pub(super) fn find_function(
        &mut self,
        module: u64,
        number: u64,
        name: Vec<u8>,
    ) -> Outcome<Reply> {
        let (driver, owner, name) = (&self.driver, self.modules.get(module)?.0, c_string(name)?);
        // SAFETY: the module is loaded, and the name is a C string.
        let handle =
            out(|handle| unsafe { driver.cuModuleGetFunction(handle, owner, name.as_ptr()) })?;
        // SAFETY: the function is the driver's own.
        let get =
            |value: &mut i32, index| unsafe { driver.cuFuncGetAttribute(value, index, handle) };
        let mut facts = Vec::from_iter(attributes(FUNCTION_ATTRIBUTES, get));
        let mut layout = Vec::new();
        for index in 0..MAX_PARAMETERS {
            // SAFETY: as above.
            match out(|[offset, size]: &mut [u64; 2]| unsafe {
                driver.cuFuncGetParamInfo(handle, index, offset, size)
            }) {
                Ok(parameter) => layout.push(parameter),
                // There is no call for their number: this is how the driver says that they are over.
                Err(INVALID_VALUE) => break,
                Err(status) => return Err(status),
            }
        }
        facts.extend(layout.as_flattened());
        self.functions.0.insert(number, Function { handle, module, layout });
        Ok(words(facts))
    }
}
