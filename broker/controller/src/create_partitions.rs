//! CreatePartitions.

use kraftd_metadata::Topic;
use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;
use kraftd_protocol::create_partitions_response::CreatePartitionsTopicResult;
use kraftd_protocol::{CreatePartitionsRequest, CreatePartitionsResponse};
use kraftd_wire::{ApiError, ErrorCode};

use crate::assignment::{Assignment, check_assignment, invalid_assignment};
use crate::controller::{Call, ControllerRequest, too_large};
use crate::draft::{Draft, MAX_BATCH_RECORDS};
use crate::mutation_quota::MutationQuota;
use crate::repeats::first_of_each;

impl ControllerRequest for CreatePartitionsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> CreatePartitionsResponse {
        let results = self.topics.iter().map(|topic| result(topic, error.clone())).collect();
        CreatePartitionsResponse { results, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<CreatePartitionsResponse, ApiError> {
        let added = self.topics.iter().filter_map(|asked| increase(draft.image().topic(&asked.name)?, asked));
        if added.fold(0, usize::saturating_add) > MAX_BATCH_RECORDS {
            return Err(too_large());
        }
        let mut quota = MutationQuota::of(draft, &call, 3);
        let results = draft.unless_validating(self.validate_only, |draft| {
            let results = first_of_each(&self.topics, |topic| &topic.name).map(|(topic, repeated)| match repeated {
                true => result(topic, ErrorCode::INVALID_REQUEST.with("Duplicate topic name.")),
                false => result(topic, grow(draft, topic, &mut quota).err().unwrap_or_default()),
            });
            results.collect()
        });
        Ok(CreatePartitionsResponse { results, throttle_time_ms: quota.throttle_time_ms(), ..Default::default() })
    }
}

fn result(topic: &CreatePartitionsTopic, error: ApiError) -> CreatePartitionsTopicResult {
    let name = topic.name.clone();
    CreatePartitionsTopicResult { name, error_code: error.code, error_message: error.message, ..Default::default() }
}

fn increase(topic: &Topic, asked: &CreatePartitionsTopic) -> Option<usize> {
    usize::try_from(asked.count).ok()?.checked_sub(topic.partition_count()).filter(|&added| added > 0)
}

fn grow(draft: &mut Draft, asked: &CreatePartitionsTopic, quota: &mut MutationQuota) -> Result<(), ApiError> {
    let topic = draft.image().topic(&asked.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?.clone();
    let existing = topic.partition_count();
    let added = increase(&topic, asked).ok_or_else(|| {
        let message = format!(
            "Topic {} already has {existing} partition(s); {} would not be an increase.",
            topic.name, asked.count
        );
        ErrorCode::INVALID_PARTITIONS.with(message)
    })?;
    let (factor, leaving) = topic.partition(0).map_or((0, 0), |first| (first.replicas.len(), first.removing.len()));
    let assignment = match &asked.assignments {
        // A partition that is on the move has more replicas than it will keep.
        None => draft.place(Some(&topic), added, factor.saturating_sub(leaving))?,
        Some(given) if given.len() != added => {
            let message = format!("{added} partition(s) are to be added, but the assignment has {}.", given.len());
            return Err(invalid_assignment(message));
        }
        Some(given) => {
            let assignment: Assignment = given.iter().map(|partition| partition.broker_ids.clone()).collect();
            check_assignment(draft.image(), &assignment, factor)?;
            assignment
        }
    };
    quota.charge(draft, added)?;
    draft.push_partitions(topic.id, existing.try_into().expect("fewer than the count asked for"), assignment);
    Ok(())
}
