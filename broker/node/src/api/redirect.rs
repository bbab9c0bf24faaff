//! The leader that an answer names to a client which asked the wrong broker (KIP-951).

use kraftd_metadata::{Image, Topic};
use kraftd_wire::{Endpoint, LeaderEpoch, NodeId};

/// Where the client should go.
pub(super) struct Redirect {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub address: Option<(Endpoint, Option<String>)>,
}

impl Redirect {
    pub fn to_leader(image: &Image, topic: Option<&Topic>, index: i32, listener: &str) -> Option<Self> {
        let state = topic?.partition(index)?;
        let broker = image.broker(state.leader).filter(|broker| !broker.is_fenced());
        let address = broker.and_then(|it| Some((it.endpoint(listener)?, it.rack().map(str::to_owned))));
        Some(Self { leader: state.leader, epoch: state.leader_epoch, address })
    }
}
