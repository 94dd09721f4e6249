//! The sockets to the launcher, and the replies that are still to come on them.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use crate::progress::Progress;
use crate::sys::{self, Socket, Watch};
use crate::wire::status::{DEVICE_UNAVAILABLE, INVALID_VALUE, NO_DEVICE};
use crate::wire::{
    Call, FOLDER, Field, LOG_WAITS, MAX_MESSAGE, Outcome, PIECE, Reply, Request, SOCKETS, Status,
};

/// No thread reads replies in the background, so all that can be on their way must fit in the
/// launcher's buffer, which is twice this.
const MAX_BACKLOG: u64 = 16 << 20;
/// What a download costs beside its bytes.
const REPLY_BYTES: u64 = 256;

pub(crate) struct Link {
    commands: Socket,
    bulk: Socket,
    digests: Socket,
    pub(crate) progress: Progress,
    last_ticket: u64,
    /// With `--log-waits`, the calls that have been started since the last wait.
    unlogged: Option<BTreeMap<u64, &'static str>>,
    /// Where each unfinished download goes.
    downloads: BTreeMap<u64, Range<u64>>,
    backlog: u64,
    /// Replies that came while another was awaited.
    early: BTreeMap<u64, Reply>,
    /// Once set, every call fails.
    failure: Option<Status>,
    /// What the server last had us tell the user.
    told: Vec<u8>,
}

impl Link {
    pub(crate) fn open() -> Outcome<Self> {
        let Some(folder) = sys::variable(FOLDER) else {
            sys::warn(format_args!("this library works only under `gpuwarden remote run`"));
            return Err(NO_DEVICE);
        };
        let connect = |name: &str| Socket::connect(&[&folder, &b"/"[..], name.as_bytes()].concat());
        // The launcher greets only the first process that calls.
        let commands = connect(SOCKETS[0]).filter(|socket| socket.receive(&mut [0]).is_some());
        let others = |first| Some((first, connect(SOCKETS[1])?, connect(SOCKETS[2])?));
        let Some((commands, bulk, digests)) = commands.and_then(others) else {
            sys::warn(format_args!(
                "another process has had the remote GPU. Give each its own `gpuwarden remote run`."
            ));
            return Err(DEVICE_UNAVAILABLE);
        };
        let (downloads, early, told) = Default::default();
        Ok(Self {
            commands,
            bulk,
            digests,
            progress: Progress::default(),
            last_ticket: 0,
            unlogged: sys::variable(LOG_WAITS).map(|_| BTreeMap::new()),
            downloads,
            backlog: 0,
            early,
            failure: None,
            told,
        })
    }

    /// Sends a call that nothing waits for.
    pub(crate) fn post(&mut self, call: Call) -> Outcome {
        self.send(Request { ticket: 0, call })
    }

    /// Sends a call whose reply [`Self::collect`] will give.
    pub(crate) fn start(&mut self, call: Call) -> Outcome<u64> {
        self.last_ticket += 1;
        if let Some(unlogged) = &mut self.unlogged {
            unlogged.insert(self.last_ticket, call.name());
        }
        self.send(Request { ticket: self.last_ticket, call })?;
        Ok(self.last_ticket)
    }

    pub(crate) fn collect(&mut self, ticket: u64) -> Outcome<Reply> {
        self.log_wait(ticket);
        loop {
            match self.early.remove(&ticket) {
                Some(reply) if reply.status == 0 => return Ok(reply),
                Some(reply) => return Err(reply.status),
                None => self.receive()?,
            }
        }
    }

    /// Takes in what has come already, without waiting for more.
    pub(crate) fn catch_up(&mut self) -> Outcome {
        while self.commands.watch().is_readable(0) {
            self.receive()?;
        }
        self.check()
    }

    /// Gives the socket to wait on, unless this reply has come.
    pub(crate) fn pending(&mut self, ticket: u64) -> Option<Watch> {
        self.log_wait(ticket);
        let is_over = self.catch_up().is_err() || self.early.contains_key(&ticket);
        (!is_over).then(|| self.commands.watch())
    }

    /// Calls that were started together share a round trip, and so a line.
    fn log_wait(&mut self, ticket: u64) {
        let Some(unlogged) = &mut self.unlogged else { return };
        if let Some(name) = unlogged.get(&ticket) {
            sys::warn(format_args!("waiting for {name}"));
            unlogged.clear();
        }
    }

