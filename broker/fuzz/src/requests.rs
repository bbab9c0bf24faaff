//! Requests of every API and version, some of them damaged, sent to a running node.

use kraftd_protocol::ApiKey;
use kraftd_sim::{Listener, Mishap, endure};

use crate::files::STORED;
use crate::input::Input;

const MOST_REQUESTS: usize = 40;

pub fn send(listener: Listener, input: &[u8]) {
    let (mut input, mut frames) = (Input(input), Vec::new());
    while !input.0.is_empty() && frames.len() < MOST_REQUESTS {
        let key = ApiKey::ALL[input.below(ApiKey::ALL.len())];
        let versions = Vec::from_iter((key.versions().min..=key.versions().max).rev());
        let version = versions[input.below(versions.len())];
        let mut frame = key.sample_request(&mut input, version).to_vec();
        if input.rarely(8) {
            input.damage(&mut frame);
        }
        frames.push(frame.into());
    }
    match endure(&STORED, listener, frames) {
        Ok(()) => {}
        // Whoever may speak as a node can take this one's id, or depose it.
        Err(Mishap::Stopped(_)) if listener == Listener::Controller => {}
        Err(mishap) => panic!("{mishap:?}"),
    }
}
