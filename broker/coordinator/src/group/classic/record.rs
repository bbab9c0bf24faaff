//! A classic group in other forms: its record, its description, and what a consumer group leaves behind.

use bytes::Bytes;
use kraftd_protocol::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kraftd_protocol::group_metadata_value::MemberMetadata;
use kraftd_protocol::{GroupMetadataKey, GroupMetadataValue};
use kraftd_wire::ErrorCode;

use crate::group::embedded::{CONSUMER, Protocol};
use crate::group::step::Step;
use crate::runtime::{Record, Round};

use super::{ClassicGroup, Seat, State};

/// Version 4 only adds room for tagged fields, and Kafka does not write it.
const VALUE_VERSION: i16 = 3;

fn key(group_id: &str) -> GroupMetadataKey {
    GroupMetadataKey { group: group_id.to_owned(), ..Default::default() }
}

impl ClassicGroup {
    pub fn record(&self, group_id: &str) -> Record {
        self.record_with(group_id, |_, seat| seat.assignment.clone())
    }

    pub(super) fn record_with(&self, group_id: &str, assignment: impl Fn(&str, &Seat) -> Bytes) -> Record {
        let members = self.seats().map(|(member_id, seat)| MemberMetadata {
            member_id: member_id.clone(),
            group_instance_id: seat.instance_id.clone(),
            client_id: seat.client_id.clone(),
            client_host: seat.client_host.clone(),
            rebalance_timeout: seat.rebalance_timeout_ms,
            session_timeout: seat.session_timeout_ms,
            subscription: seat.metadata(self.protocol.as_deref()),
            assignment: assignment(member_id, seat),
            ..Default::default()
        });
        let value = GroupMetadataValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            current_state_timestamp: self.state_since_ms.unwrap_or(-1),
            members: members.collect(),
            ..Default::default()
        };
        Record::new(&key(group_id), &value, VALUE_VERSION)
    }

    pub fn from_record(value: GroupMetadataValue, round: Round) -> Self {
        let mut group = Self {
            founded: round,
            state: if value.members.is_empty() { State::Empty } else { State::Stable },
            state_since_ms: Some(value.current_state_timestamp).filter(|time| *time != -1),
            generation: value.generation,
            protocol_type: value.protocol_type,
            protocol: value.protocol,
            leader: value.leader.filter(|leader| value.members.iter().any(|member| member.member_id == *leader)),
            ..Self::default()
        };
        for member in value.members {
            let has_rebalance_timeout = member.rebalance_timeout != -1;
            let seat = Seat {
                instance_id: member.group_instance_id,
                client_id: member.client_id,
                client_host: member.client_host,
                session_timeout_ms: member.session_timeout,
                rebalance_timeout_ms: if has_rebalance_timeout {
                    member.rebalance_timeout
                } else {
                    member.session_timeout
                },
                protocols: vec![Protocol {
                    name: group.protocol.clone().unwrap_or_default(),
                    metadata: member.subscription,
                }],
                assignment: member.assignment,
            };
            group.insert(member.member_id, seat.into());
        }
        group
    }

    /// A stable group of the classic members of a consumer group.
    pub fn from_consumers(generation: i32, seats: impl Iterator<Item = (String, Seat)>, step: &Step) -> Self {
        let mut group =
            Self { state: State::Stable, generation, protocol_type: CONSUMER.to_owned(), ..Self::new(step) };
        seats.for_each(|(member_id, seat)| group.insert(member_id, seat.into()));
        group.protocol = group.vote();
        group
    }

    /// Writes the group's tombstone. Members whose requests are held are told to join whatever takes its place.
    pub fn erase(mut self, step: &mut Step) {
        while let Some(member_id) = self.members.keys().next().cloned() {
            self.remove(&member_id, ErrorCode::REBALANCE_IN_PROGRESS);
        }
        step.write(Record::tombstone(&key(step.group_id)));
    }

    /// The protocol, and so the subscriptions, are shown only while the group is stable.
    pub fn describe(&self, group_id: &str) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.state == State::Stable);
        let members = self.seats().map(|(member_id, seat)| DescribedGroupMember {
            member_id: member_id.clone(),
            group_instance_id: seat.instance_id.clone(),
            client_id: seat.client_id.clone(),
            client_host: seat.client_host.clone(),
            member_metadata: seat.metadata(protocol),
            member_assignment: seat.assignment.clone(),
            ..Default::default()
        });
        DescribedGroup {
            group_id: group_id.to_owned(),
            group_state: self.state_name().to_owned(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.unwrap_or_default().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
