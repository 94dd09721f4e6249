//! A remote GPU over a channel whose sizes and times are fixed in advance.
//!
//! ```text
//! program ─ shim ─ Folder ─ Tunnel ══ records ══ Tunnel ─ Server ─ worker ─ driver
//! ```
//!
//! A [`Folder`] gives a program libraries that stand in for CUDA's, and [`connect`] opens the
//! [`Tunnel`] that carries their requests. A [`Server`] starts a process for each client, which
//! calls [`work`]. [`leak_test`] measures what an observer of the tunnel learns.

mod client;
mod error;
mod folder;
mod frames;
mod key;
mod leak;
mod profile;
mod protocol;
mod realtime;
mod relay;
mod server;
mod tunnel;
mod worker;

pub use client::connect;
pub use error::Error;
pub use folder::Folder;
pub use key::{Key, PublicKey};
pub use leak::{Case, Finding, LeakReport, LeakTest, Scores, leak_test};
pub use profile::{Profile, Terms};
pub use protocol::Fault;
pub use realtime::SchedulingMode;
pub use relay::{Direction, Traffic, relay};
pub use server::Server;
pub use tunnel::{Summary, Tunnel};
pub use worker::{Backend, CudaOptions, ImageCache, check_driver, work};
