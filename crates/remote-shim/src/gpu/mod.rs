//! The remote GPU as this process knows it. The calls of all of CUDA's libraries share it.

pub(crate) mod descriptors;
mod image;
mod launch;
mod memo;
mod memory;
mod modules;
mod streams;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicI32, Ordering};

use self::descriptors::Function;
pub(crate) use self::image::image_at;
pub(crate) use self::launch::{Arguments, launch_attributes};
pub(crate) use self::memory::Place;
pub(crate) use self::streams::{synchronize, synchronize_event, synchronize_stream};
use crate::link::Link;
use crate::sys::{self, Lock};
use crate::wire::status::{INVALID_DEVICE, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALIZED};
use crate::wire::{Call, DEVICE_ATTRIBUTES, Outcome, UNKNOWN};
use crate::{thread, wire};

/// The CUDA whose interface this is.
pub(crate) const VERSION: i32 = 13_000;
/// The handle of the primary context. Others count up from it, clear of CUDA's special streams.
pub(crate) const PRIMARY: u64 = 0x1000;
/// Attributes for what is not passed on: mapped, managed, pageable, registered, virtual and pooled
/// memory, and sharing among processes.
const WITHHELD: [usize; 14] = [19, 83, 88, 89, 91, 99, 100, 101, 102, 103, 113, 115, 119, 125];

pub(crate) struct Gpu {
    pub(crate) link: Link,
    pub(crate) name: Vec<u8>,
    pub(crate) driver_version: i32,
    pub(crate) memory_bytes: u64,
    pub(crate) uuid: [u64; 2],
    attributes: Vec<u64>,
    last_handle: u64,
    /// By handle, with the context that each belongs to.
    objects: BTreeMap<u64, (Object, u64)>,
    blocks: memory::Blocks,
    pinned: memory::Blocks,
    memo: memo::Memo,
    /// How many times the primary context is retained.
    pub(crate) retained: u32,
}

pub(crate) enum Object {
    Context,
    Module,
    Function(Function),
    Stream { flags: u32, priority: i32 },
    Event,
    Blas(Blas),
    Lt(descriptors::Kind, wire::lt::Descriptor),
    Dnn { stream: u64 },
    Tensor(wire::dnn::Tensor),
    Backend(descriptors::Descriptor),
    Pack(wire::dnn::Pack),
}

impl Object {
    /// For checking that a handle is a stream's.
    pub(crate) const STREAM: Self = Self::Stream { flags: 0, priority: 0 };
}

/// What a cuBLAS handle remembers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Blas {
    pub(crate) version: i32,
    pub(crate) stream: u64,
    pub(crate) pointer_mode: i32,
    pub(crate) math_mode: i32,
}

/// Reaches the GPU, connecting on the first call. One thread does so at a time.
pub(crate) fn gpu<T>(work: impl FnOnce(&mut Gpu) -> Outcome<T>) -> Outcome<T> {
    static GPU: Lock<Option<Outcome<Gpu>>> = Lock::new(None);
    static OWNER: AtomicI32 = AtomicI32::new(0);
    // As with NVIDIA's driver, a forked child cannot use what its parent began.
    let process = sys::getpid();
    let owner = OWNER.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed);
    if owner.is_err_and(|owner| owner != process) {
        return Err(NOT_INITIALIZED);
    }
    GPU.with(|gpu| work(gpu.get_or_insert_with(Gpu::open).as_mut().map_err(|status| *status)?))
}

/// Reaches the GPU by its number, of which there is one.
pub(crate) fn device<T>(number: i32, work: impl FnOnce(&mut Gpu) -> Outcome<T>) -> Outcome<T> {
    if number == 0 { gpu(work) } else { Err(INVALID_DEVICE) }
}

/// The context that owns what this thread makes. On the server they are all one.
pub(crate) fn context() -> u64 {
    thread::with(|thread| thread.contexts.last().copied()).unwrap_or(PRIMARY)
}

