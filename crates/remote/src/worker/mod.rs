//! The process that holds one client's share of the GPU.

mod backlog;
#[allow(unsafe_code, reason = "it calls NVIDIA's libraries")]
mod cuda;
mod device;
mod executor;
mod images;
#[allow(unsafe_code, reason = "it calls libc")]
mod process;
mod queue;
mod simulated;

use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::{env, thread};

use gpuwarden_remote_shim::wire::MAX_IMAGE;
use gpuwarden_remote_shim::wire::status::NO_DEVICE;

use self::backlog::Backlog;
use self::cuda::Cuda;
pub use self::cuda::{CudaOptions, check_driver};
use self::device::{Device, Failure};
use self::executor::Executor;
pub use self::images::ImageCache;
use self::simulated::Simulated;
use crate::error::{Error, at};
use crate::frames;

/// The variable in which the server gives a worker its client's key.
pub(crate) const CLIENT: &str = "GPUWARDEN_REMOTE_CLIENT";

/// What runs a client's calls.
#[derive(Clone, Debug)]
pub enum Backend {
    /// A real GPU.
    Cuda(CudaOptions),
    /// A model of the time that the leak test's network takes.
    Simulated,
}

/// Serves the client whose lanes are this process's stdin and stdout, until they end.
pub fn work(backend: Backend) -> Result<(), Error> {
    let lanes = process::take_lanes().map_err(at("only `remote serve` can start a worker"))?;
    let (shared, (ended, ends)) = (Arc::new((lanes, Backlog::default())), mpsc::channel());
    type Task = Box<dyn FnOnce(&[UnixStream; 2], &Backlog) -> io::Result<()> + Send>;
    let tasks: [Task; 3] = [
        Box::new(|[commands, _], backlog| read_requests(commands, backlog)),
        Box::new(|[_, bulk], backlog| read_data(bulk, backlog)),
        Box::new(move |lanes, backlog| Executor::new(lanes, open(backend)).run(backlog)),
    ];
    for task in tasks {
        let (shared, ended) = (Arc::clone(&shared), ended.clone());
        let thread = thread::Builder::new().stack_size(8 << 20);
        thread.spawn(move || ended.send(task(&shared.0, &shared.1))).map_err(at("no thread"))?;
    }
    match ends.recv() {
        Ok(Err(error)) if !has_left(&error) => Err(at("the client was dropped")(error)),
        _ => Ok(()),
    }
}

fn has_left(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
    )
}

fn read_requests(commands: &UnixStream, backlog: &Backlog) -> io::Result<()> {
    let mut commands = BufReader::with_capacity(64 << 10, commands);
    loop {
        let mut request = Some(frames::message(&mut commands)?);
        backlog.when(|queue| request.take_if(|_| queue.has_room()).map(|next| queue.push(next)))?;
    }
}

fn read_data(mut bulk: &UnixStream, backlog: &Backlog) -> io::Result<()> {
    loop {
        backlog.when(|queue| queue.has_room_for_data().then_some(()))?;
        let mut data = Some(frames::frame(&mut bulk, MAX_IMAGE)?);
        backlog.when(|queue| data.take().map(|data| queue.push_data(data)))?;
    }
}

fn open(backend: Backend) -> Result<Box<dyn Device>, Failure> {
    let Backend::Cuda(mut options) = backend else { return Ok(Box::new(Simulated::default())) };
    let client = env::var(CLIENT).ok();
    options.images = options.images.zip(client).map(|(cache, client)| cache.of_client(&client));
    match Cuda::open(options) {
        Ok(cuda) => Ok(Box::new(cuda)),
        Err(why) => Err(Failure(NO_DEVICE, format!("the server has no GPU to give: {why}"))),
    }
}
