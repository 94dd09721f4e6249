//! Reads logs through the crate's public interface.

#![cfg(test)]

mod formats;
mod limits;
mod pitfalls;
mod properties;
mod public;
mod recordings;
mod saved;
mod sources;
mod support;
