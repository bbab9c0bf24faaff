//! CreateTopics.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_config::broker;
use kraftd_metadata::ConfigResource;
use kraftd_protocol::create_topics_request::CreatableTopic;
use kraftd_protocol::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kraftd_protocol::{CreateTopicsRequest, CreateTopicsResponse, TopicRecord};
use kraftd_wire::{ApiError, ErrorCode, Uuid};

use crate::assignment::{Assignment, check_assignment, invalid_assignment};
use crate::configs::check_value_size;
use crate::controller::{Call, ControllerRequest, too_large};
use crate::draft::{Draft, MAX_BATCH_RECORDS};
use crate::mutation_quota::MutationQuota;
use crate::repeats::first_of_each;
use crate::topic_name::{check_topic_name, collision_key};

/// For the number of partitions or of replicas: take the controller's default, or the assignment's.
const UNSPECIFIED: i32 = -1;

/// Topics by their [`collision_key`].
type Lookalikes = BTreeMap<String, Arc<str>>;

impl ControllerRequest for CreateTopicsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> CreateTopicsResponse {
        let topics = first_of_each(&self.topics, |topic| &topic.name).map(|(topic, _)| failure(topic, error.clone()));
        CreateTopicsResponse { topics: topics.collect(), ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<CreateTopicsResponse, ApiError> {
        let partitions = self.topics.iter().map(|topic| match topic.assignments.len() {
            0 => partition_count(draft, topic).unwrap_or(0),
            assigned => assigned,
        });
        if partitions.fold(0, usize::saturating_add) > MAX_BATCH_RECORDS {
            return Err(too_large());
        }
        let mut lookalikes = Lookalikes::new();
        if self.topics.iter().any(|topic| collision_key(&topic.name).is_some()) {
            lookalikes.extend(
                draft.image().topics().filter_map(|topic| Some((collision_key(&topic.name)?, topic.name.clone()))),
            );
        }
        let mut quota = MutationQuota::of(draft, &call, 6);
        let topics: Vec<_> = draft.unless_validating(self.validate_only, |draft| {
            let results = first_of_each(&self.topics, |topic| &topic.name).map(|(topic, repeated)| match repeated {
                true => failure(topic, ErrorCode::INVALID_REQUEST.with("Duplicate topic name.")),
                false => {
                    create(draft, topic, &mut lookalikes, &mut quota).unwrap_or_else(|error| failure(topic, error))
                }
            });
            results.collect()
        });
        for topic in topics.iter().filter(|topic| topic.error_code.is_ok() && !self.validate_only) {
            let CreatableTopicResult { topic_id, num_partitions, .. } = *topic;
            let name = topic.name.clone();
            draft.notice(
                move || tracing::info!(topic = %name, id = %topic_id, partitions = num_partitions, "Created a topic"),
            );
        }
        Ok(CreateTopicsResponse { topics, throttle_time_ms: quota.throttle_time_ms(), ..Default::default() })
    }
}

fn failure(topic: &CreatableTopic, error: ApiError) -> CreatableTopicResult {
    let name = topic.name.clone();
    CreatableTopicResult { name, error_code: error.code, error_message: error.message, ..Default::default() }
}

fn create(
    draft: &mut Draft,
    topic: &CreatableTopic,
    lookalikes: &mut Lookalikes,
    quota: &mut MutationQuota,
) -> Result<CreatableTopicResult, ApiError> {
    let name = &topic.name;
    check_name(draft, name, lookalikes)?;
    let configs = checked_configs(draft, topic)?;
    let assignment = if topic.assignments.is_empty() { placed(draft, topic)? } else { assigned(draft, topic)? };
    quota.charge(draft, assignment.len())?;
    let num_partitions = assignment.len().try_into().unwrap_or(i32::MAX);
    let replication_factor = assignment.first().map_or(0, Vec::len).try_into().unwrap_or(i16::MAX);

    let topic_id = loop {
        let id = Uuid::random(&mut draft.soft.rng);
        if draft.image().topic_by_id(id).is_none() {
            break id;
        }
    };
    draft.push(TopicRecord { name: name.clone(), topic_id, ..Default::default() });
    for (key, value) in configs {
        draft.push(ConfigResource::topic(name).record(key, Some(value)));
    }
    draft.push_partitions(topic_id, 0, assignment);
    lookalikes.extend(collision_key(name).map(|key| (key, name.as_str().into())));

    Ok(CreatableTopicResult {
        name: name.clone(),
        topic_id,
        error_message: None,
        num_partitions,
        replication_factor,
        configs: Some(effective_configs(draft, name)),
        ..Default::default()
    })
}

fn check_name(draft: &Draft, name: &str, lookalikes: &Lookalikes) -> Result<(), ApiError> {
    if name == "__cluster_metadata" {
        return Err(ErrorCode::INVALID_REQUEST.with("The name __cluster_metadata is kept for the metadata log."));
    }
    if draft.image().topic(name).is_some() {
        return Err(ErrorCode::TOPIC_ALREADY_EXISTS.with(format!("Topic '{name}' already exists.")));
    }
    check_topic_name(name)?;
    match collision_key(name).and_then(|key| lookalikes.get(&key)) {
        Some(other) => Err(ErrorCode::INVALID_TOPIC_EXCEPTION
            .with(format!("Topic '{name}' collides with topic '{other}', because '.' and '_' count as the same."))),
        None => Ok(()),
    }
}

fn checked_configs<'a>(draft: &Draft, topic: &'a CreatableTopic) -> Result<BTreeMap<&'a str, &'a str>, ApiError> {
    let mut configs = BTreeMap::new();
    for config in &topic.configs {
        let null = || ErrorCode::INVALID_CONFIG.with(format!("The topic config {} has a null value.", config.name));
        let value = config.value.as_deref().ok_or_else(null)?;
        check_value_size(value)?;
        configs.insert(config.name.as_str(), value);
    }
    if !configs.is_empty() {
        draft.config().validate_topic(configs.iter().map(|(key, value)| (*key, *value)))?;
    }
    Ok(configs)
}

