//! Telling the controller which directory holds each replica (KIP-858), so that it knows what a failed disk takes.

use std::collections::BTreeMap;
use std::time::Duration;

use kraftd_protocol::AssignReplicasToDirsRequest;
use kraftd_protocol::assign_replicas_to_dirs_request::{DirectoryData, PartitionData, TopicData};
use kraftd_wire::{ErrorCode, Uuid};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::broker_signals::BrokerSignals;
use crate::peer::Dialer;
use crate::to_controller::ToController;

/// The most that Kafka's controller takes in one request.
const MAX_ASSIGNMENTS: usize = 2250;
const TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: Duration = Duration::from_millis(500);

/// The directory of each replica, by topic id and partition.
type Unsent = BTreeMap<(Uuid, i32), Uuid>;

#[derive(Default)]
pub(super) struct Assignments {
    unsent: Mutex<Unsent>,
    added: Notify,
}

impl Assignments {
    pub fn announce(&self, topic_id: Uuid, partition: i32, directory: Uuid) {
        self.unsent.lock().insert((topic_id, partition), directory);
        self.added.notify_one();
    }
}

pub(super) async fn send_assignments(assignments: &Assignments, dialer: &Dialer, signals: &BrokerSignals) {
    let shared = &dialer.shared;
    let mut controller = ToController::new(dialer, "directories");
    loop {
        let batch: Unsent =
            assignments.unsent.lock().iter().take(MAX_ASSIGNMENTS).map(|(&key, &id)| (key, id)).collect();
        if batch.is_empty() {
            assignments.added.notified().await;
            continue;
        }
        let request = AssignReplicasToDirsRequest {
            broker_id: shared.id,
            broker_epoch: *signals.epoch.get(),
            directories: group(&batch),
            ..Default::default()
        };
        let response = controller.call(&request, shared.after(TIMEOUT), |response| response.error_code).await;
        match response.map_or_else(|code| code, |response| response.error_code) {
            // An error for one partition says that the replica has left this broker, so that needs no retry.
            ErrorCode::NONE => assignments.unsent.lock().retain(|key, id| batch.get(key) != Some(id)),
            error => {
                tracing::debug!(%error, "the controller has not taken the replicas' directories yet");
                shared.sleep(BACKOFF).await;
            }
        }
    }
}

fn group(assignments: &Unsent) -> Vec<DirectoryData> {
    let mut directories = BTreeMap::<Uuid, BTreeMap<Uuid, Vec<PartitionData>>>::new();
    for (&(topic_id, partition_index), &directory) in assignments {
        let partitions = directories.entry(directory).or_default().entry(topic_id).or_default();
        partitions.push(PartitionData { partition_index, ..Default::default() });
    }
    let topic = |(topic_id, partitions)| TopicData { topic_id, partitions, ..Default::default() };
    let directory = |(id, topics): (Uuid, BTreeMap<_, _>)| DirectoryData {
        id,
        topics: topics.into_iter().map(topic).collect(),
        ..Default::default()
    };
    directories.into_iter().map(directory).collect()
}
