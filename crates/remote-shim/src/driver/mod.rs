//! The driver API, as `cuda.h` declares it.

mod device;
mod launch;
mod memory;
mod modules;
mod resolve;
