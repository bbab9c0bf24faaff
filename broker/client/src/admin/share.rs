//! Share groups. A call about one goes to its coordinator.

use std::collections::BTreeMap;

use kraftd_protocol::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition as AlteredPartition, AlterShareGroupOffsetsRequestTopic as AlteredTopic,
};
use kraftd_protocol::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup as WantedGroup;
use kraftd_protocol::{
    AlterShareGroupOffsetsRequest, ApiKey, DescribeShareGroupOffsetsRequest, ShareGroupDescribeRequest,
};
use kraftd_wire::{ErrorCode, Offset, TopicPartition};

use super::groups::partitions;
use super::{Member, Membership, Verdict, accept, by_topic};
use crate::{Connection, Error};

/// How far a share group has come in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ShareOffset {
    /// The first record that is not finished.
    pub start: Offset,
    /// How many are not, if the broker knows.
    pub lag: Option<i64>,
}

impl Connection {
    /// `None` if there is no such share group, as on a node that does not serve them.
    pub async fn describe_share_group(&mut self, id: &str) -> Result<Option<Membership>, Error> {
        if self.version::<ShareGroupDescribeRequest>().is_err() {
            return Ok(None);
        }
        let answer =
            self.call(&ShareGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() }).await?;
        let group = self.only(answer.groups)?;
        if matches!(group.error_code, ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION) {
            return Ok(None);
        }
        self.accept(ApiKey::ShareGroupDescribe, group.error_code, group.error_message)?;
        let mut members = Vec::new();
        for it in group.members {
            let topics = it.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|topic| partitions(&topic.topic_name, topic.partitions)).collect();
            members.push(Member { id: it.member_id, client_id: it.client_id, host: it.client_host, assigned });
        }
        Ok(Some(Membership { state: group.group_state, members }))
    }

    /// The partitions in which a share group has begun.
    pub async fn share_offsets(&mut self, group: &str) -> Result<BTreeMap<TopicPartition, ShareOffset>, Error> {
        let groups = vec![WantedGroup { group_id: group.to_owned(), topics: None, ..Default::default() }];
        let answer = self.call(&DescribeShareGroupOffsetsRequest { groups, ..Default::default() }).await?;
        let group = self.only(answer.groups)?;
        self.accept(ApiKey::DescribeShareGroupOffsets, group.error_code, group.error_message)?;
        let mut offsets = BTreeMap::new();
        for topic in group.topics {
            for it in topic.partitions {
                self.accept(ApiKey::DescribeShareGroupOffsets, it.error_code, it.error_message)?;
                let name = TopicPartition::new(topic.topic_name.as_str(), it.partition_index);
                let lag = (it.lag >= 0).then_some(it.lag);
                offsets.extend(it.start_offset.known().map(|start| (name, ShareOffset { start, lag })));
            }
        }
        Ok(offsets)
    }

    /// Has a share group, which must have no members, begin anew at these offsets. It is created if need be.
    pub async fn reset_share_offsets(
        &mut self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<(TopicPartition, Verdict)>, Error> {
        let topics = by_topic(offsets.iter().map(|(name, &start_offset)| {
            (name, AlteredPartition { partition_index: name.partition, start_offset, ..Default::default() })
        }));
        let topics = topics.into_iter().map(|(topic_name, partitions)| AlteredTopic {
            topic_name,
            partitions,
            ..Default::default()
        });
        let request = AlterShareGroupOffsetsRequest {
            group_id: group.to_owned(),
            topics: topics.collect(),
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::AlterShareGroupOffsets, answer.error_code, answer.error_message)?;
        let verdicts = answer.responses.into_iter().flat_map(|topic| {
            topic.partitions.into_iter().map(move |it| {
                (
                    TopicPartition::new(topic.topic_name.as_str(), it.partition_index),
                    accept(it.error_code, it.error_message),
                )
            })
        });
        Ok(verdicts.collect())
    }
}
