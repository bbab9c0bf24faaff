//! Listing, describing and deleting groups.

use std::sync::Arc;

use kraftd_protocol::list_groups_response::ListedGroup;
use kraftd_protocol::{ListGroupsRequest, consumer_group_describe_response, describe_groups_response};
use kraftd_wire::{ApiError, ErrorCode, Now, Offset, TopicPartition};

use super::GroupShard;
use super::embedded::CONSUMER;
use super::membership::Membership;
use super::requests::{not_found, wrong_type};
use super::share::SHARE;
use super::streams::STREAMS;

/// Whether ListGroups asks for `group`.
pub fn passes_filters(group: &ListedGroup, request: &ListGroupsRequest) -> bool {
    let passes = |filter: &[String], value: &str| {
        filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
    };
    // Apache Kafka's filter has a spelling of its own for this one state.
    let is_respelt = group.group_state == "NotReady" && passes(&request.states_filter, "not_ready");
    (is_respelt || passes(&request.states_filter, &group.group_state))
        && passes(&request.types_filter, &group.group_type)
}

fn listed(group_id: &str, membership: &Membership) -> ListedGroup {
    let (group_type, protocol_type, state) = match membership {
        Membership::Classic(group) => ("classic", group.protocol_type(), group.state_name()),
        Membership::Consumer(group) => ("consumer", CONSUMER, group.state_name()),
        Membership::Streams(group) => (STREAMS, STREAMS, group.state_name()),
        Membership::Share(group) => (SHARE, SHARE, group.state_name()),
    };
    ListedGroup {
        group_id: group_id.to_owned(),
        protocol_type: protocol_type.to_owned(),
        group_state: state.to_owned(),
        group_type: group_type.to_owned(),
        ..Default::default()
    }
}

impl GroupShard {
    pub fn list(&self) -> Vec<ListedGroup> {
        self.groups.iter().map(|(group_id, group)| listed(group_id, &group.membership)).collect()
    }

    /// Brings the classic groups in a list of what is committed up to date. Their rebalances are not in the log.
    pub fn refresh_list(&self, groups: &mut [ListedGroup]) {
        for group in groups.iter_mut().filter(|group| group.group_type == "classic") {
            if let Some(membership) = self.established_classic(&group.group_id) {
                *group = listed(&group.group_id, membership);
            }
        }
    }

    /// As [`Self::refresh_list`], for one group's description.
    pub fn refresh_description(&self, described: &mut describe_groups_response::DescribedGroup) {
        if let Some(Membership::Classic(group)) = self.established_classic(&described.group_id) {
            *described = group.describe(&described.group_id);
        }
    }

    /// A classic group whose founding is committed.
    fn established_classic(&self, group_id: &str) -> Option<&Membership> {
        let membership = &self.groups.get(group_id)?.membership;
        matches!(membership, Membership::Classic(group) if self.log.is_committed(group.founded())).then_some(membership)
    }

    /// Every group's offsets, for the metrics.
    pub fn committed_offsets(&self) -> Vec<(Arc<str>, TopicPartition, Offset)> {
        let offsets = self.groups.iter().flat_map(|(group_id, group)| {
            let group_id = Arc::<str>::from(group_id.as_str());
            group.offsets.committed().map(move |(partition, offset)| (group_id.clone(), partition.clone(), offset))
        });
        offsets.collect()
    }

    /// One group of DescribeGroups.
    pub fn describe_classic(&self, group_id: &str) -> Result<describe_groups_response::DescribedGroup, ApiError> {
        match self.membership(group_id)? {
            Membership::Classic(group) => Ok(group.describe(group_id)),
            _ => Err(wrong_type(group_id, "classic")),
        }
    }

    /// One group of ConsumerGroupDescribe.
    pub fn describe_consumer(
        &self,
        group_id: &str,
    ) -> Result<consumer_group_describe_response::DescribedGroup, ApiError> {
        match self.membership(group_id)? {
            Membership::Consumer(group) => Ok(group.describe(group_id, &self.cluster)),
            _ => Err(wrong_type(group_id, "consumer")),
        }
    }

    /// Removes a group that has no members.
    pub(super) fn delete(&mut self, group_id: &str, now: Now) -> Result<(), ErrorCode> {
        if !self.membership(group_id).map_err(|error| error.code)?.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        self.remove_group(group_id, now);
        Ok(())
    }

    fn membership(&self, group_id: &str) -> Result<&Membership, ApiError> {
        self.groups.get(group_id).map(|group| &group.membership).ok_or_else(|| not_found(group_id))
    }
}
