//! A member of a streams group. It commits for its active tasks, and now and then leaves or stalls.

use std::time::Duration;

use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::streams_group_heartbeat_request::{Subtopology, TaskIds, TopicInfo, Topology};
use kraftd_protocol::{OffsetCommitRequest, StreamsGroupHeartbeatRequest, streams_group_heartbeat_response};
use kraftd_wire::{ErrorCode, TopicPartition, Uuid};

use super::Shift;
use super::client::Client;
use super::coordinator::Coordinator;
use crate::checks::{Event, Holding, Invariant};
use crate::plan::GROUP_SESSION_TIMEOUT_MS;

const GROUP: &str = "streamers";
/// Each subtopology is named after the topic that it reads, so a task is written as a partition.
const SOURCE: &str = "topic0";
const REPARTITION: &str = "streamers-repartition";
const REPARTITION_SIZE: i32 = 2;
const CHANGELOG: &str = "streamers-changelog";
const LONGEST_PAUSE_MS: u64 = 2000;
const LEAVING_EPOCH: i32 = -1;

pub struct Streamer {
    client: Client,
    coordinator: Coordinator,
    number: usize,
    id: String,
    active: Holding,
    standby: Vec<TopicPartition>,
}

fn topology() -> Topology {
    let internal = |name: &str, partitions| {
        vec![TopicInfo { name: name.into(), partitions, replication_factor: 3, ..Default::default() }]
    };
    let first = Subtopology {
        subtopology_id: SOURCE.into(),
        source_topics: vec![SOURCE.into()],
        state_changelog_topics: internal(CHANGELOG, 0),
        repartition_sink_topics: vec![REPARTITION.into()],
        ..Default::default()
    };
    let second = Subtopology {
        subtopology_id: REPARTITION.into(),
        repartition_source_topics: internal(REPARTITION, REPARTITION_SIZE),
        ..Default::default()
    };
    Topology { subtopologies: vec![first, second], ..Default::default() }
}

fn listed<'a>(tasks: impl IntoIterator<Item = &'a TopicPartition>) -> Option<Vec<TaskIds>> {
    let entry = |task: &TopicPartition| TaskIds {
        subtopology_id: task.topic.to_string(),
        partitions: vec![task.partition],
        ..Default::default()
    };
    Some(tasks.into_iter().map(entry).collect())
}

fn tasks(lists: Vec<streams_group_heartbeat_response::TaskIds>) -> impl Iterator<Item = TopicPartition> {
    lists.into_iter().flat_map(|it| {
        it.partitions.into_iter().map(move |partition| TopicPartition::new(it.subtopology_id.as_str(), partition))
    })
}

impl Streamer {
    pub fn new(mut client: Client, number: usize) -> Self {
        let coordinator = Coordinator::of_group(GROUP.to_owned());
        let id = Uuid::random(&mut client.rng).to_string();
        Self { client, coordinator, number, id, active: Holding::default(), standby: Vec::new() }
    }

    pub async fn run(mut self, shift: Shift) {
        let cluster = self.client.cluster.clone();
        while shift.goes_on(&mut self.client, LONGEST_PAUSE_MS).await {
            match self.client.rng.u8(..40) {
                0 => self.leave().await,
                1 => self.client.pause(2 * GROUP_SESSION_TIMEOUT_MS as u64).await,
                _ => self.heartbeat().await,
            }
            self.commit().await;
        }
        let tasks = (cluster.plan.topics[SOURCE] + REPARTITION_SIZE) as usize;
        while !cluster.history.lock().streamers.has_settled(cluster.plan.streamers, tasks) {
            self.heartbeat().await;
            cluster.executor.sleep(Duration::from_millis(500)).await;
        }
    }

    fn hold(&mut self, active: Holding) {
        let cluster = &self.client.cluster;
        if !active.partitions.is_subset(&self.active.partitions) {
            cluster.findings.reach(Event::TaskAssigned);
        }
        let checked = cluster.history.lock().streamers.see(self.number, &active);
        cluster.findings.note(checked.map_err(|(_, detail)| (Invariant::OneMemberRunsATask, detail)));
        self.active = active;
    }

    fn give_all_up(&mut self) {
        self.hold(Holding::default());
        self.standby.clear();
    }

    /// One of its active tasks that another member has been given since, and that member.
    fn usurped(&self) -> Option<(TopicPartition, usize)> {
        let history = self.client.cluster.history.lock();
        let successor = |task| history.streamers.successor(self.number, self.active.epoch, task);
        self.active.partitions.iter().find_map(|task| Some((task.clone(), successor(task)?)))
    }

    fn request(&self, member_epoch: i32) -> StreamsGroupHeartbeatRequest {
        StreamsGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch,
            ..Default::default()
        }
    }

    async fn heartbeat(&mut self) {
        let usurped = self.usurped();
        let request = StreamsGroupHeartbeatRequest {
            rebalance_timeout_ms: GROUP_SESSION_TIMEOUT_MS,
            topology: (self.active.epoch == 0).then(topology),
            // The first and the third are threads of one process.
            process_id: Some((self.number % 2).to_string()),
            active_tasks: listed(&self.active.partitions),
            standby_tasks: listed(&self.standby),
            warmup_tasks: listed([]),
            ..self.request(self.active.epoch)
        };
        let answer = match self.coordinator.call(&mut self.client, &request, 1, |it| Some(it.error_code)).await {
            Ok(answer) => answer,
            Err(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_MEMBER_EPOCH) => return self.give_all_up(),
            Err(error) => return self.client.tolerate(error, "A streams heartbeat"),
        };
        if let Some((task, other)) = usurped {
            self.client.violate(Invariant::OneMemberRunsATask, format!("may run {task}, and so does member {other}"));
        }
        let partitions = answer.active_tasks.map_or_else(|| self.active.partitions.clone(), |it| tasks(it).collect());
        self.hold(Holding { epoch: answer.member_epoch, partitions });
        if let Some(standby) = answer.standby_tasks {
            self.standby = tasks(standby).collect();
        }
        if !self.standby.is_empty() {
            self.client.cluster.findings.reach(Event::StandbyAssigned);
        }
    }

    async fn leave(&mut self) {
        self.give_all_up();
        let request = self.request(LEAVING_EPOCH);
        self.coordinator.call(&mut self.client, &request, 1, |it| Some(it.error_code)).await.ok();
        self.id = Uuid::random(&mut self.client.rng).to_string();
    }

    async fn commit(&mut self) {
        let usurped = self.usurped();
        let Some(task) = usurped.as_ref().map(|(task, _)| task).or(self.active.partitions.first()) else { return };
        let partitions = vec![OffsetCommitRequestPartition { partition_index: task.partition, ..Default::default() }];
        let request = OffsetCommitRequest {
            group_id: GROUP.to_owned(),
            generation_id_or_member_epoch: self.active.epoch,
            member_id: self.id.clone(),
            topics: vec![OffsetCommitRequestTopic { name: task.topic.to_string(), partitions, ..Default::default() }],
            ..Default::default()
        };
        let committing = self
            .coordinator
            .call(&mut self.client, &request, 9, |it| Some(it.topics.first()?.partitions.first()?.error_code));
        if let (Ok(_), Some((task, other))) = (committing.await, usurped) {
            let detail = format!("committed for {task}, which member {other} had been given since");
            self.client.violate(Invariant::OneMemberRunsATask, detail);
        }
    }
}
