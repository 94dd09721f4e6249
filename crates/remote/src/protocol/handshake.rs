//! Noise XK. The client knows the server's key, and shows its own only in the third message, which
//! cannot be replayed. Every message has a fixed size.

use std::sync::{Arc, PoisonError, RwLock};

use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{Builder, HandshakeState, StatelessTransportState};

use super::{Fault, TAG_BYTES};
use crate::key::{Key, PublicKey};
use crate::profile::{Profile, Terms};

const NOISE: &str = "Noise_XK_25519_AESGCM_SHA256";
/// It covers the requests within the records too.
pub(super) const VERSION: u8 = 2;
/// Each end opens with this, and it is also Noise's prologue.
pub(crate) const BANNER: [u8; 4] = [b'G', b'W', b'R', VERSION];
/// A key seals at most 16 GiB.
pub(super) const RECORDS_PER_KEY: u64 = 1 << 20;

/// Each end's first message.
pub(crate) type Hello = [u8; 32 + TAG_BYTES];
/// The client's key and its terms.
pub(crate) type Proof = [u8; 32 + TAG_BYTES + TERMS_BYTES + TAG_BYTES];
/// Whether the server takes the client.
pub(crate) type Verdict = [u8; 1 + TAG_BYTES];
const TERMS_BYTES: usize = 5;

pub(crate) fn check_banner(banner: [u8; 4]) -> Result<(), Fault> {
    match banner {
        BANNER => Ok(()),
        [b'G', b'W', b'R', version] => Err(Fault::Version(version)),
        _ => Err(Fault::Foreign),
    }
}

fn builder(key: &Key) -> Result<Builder<'_>, snow::Error> {
    let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
    Builder::with_resolver(NOISE.parse()?, Box::new(resolver))
        .prologue(&BANNER)?
        .local_private_key(&key.secret)
}

impl From<snow::Error> for Fault {
    fn from(_: snow::Error) -> Self {
        Self::Handshake
    }
}

/// A client that has said hello.
pub(crate) struct Initiator(HandshakeState);

impl Initiator {
    pub(crate) fn new(key: &Key, server: PublicKey) -> Result<(Self, Hello), Fault> {
        let mut noise = builder(key)?.remote_public_key(&server.0)?.build_initiator()?;
        let mut hello = [0; _];
        noise.write_message(&[], &mut hello)?;
        Ok((Self(noise), hello))
    }

    pub(crate) fn prove(mut self, hello: &Hello, terms: Terms) -> Result<(Session, Proof), Fault> {
        self.0.read_message(hello, &mut [])?;
        let [a, b, c, d] = terms.length_step_ms.to_le_bytes();
        let mut proof = [0; _];
        self.0.write_message(&[terms.profile as u8, a, b, c, d], &mut proof)?;
        Ok((Session::new(self.0, terms)?, proof))
    }
}

/// A server that has answered a hello.
pub(crate) struct Responder(HandshakeState);

impl Responder {
    pub(crate) fn new(key: &Key, hello: &Hello) -> Result<(Self, Hello), Fault> {
        let mut noise = builder(key)?.build_responder()?;
        noise.read_message(hello, &mut [])?;
        let mut answer = [0; _];
        noise.write_message(&[], &mut answer)?;
        Ok((Self(noise), answer))
    }

    /// Gives the key that the client has shown that it holds.
    pub(crate) fn check(mut self, proof: &Proof) -> Result<(Session, PublicKey), Fault> {
        let mut terms = [0; TERMS_BYTES];
        self.0.read_message(proof, &mut terms)?;
        let [profile, step @ ..] = terms;
        let profile = Profile::ALL.into_iter().find(|known| *known as u8 == profile);
        let terms = Terms {
            profile: profile.ok_or(Fault::Malformed(0))?,
            length_step_ms: u32::from_le_bytes(step),
        };
        let client = self.0.get_remote_static().and_then(|key| key.try_into().ok());
        Ok((Session::new(self.0, terms)?, PublicKey(client.ok_or(Fault::Handshake)?)))
    }
}

/// One end of an authenticated connection.
pub(crate) struct Session {
    pub(crate) terms: Terms,
    pub(crate) is_client: bool,
    pub(super) outgoing: Cipher,
    pub(super) incoming: Cipher,
}

impl Session {
    fn new(noise: HandshakeState, terms: Terms) -> Result<Self, Fault> {
        let is_client = noise.is_initiator();
        let keys = Arc::new(RwLock::new(noise.into_stateless_transport_mode()?));
        let incoming = Cipher { keys: Arc::clone(&keys), count: 0 };
        Ok(Self { terms, is_client, outgoing: Cipher { keys, count: 0 }, incoming })
    }

    /// Tells the client that it is taken, or that it is unknown, or else that there is no room.
    pub(crate) fn give_verdict(&mut self, verdict: &Result<(), Fault>) -> Result<Verdict, Fault> {
        let code = match verdict {
            Ok(()) => 0,
            Err(Fault::UnknownClient) => 1,
            Err(_) => 2,
        };
        let mut sealed = [0; _];
        self.outgoing.seal(&[code], &mut sealed)?;
        Ok(sealed)
    }

    pub(crate) fn take_verdict(&mut self, sealed: &Verdict) -> Result<(), Fault> {
        let mut code = [0];
        self.incoming.open(sealed, &mut code)?;
        match code {
            [0] => Ok(()),
            [1] => Err(Fault::UnknownClient),
            _ => Err(Fault::Busy),
        }
    }
}

/// One direction's key. The nonce is the count of records, so each opens only in its own place.
pub(super) struct Cipher {
    keys: Arc<RwLock<StatelessTransportState>>,
    pub(super) count: u64,
}

impl Cipher {
    pub(super) fn seal(&mut self, plain: &[u8], sealed: &mut [u8]) -> Result<usize, Fault> {
        self.apply(StatelessTransportState::rekey_outgoing, |keys, nonce| {
            keys.write_message(nonce, plain, sealed)
        })
    }

    pub(super) fn open(&mut self, sealed: &[u8], plain: &mut [u8]) -> Result<usize, Fault> {
        self.apply(StatelessTransportState::rekey_incoming, |keys, nonce| {
            keys.read_message(nonce, sealed, plain)
        })
    }

    fn apply(
        &mut self,
        rekey: fn(&mut StatelessTransportState),
        work: impl FnOnce(&StatelessTransportState, u64) -> Result<usize, snow::Error>,
    ) -> Result<usize, Fault> {
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        let length = work(&keys, self.count).map_err(|_| Fault::Forged(self.count))?;
        drop(keys);
        self.count += 1;
        if self.count.is_multiple_of(RECORDS_PER_KEY) {
            rekey(&mut self.keys.write().unwrap_or_else(PoisonError::into_inner));
        }
        Ok(length)
    }
}