fn positive_or_default(asked: i32, default: i32) -> Option<usize> {
    usize::try_from(if asked == UNSPECIFIED { default } else { asked }).ok().filter(|&count| count > 0)
}

fn partition_count(draft: &Draft, topic: &CreatableTopic) -> Option<usize> {
    positive_or_default(topic.num_partitions, draft.config().get(broker::NUM_PARTITIONS))
}

fn placed(draft: &mut Draft, topic: &CreatableTopic) -> Result<Assignment, ApiError> {
    let not_positive = |code: ErrorCode, what| code.with(format!("The {what} must be above 0, or -1 for the default."));
    let factor =
        positive_or_default(topic.replication_factor.into(), draft.config().get(broker::DEFAULT_REPLICATION_FACTOR))
            .ok_or_else(|| not_positive(ErrorCode::INVALID_REPLICATION_FACTOR, "replication factor"))?;
    let count = partition_count(draft, topic)
        .ok_or_else(|| not_positive(ErrorCode::INVALID_PARTITIONS, "number of partitions"))?;
    draft.place(None, count, factor)
}

fn assigned(draft: &Draft, topic: &CreatableTopic) -> Result<Assignment, ApiError> {
    if topic.num_partitions != UNSPECIFIED || i32::from(topic.replication_factor) != UNSPECIFIED {
        let message = "With an assignment, the number of partitions and the replication factor must both be -1.";
        return Err(ErrorCode::INVALID_REQUEST.with(message));
    }
    let mut partitions: Vec<_> = topic.assignments.iter().collect();
    partitions.sort_by_key(|partition| partition.partition_index);
    if (0..).zip(&partitions).any(|(index, partition)| partition.partition_index != index) {
        return Err(invalid_assignment("The assignment must have each partition once, numbered from 0 without gaps."));
    }
    let assignment: Assignment = partitions.iter().map(|partition| partition.broker_ids.clone()).collect();
    check_assignment(draft.image(), &assignment, assignment.first().map_or(0, Vec::len))?;
    Ok(assignment)
}

fn effective_configs(draft: &Draft, topic: &str) -> Vec<CreatableTopicConfigs> {
    let mut entries = draft.topic_config(topic).describe();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    let configs = entries.into_iter().map(|entry| CreatableTopicConfigs {
        name: entry.name,
        value: entry.value,
        read_only: entry.read_only,
        config_source: entry.source.id(),
        is_sensitive: entry.sensitive,
        ..Default::default()
    });
    configs.collect()
}
