//! DeleteTopics.

use std::collections::BTreeSet;

use kraftd_config::broker;
use kraftd_metadata::{Image, Topic};
use kraftd_protocol::delete_topics_response::DeletableTopicResult;
use kraftd_protocol::{DeleteTopicsRequest, DeleteTopicsResponse, RemoveTopicRecord};
use kraftd_wire::{ApiError, ErrorCode, Uuid};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::mutation_quota::MutationQuota;
use crate::repeats::first_of_each;

/// A topic as the request gives it, which should be by name or by id and not by both.
type Wanted<'a> = (Option<&'a str>, Uuid);

impl ControllerRequest for DeleteTopicsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> DeleteTopicsResponse {
        let responses = wanted(self).into_iter().map(|topic| result(topic, error.clone())).collect();
        DeleteTopicsResponse { responses, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<DeleteTopicsResponse, ApiError> {
        if !draft.config().get(broker::DELETE_TOPIC_ENABLE) {
            let code = if call.version < 3 { ErrorCode::INVALID_REQUEST } else { ErrorCode::TOPIC_DELETION_DISABLED };
            return Err(code.with("Topics cannot be deleted while the controller has delete.topic.enable=false."));
        }
        let image = draft.image().clone();
        let wanted = wanted(self);
        let found: Vec<_> = first_of_each(&wanted, |topic| *topic)
            .map(|(&topic, repeated)| (topic, find(&image, topic, repeated)))
            .collect();
        let mut responses = Vec::new();
        let mut seen = BTreeSet::new();
        let twice: BTreeSet<_> =
            found.iter().flat_map(|(_, found)| found).map(|topic| topic.id).filter(|&id| !seen.insert(id)).collect();
        let mut quota = MutationQuota::of(draft, &call, 5);
        for (asked, found) in found {
            match found {
                Err(error) => responses.push(result(asked, error)),
                Ok(topic) if !twice.contains(&topic.id) => {
                    let error = delete(draft, topic, &mut quota).err().unwrap_or_default();
                    responses.push(result((Some(&topic.name), topic.id), error));
                }
                // The two mentions share one result.
                Ok(topic) => responses.extend(asked.0.map(|name| {
                    let error = ErrorCode::INVALID_REQUEST.with("The topic is given by its name, and again by its id.");
                    result((Some(name), topic.id), error)
                })),
            }
        }
        Ok(DeleteTopicsResponse { responses, throttle_time_ms: quota.throttle_time_ms(), ..Default::default() })
    }
}

fn delete(draft: &mut Draft, topic: &Topic, quota: &mut MutationQuota) -> Result<(), ApiError> {
    quota.charge(draft, topic.partition_count())?;
    let name = topic.name.clone();
    let id = topic.id;
    draft.notice(move || tracing::info!(topic = %name, %id, "Deleted a topic"));
    draft.push(RemoveTopicRecord { topic_id: id, ..Default::default() });
    Ok(())
}

fn wanted(request: &DeleteTopicsRequest) -> Vec<Wanted<'_>> {
    let by_name = request.topic_names.iter().map(|name| (Some(name.as_str()), Uuid::ZERO));
    by_name.chain(request.topics.iter().map(|topic| (topic.name.as_deref(), topic.topic_id))).collect()
}

fn find<'a>(image: &'a Image, (name, id): Wanted, repeated: bool) -> Result<&'a Topic, ApiError> {
    match (name, id.known()) {
        (None, None) | (Some(_), Some(_)) => {
            Err(ErrorCode::INVALID_REQUEST.with("Give a topic's name or its id, not both."))
        }
        _ if repeated => Err(ErrorCode::INVALID_REQUEST.with("The topic is given more than once.")),
        (Some(name), None) => image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into()),
        (None, Some(id)) => image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID.into()),
    }
}

fn result((name, topic_id): Wanted, error: ApiError) -> DeletableTopicResult {
    let name = name.map(str::to_owned);
    DeletableTopicResult { name, topic_id, error_code: error.code, error_message: error.message, ..Default::default() }
}
