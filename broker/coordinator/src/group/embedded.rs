//! The consumer protocol that classic members embed in JoinGroup and SyncGroup.

use std::collections::BTreeSet;

use bytes::Bytes;
use kraftd_metadata::Image;
use kraftd_protocol::consumer_protocol_assignment::TopicPartition;
use kraftd_protocol::join_group_request::JoinGroupRequestProtocol;
use kraftd_protocol::{ConsumerProtocolAssignment, Message};
use kraftd_wire::{DecodeError, Field, Reader};

use super::assignor::{Partitions, by_topic};
use super::tally::Tally;

/// The protocol type of consumers, as opposed to that of Connect workers and others.
pub(super) const CONSUMER: &str = "consumer";

/// An assignor that a classic member offers, with the member's subscription for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

impl Protocol {
    /// Copies the metadata, so that a member does not keep its request's buffer alive.
    pub fn offered(protocols: &[JoinGroupRequestProtocol]) -> Vec<Self> {
        protocols
            .iter()
            .map(|it| Self { name: it.name.clone(), metadata: Bytes::copy_from_slice(&it.metadata) })
            .collect()
    }
}

/// The protocols that a group's classic members offer.
#[derive(Debug, Default)]
pub(super) struct Offers {
    members: usize,
    names: Tally,
}

fn names(offer: &[Protocol]) -> BTreeSet<&str> {
    offer.iter().map(|protocol| protocol.name.as_str()).collect()
}

impl Offers {
    pub fn add(&mut self, offer: &[Protocol]) {
        self.members += 1;
        names(offer).into_iter().for_each(|name| self.names.add(name));
    }

    pub fn remove(&mut self, offer: &[Protocol]) {
        self.members -= 1;
        names(offer).into_iter().for_each(|name| self.names.remove(name));
    }

    pub fn members(&self) -> usize {
        self.members
    }

    /// The first protocol of `offer` that all the members have too.
    pub fn shared_with<'a>(&self, offer: &'a [Protocol]) -> Option<&'a str> {
        offer.iter().map(|protocol| protocol.name.as_str()).find(|name| self.names.count(name) == self.members)
    }
}

/// Reads a subscription or an assignment as `newest` at most: later versions only add fields at the end.
pub(super) fn decode<M: Message>(bytes: &Bytes, newest: i16) -> Result<(M, i16), DecodeError> {
    let mut reader = Reader::new(bytes.clone());
    let version = i16::read(&mut reader)?.min(newest);
    Ok((M::read_at(&mut reader, version)?, version))
}

/// Those of the named partitions whose topics exist.
pub(super) fn partitions_by_id<'a>(topics: impl Iterator<Item = (&'a str, &'a [i32])>, image: &Image) -> Partitions {
    let known = topics.filter_map(|(name, indexes)| Some((image.topic(name)?.id, indexes)));
    known.flat_map(|(id, indexes)| indexes.iter().map(move |index| (id, *index))).collect()
}

pub(super) fn encode_assignment(partitions: &Partitions, version: i16, image: &Image) -> Bytes {
    let assigned_partitions = by_topic(partitions).filter_map(|(id, partitions)| {
        Some(TopicPartition { topic: image.topic_by_id(id)?.name.to_string(), partitions, ..Default::default() })
    });
    ConsumerProtocolAssignment { assigned_partitions: assigned_partitions.collect(), ..Default::default() }
        .encode_prefixed(version)
}