    /// The SHA-256 of an image.
    pub(crate) fn digest(&mut self, image: &[u8]) -> Outcome<[u8; 32]> {
        let mut digest = [0; _];
        let answered =
            self.digests.send_frame(image).and_then(|()| self.digests.receive(&mut digest));
        answered.map(|()| digest).ok_or_else(|| self.lose())
    }

    pub(crate) fn ask(&mut self, call: Call) -> Outcome<Reply> {
        let ticket = self.start(call)?;
        self.collect(ticket)
    }

    /// Asks for a reply of exactly `N` words.
    pub(crate) fn ask_for<const N: usize>(&mut self, call: Call) -> Outcome<[u64; N]> {
        self.ask(call)?.words.try_into().map_err(|_| self.lose())
    }

    /// Sends the data of the call that was just sent.
    pub(crate) fn attach(&mut self, bytes: &[u8]) -> Outcome {
        self.bulk.send_frame(bytes).ok_or_else(|| self.lose())
    }

    /// Starts a download, which lands while some later call waits.
    ///
    /// # Safety
    /// `to` must stay writable until [`Self::settle`] has covered it.
    pub(crate) unsafe fn download(&mut self, stream: u64, from: u64, to: Range<u64>) -> Outcome {
        for start in to.clone().step_by(PIECE) {
            let bytes = (to.end - start).min(PIECE as u64);
            while self.backlog + bytes > MAX_BACKLOG {
                self.receive()?;
            }
            let address = from + (start - to.start);
            let ticket = self.start(Call::Download { stream, address, bytes })?;
            self.downloads.insert(ticket, start..start + bytes);
            self.backlog += bytes + REPLY_BYTES;
        }
        Ok(())
    }

    /// Waits for the downloads that touch this memory.
    pub(crate) fn settle(&mut self, memory: &Range<u64>) -> Outcome {
        let touches = |to: &Range<u64>| to.start < memory.end && memory.start < to.end;
        while let Some((&ticket, _)) = self.downloads.iter().find(|(_, to)| touches(to)) {
            self.log_wait(ticket);
            self.receive()?;
        }
        self.check()
    }

    fn check(&self) -> Outcome {
        self.failure.map_or(Ok(()), Err)
    }

    fn send(&mut self, request: Request) -> Outcome {
        self.check()?;
        let frame = request.frame();
        if frame.len() > MAX_MESSAGE {
            return Err(INVALID_VALUE);
        }
        self.progress.note_request(&request);
        self.commands.send(&frame).ok_or_else(|| self.lose())
    }

    fn receive(&mut self) -> Outcome {
        self.check()?;
        let reply = self.read_reply().ok_or_else(|| self.lose())?;
        if reply.status != 0 && !reply.text.is_empty() && reply.text != self.told {
            let text = String::from_utf8_lossy(&reply.text).replace(char::is_control, " ");
            sys::warn(format_args!("{text}"));
            self.told.clone_from(&reply.text);
        }
        self.progress.note_reply(&reply);
        if reply.ticket == 0 {
            return Ok(());
        }
        let Some(to) = self.downloads.remove(&reply.ticket) else {
            self.early.insert(reply.ticket, reply);
            return Ok(());
        };
        let bytes = to.end - to.start;
        self.backlog -= bytes + REPLY_BYTES;
        if reply.status != 0 {
            // The call that started it may have returned long ago, and must not seem to have worked.
            self.failure = Some(reply.status);
            return self.check();
        }
        // SAFETY: whoever called `download` keeps this memory writable.
        unsafe { self.bulk.receive_at(to.start as *mut u8, bytes as usize) }
            .ok_or_else(|| self.lose())
    }

    fn read_reply(&self) -> Option<Reply> {
        let mut length = [0; 4];
        self.commands.receive(&mut length)?;
        let length = Some(u32::from_le_bytes(length) as usize).filter(|n| *n <= MAX_MESSAGE)?;
        let mut bytes = vec![0; length];
        self.commands.receive(&mut bytes)?;
        Reply::decode(&bytes)
    }

    /// Gives the link up for good.
    pub(crate) fn lose(&mut self) -> Status {
        *self.failure.get_or_insert_with(|| {
            sys::warn(format_args!("the connection to the remote GPU has ended"));
            DEVICE_UNAVAILABLE
        })
    }
}
