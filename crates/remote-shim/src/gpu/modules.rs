//! Modules and their functions.

use alloc::vec::Vec;

use super::descriptors::Function;
use super::{Gpu, Object, known};
use crate::wire::status::{INVALID_HANDLE, NOT_FOUND};
use crate::wire::{Call, Field, MIN_CACHED_IMAGE, Outcome};

const MAX_PARAMETERS: u64 = 32 << 10;

impl Function {
    pub(crate) fn attribute(&self, attribute: i32) -> Outcome<i32> {
        known(&self.attributes, attribute)
    }
}

impl Gpu {
    pub(crate) fn load_module(&mut self, image: &[u8], context: u64) -> Outcome<u64> {
        let module = self.fresh();
        let cached = if image.len() < MIN_CACHED_IMAGE {
            Err(NOT_FOUND)
        } else {
            let digest = self.link.digest(image)?;
            self.link.ask(Call::LoadCachedModule { module, digest })
        };
        if matches!(cached, Err(NOT_FOUND)) {
            let ticket = self.link.start(Call::LoadModule { module })?;
            self.link.attach(image)?;
            self.link.collect(ticket)?;
        } else {
            cached?;
        }
        Ok(self.keep(module, Object::Module, context))
    }

    /// Looks up any number of functions in one round trip.
    pub(crate) fn find_functions(&mut self, module: u64, names: &[&[u8]]) -> Vec<Outcome<u64>> {
        let mut start = |name: &&[u8]| {
            let (module, function) = (self.check(module, &Object::Module)?, self.fresh());
            let call = Call::FindFunction { module, function, name: name.to_vec() };
            Ok((function, self.link.start(call)?))
        };
        let started: Vec<Outcome<_>> = names.iter().map(&mut start).collect();
        let finish = |(started, name): (Outcome<(u64, u64)>, &&[u8])| {
            let (function, ticket) = started?;
            let words = self.link.collect(ticket)?.words;
            let (&attributes, layout) =
                words.split_first_chunk().ok_or_else(|| self.link.lose())?;
            let layout = layout.as_chunks().0.to_vec();
            if layout.iter().any(|[offset, size]| offset.saturating_add(*size) > MAX_PARAMETERS) {
                return Err(self.link.lose());
            }
            let found =
                Function { module, name: name.to_vec(), attributes, cache_config: 0, layout };
            Ok(self.keep(function, Object::Function(found), 0))
        };
        started.into_iter().zip(names).map(finish).collect()
    }

    pub(crate) fn find_function(&mut self, module: u64, name: &[u8]) -> Outcome<u64> {
        let is_it = |object: &Object| matches!(object, Object::Function(f) if f.module == module && f.name == name);
        match self.objects.iter().find(|(_, (object, _))| is_it(object)) {
            Some((handle, _)) => Ok(*handle),
            None => self.find_functions(module, &[name]).pop().unwrap_or(Err(INVALID_HANDLE)),
        }
    }

    /// A variable's address and size.
    pub(crate) fn find_global(&mut self, module: u64, name: &[u8]) -> Outcome<[u64; 2]> {
        let module = self.check(module, &Object::Module)?;
        let [address, bytes] = self.link.ask_for(Call::FindGlobal { module, name: name.into() })?;
        // No context owns it, so it cannot be freed.
        self.blocks.add(address, bytes, 0);
        Ok([address, bytes])
    }

    pub(crate) fn function(&mut self, handle: u64) -> Outcome<&mut Function> {
        match self.object(handle)? {
            Object::Function(function) => Ok(function),
            _ => Err(INVALID_HANDLE),
        }
    }

    pub(crate) fn set_function_attribute(
        &mut self,
        function: u64,
        attribute: i32,
        value: i32,
    ) -> Outcome {
        self.function(function)?;
        let call = Call::SetFunctionAttribute { function, attribute, value };
        self.try_once(call.frame(), call)?;
        if let Some(cached) = self.function(function)?.attributes.get_mut(attribute as usize) {
            *cached = (value as u32).into();
        }
        Ok(())
    }

    pub(crate) fn occupancy(
        &mut self,
        function: u64,
        threads: i32,
        shared_bytes: u64,
    ) -> Outcome<i32> {
        let call = Call::Occupancy { function, threads, shared_bytes };
        let Function { attributes, cache_config, .. } = self.function(function)?;
        let mut key = call.frame();
        attributes.put(&mut key);
        cache_config.put(&mut key);
        Ok(self.recall_as(key, call)?.pop().ok_or_else(|| self.link.lose())? as i32)
    }

    pub(crate) fn set_cache_config(&mut self, function: u64, config: i32) -> Outcome {
        self.function(function)?;
        let call = Call::SetCacheConfig { function, config };
        self.try_once(call.frame(), call)?;
        self.function(function).map(|function| function.cache_config = config)
    }
}
