//! Checks each client, and gives it a process of its own. The server itself never calls CUDA.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::{Error, at};
use crate::frames::{HANDSHAKE_TIME, part};
use crate::key::{Key, PublicKey};
use crate::protocol::Fault;
use crate::protocol::handshake::{BANNER, Responder, Session, check_banner};
use crate::tunnel::{Summary, Tunnel};
use crate::worker::CLIENT;

/// How many connections, beyond the clients, may be waiting to prove themselves.
const MAX_STRANGERS: usize = 64;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Lends a GPU.
pub struct Server {
    key: Key,
    allowed: Vec<PublicKey>,
    max_clients: usize,
    worker: (PathBuf, Vec<OsString>),
    clients: AtomicUsize,
    handshakes: Handshakes,
}

impl Server {
    /// `worker` is a program and its arguments, which must call [`work`](crate::work).
    pub fn new(
        key: Key,
        allowed: Vec<PublicKey>,
        max_clients: usize,
        worker: (PathBuf, Vec<OsString>),
    ) -> Self {
        Self {
            key,
            allowed,
            max_clients,
            worker,
            clients: AtomicUsize::new(0),
            handshakes: Handshakes::default(),
        }
    }

    /// Serves for ever, and tells `log` of each connection.
    pub fn run(&self, listener: &TcpListener, log: &(dyn Fn(Arguments) + Sync)) -> ! {
        thread::scope(|scope| {
            loop {
                let started = listener.accept().and_then(|(socket, peer)| {
                    self.handshakes.add(peer, socket.try_clone()?);
                    thread::Builder::new().spawn_scoped(scope, move || {
                        match self
                            .attend(socket, peer, &|event| log(format_args!("{peer}: {event}")))
                        {
                            Ok(sent) => log(format_args!(
                                "{peer}: ended after {:.1} s, with {} of {} ticks late",
                                sent.seconds, sent.late_ticks, sent.ticks
                            )),
                            Err(error) => log(format_args!("{peer}: {error}")),
                        }
                    })
                });
                if let Err(error) = started {
                    log(format_args!("cannot take a connection: {error}"));
                    thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        })
    }

    /// Serves one connection. When this returns, the client's process and all that it held are gone.
    pub(crate) fn attend(
        &self,
        socket: TcpStream,
        peer: SocketAddr,
        log: &dyn Fn(Arguments),
    ) -> Result<Summary, Error> {
        let greeted = self.greet(&socket);
        self.handshakes.remove(peer);
        let (mut session, client) = greeted?;
        let seat = match self.allowed.contains(&client) {
            true => Seat::take(&self.clients, self.max_clients).ok_or(Fault::Busy),
            false => Err(Fault::UnknownClient),
        };
        let verdict = session.give_verdict(&seat.as_ref().map(drop).map_err(Fault::clone))?;
        (&socket).write_all(&verdict).map_err(at("the handshake failed"))?;
        let _seat = seat.map_err(|why| Error::Invalid(format!("refused {client}: {why}")))?;
        let profile = session.terms.profile;
        let tunnel = Tunnel::start(socket, session)?;
        let worker = self.start_worker(&tunnel, client).map_err(at("cannot start a worker"))?;
        log(format_args!("{client} has process {}, with the {profile} profile", worker.0.id()));
        tunnel.wait()
    }

    fn greet(&self, mut socket: &TcpStream) -> Result<(Session, PublicKey), Error> {
        let deadline = Instant::now() + HANDSHAKE_TIME;
        let failed = at("the handshake failed");
        socket.set_nodelay(true).and_then(|()| socket.write_all(&BANNER)).map_err(&failed)?;
        check_banner(part(socket, deadline)?)?;
        let (responder, hello) = Responder::new(&self.key, &part(socket, deadline)?)?;
        socket.write_all(&hello).map_err(failed)?;
        Ok(responder.check(&part(socket, deadline)?)?)
    }

    fn start_worker(&self, tunnel: &Tunnel, client: PublicKey) -> io::Result<Worker> {
        let ((commands, stdin), (bulk, stdout)) = (UnixStream::pair()?, UnixStream::pair()?);
        let mut command = Command::new(&self.worker.0);
        command.args(&self.worker.1).stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
        let worker = Worker(command.env(CLIENT, client.to_string()).spawn()?);
        tunnel.port()([commands, bulk])?;
        Ok(worker)
    }
}

/// The connections that have yet to prove a key, the oldest first.
#[derive(Default)]
struct Handshakes(Mutex<Vec<(SocketAddr, TcpStream)>>);

impl Handshakes {
    fn lock(&self) -> MutexGuard<'_, Vec<(SocketAddr, TcpStream)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Refusing newcomers would let a few silent ones shut every client out. So when there is no
    /// room, the host with the most of them loses its oldest.
    fn add(&self, peer: SocketAddr, socket: TcpStream) {
        let mut open = self.lock();
        open.push((peer, socket));
        if open.len() > MAX_STRANGERS {
            let mut by_host = BTreeMap::<_, usize>::new();
            open.iter().for_each(|(peer, _)| *by_host.entry(peer.ip()).or_default() += 1);
            let oldest = (0..open.len()).rev().max_by_key(|&at| by_host[&open[at].0.ip()]);
            // It may have closed already.
            let _ = open.remove(oldest.unwrap_or(0)).1.shutdown(Shutdown::Both);
        }
    }

    fn remove(&self, peer: SocketAddr) {
        self.lock().retain(|(own, _)| *own != peer);
    }
}

/// Killed when dropped, whatever its kernels are doing. The driver then frees what it held.
struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        // Both are harmless once it has ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// One of a limited number of places.
struct Seat<'a>(&'a AtomicUsize);

impl<'a> Seat<'a> {
    fn take(taken: &'a AtomicUsize, most: usize) -> Option<Self> {
        let one_more = |count| (count < most).then_some(count + 1);
        taken.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_more).ok().map(|_| Self(taken))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::AcqRel);
    }
}
