//! Who gets a session.

use super::{key, sessions};
use crate::protocol::Fault;
use crate::protocol::handshake::{BANNER, Initiator, Responder, check_banner};
use crate::{Profile, Terms};

const TERMS: Terms = Terms { profile: Profile::Fast, length_step_ms: 70_000 };

#[test]
fn the_server_learns_the_clients_key_and_terms_and_no_recording_can_repeat_that() {
    let (initiator, hello) = Initiator::new(&key(1), key(2).public()).unwrap();
    let (responder, answer) = Responder::new(&key(2), &hello).unwrap();
    let (_, proof) = initiator.prove(&answer, TERMS).unwrap();
    let (session, client) = responder.check(&proof).unwrap();
    assert_eq!((session.terms, client), (TERMS, key(1).public()));

    let (responder, _) = Responder::new(&key(2), &hello).unwrap();
    assert_eq!(responder.check(&proof).err(), Some(Fault::Handshake));
}

#[test]
fn a_server_without_the_pinned_key_can_neither_read_a_hello_nor_answer_it() {
    let (initiator, hello) = Initiator::new(&key(1), key(2).public()).unwrap();
    assert_eq!(Responder::new(&key(3), &hello).err(), Some(Fault::Handshake));
    let (_, other_hello) = Initiator::new(&key(1), key(3).public()).unwrap();
    let (_, answer) = Responder::new(&key(3), &other_hello).unwrap();
    assert_eq!(initiator.prove(&answer, TERMS).err(), Some(Fault::Handshake));
}

#[test]
fn a_verdict_reaches_the_client() {
    for verdict in [Ok(()), Err(Fault::UnknownClient), Err(Fault::Busy)] {
        let [mut client, mut server] = sessions(Profile::Light);
        assert_eq!(client.take_verdict(&server.give_verdict(&verdict).unwrap()), verdict);
    }
}

#[test]
fn another_version_or_protocol_is_named() {
    assert_eq!(check_banner(BANNER), Ok(()));
    assert_eq!(check_banner(*b"GWR\x01"), Err(Fault::Version(1)));
    assert_eq!(check_banner(*b"HTTP"), Err(Fault::Foreign));
}
