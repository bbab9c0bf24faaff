//! AlterReplicaLogDirs (KIP-113).

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kraftd_directories::names::Aside;
use kraftd_protocol::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kraftd_protocol::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};
use kraftd_wire::{ErrorCode, TopicPartition};

use crate::call::Call;
use crate::logdirs::{LogDirs, absolute};
use crate::logdirs_upkeep::request_move;
use crate::replicas::Replicas;
use crate::shared::Shared;

pub(super) async fn alter_replica_log_dirs(
    shared: &Arc<Shared>,
    log_dirs: &Arc<LogDirs>,
    replicas: &Replicas,
    _: &Call,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    // Of several directories for one partition, the last counts.
    let mut wanted = BTreeMap::<&str, BTreeMap<i32, &Path>>::new();
    for dir in &request.dirs {
        for topic in dir.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            wanted
                .entry(&topic.name)
                .or_default()
                .extend(topic.partitions.iter().map(|&it| (it, Path::new(&dir.path))));
        }
    }
    let answer = |(topic, partitions): (&str, BTreeMap<i32, &Path>)| {
        let shared_name: Arc<str> = topic.into();
        let alter = |(partition_index, path)| AlterReplicaLogDirPartitionResult {
            partition_index,
            error_code: alter(
                shared,
                log_dirs,
                replicas,
                TopicPartition::new(shared_name.clone(), partition_index),
                path,
            )
            .err()
            .unwrap_or_default(),
            ..Default::default()
        };
        let partitions = partitions.into_iter().map(alter).collect();
        AlterReplicaLogDirTopicResult { topic_name: topic.to_owned(), partitions, ..Default::default() }
    };
    AlterReplicaLogDirsResponse { results: wanted.into_iter().map(answer).collect(), ..Default::default() }
}

fn alter(
    shared: &Arc<Shared>,
    log_dirs: &Arc<LogDirs>,
    replicas: &Replicas,
    name: TopicPartition,
    path: &Path,
) -> Result<(), ErrorCode> {
    let metadata = shared.metadata.get();
    if !Aside::Future.fits(&name) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    if !shared.config.log_dirs.iter().any(|configured| absolute(configured) == path) {
        return Err(ErrorCode::LOG_DIR_NOT_FOUND);
    }
    let to = log_dirs.online().find(|dir| dir.is_at(path)).ok_or(ErrorCode::KAFKA_STORAGE_ERROR)?;
    if log_dirs.cordoned_ids(&metadata.image).contains(&to.id) {
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    }
    match replicas.find(metadata.image.topic(&name.topic), name.partition) {
        Ok(partition) if partition.dir().is_online() => {
            request_move(shared, log_dirs, partition, to);
            Ok(())
        }
        Ok(_) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
        // A reassignment is about to bring the replica here.
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) => {
            log_dirs.prefer(name, to);
            Err(ErrorCode::REPLICA_NOT_AVAILABLE)
        }
        Err(code) => Err(code),
    }
}
