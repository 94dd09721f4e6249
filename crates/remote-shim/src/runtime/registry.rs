//! The kernels and variables that a program registers as it starts. An image is sent to the GPU
//! when something in it is first used.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::c::{Host, Text, export_plain};
use crate::errors::unsupported;
use crate::gpu::{Gpu, Object, PRIMARY, image_at};
use crate::sys::Lock;
use crate::wire::Outcome;
use crate::wire::status::NOT_FOUND;

/// A binary with up to this many kernels has them all looked up in one round trip. A framework's
/// can hold thousands, and the driver loads each that is looked up.
const MAX_EAGER_KERNELS: usize = 32;

static REGISTRY: Lock<Registry> =
    Lock::new(Registry { binaries: BTreeMap::new(), owners: BTreeMap::new() });

struct Registry {
    /// By the address of nvcc's wrapper, which also serves as the handle.
    binaries: BTreeMap<u64, Binary>,
    /// The wrapper that each stub and shadow was registered with.
    owners: BTreeMap<u64, u64>,
}

#[derive(Default)]
struct Binary {
    /// By the address of each one's stub on the host.
    kernels: BTreeMap<u64, Symbol<u64>>,
    /// By the address of each one's shadow on the host.
    variables: BTreeMap<u64, Symbol<[u64; 2]>>,
    module: u64,
    has_managed_memory: bool,
}

struct Symbol<T> {
    name: Vec<u8>,
    found: Option<T>,
}

impl<T> Symbol<T> {
    fn new(name: &Text) -> Self {
        Self { name: name.get().unwrap_or_default().to_bytes().into(), found: None }
    }

    fn find(&mut self, look_up: impl FnOnce(&[u8]) -> Outcome<T>) -> Outcome<T>
    where
        T: Copy,
    {
        let found = self.found.map_or_else(|| look_up(&self.name), Ok)?;
        Ok(*self.found.insert(found))
    }
}

impl Binary {
    /// Loads it, unless it has been since the last reset.
    fn load(&mut self, gpu: &mut Gpu, wrapper: u64) -> Outcome {
        if self.has_managed_memory {
            return Err(unsupported("a __managed__ variable"));
        }
        if gpu.check(self.module, &Object::Module).is_ok() {
            return Ok(());
        }
        // SAFETY: the wrapper lasts until it is unregistered, which takes the lock that we hold.
        self.module = gpu.load_module(unsafe { image_at(wrapper) }?, PRIMARY)?;
        let mut names = Vec::from_iter(self.kernels.values().map(|kernel| &kernel.name[..]));
        if names.len() > MAX_EAGER_KERNELS {
            names.clear();
        }
        let mut functions = gpu.find_functions(self.module, &names).into_iter();
        for kernel in self.kernels.values_mut() {
            kernel.found = functions.next().and_then(Result::ok);
        }
        self.variables.values_mut().for_each(|variable| variable.found = None);
        Ok(())
    }
}

/// Reaches the loaded binary that holds a stub or a shadow.
fn with_owner<T>(
    gpu: &mut Gpu,
    symbol: u64,
    work: impl FnOnce(&mut Gpu, &mut Binary) -> Outcome<T>,
) -> Outcome<T> {
    REGISTRY.with(|registry| {
        let wrapper = *registry.owners.get(&symbol).ok_or(NOT_FOUND)?;
        let binary = registry.binaries.get_mut(&wrapper).ok_or(NOT_FOUND)?;
        binary.load(gpu, wrapper)?;
        work(gpu, binary)
    })
}

/// The function that a kernel's stub stands for.
pub(super) fn kernel(gpu: &mut Gpu, stub: u64) -> Outcome<u64> {
    with_owner(gpu, stub, |gpu, Binary { kernels, module, .. }| {
        kernels.get_mut(&stub).ok_or(NOT_FOUND)?.find(|name| gpu.find_function(*module, name))
    })
}

/// The address and size of the variable that a shadow stands for.
pub(super) fn variable(gpu: &mut Gpu, shadow: u64) -> Outcome<[u64; 2]> {
    with_owner(gpu, shadow, |gpu, Binary { variables, module, .. }| {
        variables.get_mut(&shadow).ok_or(NOT_FOUND)?.find(|name| gpu.find_global(*module, name))
    })
}

/// Adds a stub or a shadow. A template's stub can be in many binaries, and the first one keeps it.
fn register(handle: u64, symbol: u64, add: impl FnOnce(&mut Binary)) {
    REGISTRY.with(|registry| {
        if registry.binaries.get_mut(&handle).map(add).is_some() {
            registry.owners.entry(symbol).or_insert(handle);
        }
    });
}

fn unregister(handle: u64) {
    REGISTRY.with(|Registry { binaries, owners }| {
        let Some(gone) = binaries.remove(&handle) else { return };
        for symbol in gone.kernels.keys().chain(gone.variables.keys()) {
            if owners.get(symbol) == Some(&handle) {
                owners.remove(symbol);
            }
        }
    });
}

export_plain! {
    fn __cudaRegisterFatBinary(wrapper: Host) -> u64 {
        REGISTRY.with(|registry| registry.binaries.insert(wrapper.address(), Binary::default()));
        wrapper.address()
    }

    fn __cudaRegisterFatBinaryEnd(_handle: u64) {}

    fn __cudaUnregisterFatBinary(handle: u64) {
        unregister(handle);
    }

    fn __cudaRegisterFunction(
        handle: u64, stub: u64, _device: u64, name: Text, _limit: i32, _thread: u64, _block: u64,
        _block_size: u64, _grid_size: u64, _warp_size: u64
    ) {
        register(handle, stub, |binary| drop(binary.kernels.insert(stub, Symbol::new(&name))));
    }

    fn __cudaRegisterVar(
        handle: u64, shadow: u64, _device: u64, name: Text, _external: i32, _bytes: u64,
        _constant: i32, _global: i32
    ) {
        register(handle, shadow, |binary| drop(binary.variables.insert(shadow, Symbol::new(&name))));
    }

    fn __cudaRegisterManagedVar(
        handle: u64, pointer: u64, _device: u64, _name: Text, _external: i32, _bytes: u64,
        _constant: i32, _global: i32
    ) {
        register(handle, pointer, |binary| binary.has_managed_memory = true);
    }

    /// Called only when the host first touches a managed variable.
    fn __cudaInitModule(_handle: u64) -> u8 {
        unsupported("a __managed__ variable");
        0
    }
}