impl Gpu {
    fn open() -> Outcome<Self> {
        let mut link = Link::open()?;
        let reply = link.ask(Call::Describe {})?;
        let parts =
            reply.words.split_first_chunk().filter(|(_, rest)| rest.len() == DEVICE_ATTRIBUTES);
        let (&[version, memory_bytes, low, high], attributes) = parts.ok_or_else(|| link.lose())?;
        let mut attributes = attributes.to_vec();
        WITHHELD.into_iter().for_each(|attribute| attributes[attribute] = 0);
        Ok(Self {
            link,
            name: reply.text,
            driver_version: VERSION.min(version as i32),
            memory_bytes,
            uuid: [low, high],
            attributes,
            last_handle: PRIMARY,
            objects: BTreeMap::from([(PRIMARY, (Object::Context, 0))]),
            blocks: memory::Blocks::default(),
            pinned: memory::Blocks::default(),
            memo: memo::Memo::default(),
            retained: 0,
        })
    }

    pub(crate) fn attribute(&self, attribute: i32) -> Outcome<i32> {
        known(&self.attributes, attribute)
    }

    /// A handle that nothing has had.
    pub(crate) fn fresh(&mut self) -> u64 {
        self.last_handle += 16;
        self.last_handle
    }

    pub(crate) fn keep(&mut self, handle: u64, object: Object, context: u64) -> u64 {
        self.objects.insert(handle, (object, context));
        handle
    }

    /// Keeps a descriptor, which belongs to no context.
    pub(crate) fn keep_new(&mut self, object: Object) -> u64 {
        let handle = self.fresh();
        self.keep(handle, object, 0)
    }

    pub(crate) fn object(&mut self, handle: u64) -> Outcome<&mut Object> {
        self.objects.get_mut(&handle).map(|(object, _)| object).ok_or(INVALID_HANDLE)
    }

    /// Passes a handle on if it is a live one of the same kind as `like`.
    pub(crate) fn check(&mut self, handle: u64, like: &Object) -> Outcome<u64> {
        use core::mem::discriminant;
        (discriminant(self.object(handle)?) == discriminant(like))
            .then_some(handle)
            .ok_or(INVALID_HANDLE)
    }

    pub(crate) fn destroy(&mut self, handle: u64, like: &Object) -> Outcome {
        self.check(handle, like)?;
        self.discard(handle)
    }

    pub(crate) fn discard(&mut self, handle: u64) -> Outcome {
        let call = match self.objects.remove(&handle).map(|(object, _)| object) {
            Some(Object::Module) => {
                self.objects.retain(
                    |_, (object, _)| !matches!(object, Object::Function(f) if f.module == handle),
                );
                Call::UnloadModule { module: handle }
            }
            Some(Object::Stream { .. }) => Call::DestroyStream { stream: handle },
            Some(Object::Event) => Call::DestroyEvent { event: handle },
            Some(Object::Blas(_)) => Call::DestroyBlas { handle },
            Some(Object::Dnn { .. }) => Call::DestroyDnn { handle },
            Some(Object::Backend(_)) => Call::DestroyDescriptor { descriptor: handle },
            _ => return Ok(()),
        };
        self.link.post(call)
    }

    /// Frees all that a context owns.
    pub(crate) fn reset(&mut self, context: u64) -> Outcome {
        self.link.ask(Call::Synchronize {})?;
        let owned = self.objects.iter().filter(|(_, (_, owner))| *owner == context);
        let owned = Vec::from_iter(owned.map(|(handle, _)| *handle));
        owned.into_iter().rev().try_for_each(|handle| self.discard(handle))?;
        self.blocks.of(context).into_iter().try_for_each(|address| self.free(address))?;
        self.pinned.of(context).into_iter().try_for_each(|address| self.free_pinned(address))
    }
}

fn known(attributes: &[u64], attribute: i32) -> Outcome<i32> {
    let value = attributes.get(attribute as usize).filter(|value| **value != UNKNOWN);
    value.map(|value| *value as i32).ok_or(INVALID_VALUE)
}
