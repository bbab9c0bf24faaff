//! Requests of every API and version, some of them damaged, sent to a running node.

use kraftd_protocol::ApiKey;
use kraftd_sim::{Listener, Mishap, endure};

use crate::files::STORED;
use crate::input::Input;

const MOST_REQUESTS: usize = 40;
/// Whoever may speak as a node can take this one's id. Nothing else that a request says may stop it.
const RIGHTFUL_CAUSES: [&str; 2] =
    ["Another process has registered as broker", "The controller refuses to register broker"];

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
    if let Err(mishap) = endure(&STORED, listener, frames) {
        assert!(is_rightful(listener, &mishap), "{mishap:?}");
    }
}

fn is_rightful(listener: Listener, mishap: &Mishap) -> bool {
    let Mishap::Stopped(reason) = mishap else { return false };
    listener == Listener::Controller && RIGHTFUL_CAUSES.iter().any(|cause| reason.contains(cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_may_stop_only_for_a_cause_that_is_listed() {
        let displaced = Mishap::Stopped("node 1 stopped: Another process has registered as broker 1".to_owned());
        assert!(is_rightful(Listener::Controller, &displaced));
        assert!(!is_rightful(Listener::Broker, &displaced));
        let broken = Mishap::Stopped("node 1 stopped: the metadata log has failed".to_owned());
        assert!(!is_rightful(Listener::Controller, &broken));
        assert!(!is_rightful(Listener::Controller, &Mishap::Mute("fenced by the controller".to_owned())));
    }
}
