//! The checks of a StreamsGroupHeartbeat that any broker can make, be it the coordinator or not.

use kraftd_config::{BrokerConfig, broker};
use kraftd_metadata::{Image, feature};
use kraftd_protocol::StreamsGroupHeartbeatRequest as Request;
use kraftd_protocol::streams_group_heartbeat_request::TaskOffset;
use kraftd_wire::{ApiError, ErrorCode};

use crate::runtime::Record;

use super::member::OffsetSums;
use super::tasks::{Role, TaskId, Tasks, listed};
use super::topology::{Topology, stored};
use super::{AWAY_EPOCH, STREAMS, records};

pub(super) const JOIN_EPOCH: i32 = 0;
/// In a heartbeat: the rebalance timeout is as it was.
pub(super) const UNCHANGED: i32 = -1;

/// Whether this broker serves streams groups.
pub fn check_streams_protocol(config: &BrokerConfig, image: &Image) -> Result<(), ApiError> {
    let protocols = config.get(broker::GROUP_COORDINATOR_REBALANCE_PROTOCOLS);
    if image.feature_level(feature::STREAMS_VERSION) < 1 || !protocols.iter().any(|it| it.eq_ignore_ascii_case(STREAMS))
    {
        return Err(ErrorCode::UNSUPPORTED_VERSION.with(
            "The streams protocol is off. It needs the feature streams.version=1, and `streams` in \
             group.coordinator.rebalance.protocols; or set group.protocol=classic in the application.",
        ));
    }
    Ok(())
}

/// Every topic that a heartbeat's topology names.
pub fn topics_of(request: &Request) -> impl Iterator<Item = &String> {
    request.topology.iter().flat_map(|topology| &topology.subtopologies).flat_map(|it| {
        let internal = it.repartition_source_topics.iter().chain(&it.state_changelog_topics);
        it.source_topics.iter().chain(&it.repartition_sink_topics).chain(internal.map(|topic| &topic.name))
    })
}

/// A heartbeat that is well formed. What it leaves out has not changed.
pub struct StreamsHeartbeat {
    pub(super) request: Request,
    /// Of a join, with its record.
    pub(super) topology: Option<(Topology, Record)>,
    pub(super) owned: Option<Tasks>,
    pub(super) offsets: Option<OffsetSums>,
    pub(super) end_offsets: Option<OffsetSums>,
}

impl StreamsHeartbeat {
    pub fn new(request: Request) -> Result<Self, ApiError> {
        if let Some(fault) = malformation(&request) {
            return Err(ErrorCode::INVALID_REQUEST.with(fault));
        }
        let topology = request.topology.as_ref().map(stored).map(|value| {
            let record = records::topology(&request.group_id, &value);
            Topology::checked(value).map(|topology| (topology, record))
        });
        let invalid = |fault| ErrorCode::STREAMS_INVALID_TOPOLOGY.with(format!("The topology is invalid. {fault}"));
        let lists = Role::ALL.into_iter().zip([&request.active_tasks, &request.standby_tasks, &request.warmup_tasks]);
        let owned = lists.flat_map(|(role, list)| {
            list.iter().flatten().flat_map(move |it| listed(role, &it.subtopology_id, &it.partitions))
        });
        let owned = request.active_tasks.is_some().then(|| owned.collect());
        Ok(Self {
            topology: topology.transpose().map_err(invalid)?,
            owned,
            offsets: request.task_offsets.as_deref().map(offset_sums).transpose()?,
            end_offsets: request.task_end_offsets.as_deref().map(offset_sums).transpose()?,
            request,
        })
    }

    pub fn group_id(&self) -> &str {
        &self.request.group_id
    }

    pub(super) fn is_joining(&self) -> bool {
        self.request.member_epoch == JOIN_EPOCH
    }
}

fn malformation(request: &Request) -> Option<&'static str> {
    let is_blank = |text: &str| text.trim().is_empty();
    let epoch = request.member_epoch;
    let is_joining = epoch == JOIN_EPOCH;
    let lists = [&request.active_tasks, &request.standby_tasks, &request.warmup_tasks];
    let owns_nothing = lists.iter().all(|list| list.as_ref().is_some_and(Vec::is_empty));
    let has_some_lists_only = lists.iter().any(|list| list.is_some() != request.active_tasks.is_some());
    let has_regex =
        request.topology.iter().flat_map(|it| &it.subtopologies).any(|it| !it.source_topic_regex.is_empty());
    let faults = [
        (has_regex, "A streams group cannot read topics by a pattern. Name them, or set group.protocol=classic."),
        (is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.instance_id.as_deref().is_some_and(is_blank), "The instance id is empty. Send null for none."),
        (request.rack_id.as_deref().is_some_and(is_blank), "The rack id is empty. Send null for none."),
        (is_joining && request.rebalance_timeout_ms == UNCHANGED, "A join must have a rebalance timeout."),
        (is_joining && !owns_nothing, "A join must have empty lists of tasks."),
        (is_joining != request.topology.is_some(), "A join must have a topology, and no other heartbeat may."),
        (epoch == AWAY_EPOCH && request.instance_id.is_none(), "Only a static member can leave with epoch -2."),
        (epoch < AWAY_EPOCH, "The member epoch is below -2."),
        (has_some_lists_only, "A heartbeat must have all three lists of tasks, or none."),
    ];
    faults.into_iter().find_map(|(is_found, fault)| is_found.then_some(fault))
}

fn offset_sums(list: &[TaskOffset]) -> Result<OffsetSums, ApiError> {
    let task = |it: &TaskOffset| TaskId { subtopology: it.subtopology_id.as_str().into(), partition: it.partition };
    let sums: OffsetSums = list.iter().map(|it| (task(it), it.offset)).collect();
    if sums.len() < list.len() {
        return Err(ErrorCode::INVALID_REQUEST.with("A list of offsets has a task twice."));
    }
    Ok(sums)
}
