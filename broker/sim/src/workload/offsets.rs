//! Committed offsets. Each commit goes to a group of its own, so that none hides the loss of an earlier one.

use std::sync::Arc;

use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::{OffsetCommitRequest, OffsetFetchRequest, OffsetFetchResponse};
use kraftd_wire::{NodeId, Offset};
use parking_lot::Mutex;

use super::Shift;
use super::client::Client;
use super::coordinator::Coordinator;
use crate::checks::{Event, Invariant};

/// What every group commits, for partition 0 of the first topic.
pub const OFFSET: Offset = Offset(42);

/// The last group that has committed, with the broker that said so.
pub type LastCommit = Arc<Mutex<Option<(String, NodeId)>>>;

pub fn topic(client: &Client) -> String {
    client.cluster.plan.topics.keys().next().expect("every plan has a topic").clone()
}

pub async fn commit(mut client: Client, shift: Shift, last: LastCommit) {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: OFFSET, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: topic(&client), partitions, ..Default::default() }];
    let mut groups = (0..).map(|number| format!("group-{number}"));
    while shift.goes_on(&mut client, 4000).await
        && let Some(group_id) = groups.next()
    {
        let request = OffsetCommitRequest { group_id: group_id.clone(), topics: topics.clone(), ..Default::default() };
        let mut coordinator = Coordinator::of_group(group_id);
        match coordinator
            .call(&mut client, &request, 8, |r| Some(r.topics.first()?.partitions.first()?.error_code))
            .await
        {
            Ok(_) => {
                *last.lock() = coordinator.broker.map(|broker| (coordinator.key.clone(), broker));
                client.cluster.history.lock().groups.push(coordinator.key);
            }
            Err(error) => client.tolerate(error, "OffsetCommit"),
        }
        client.cluster.findings.reach(Event::OffsetCommitted);
    }
}

/// Reads the last commit back without waiting for later writes, which may lack replicas. Only the broker that took it
/// is asked, since another might be a coordinator that has not yet heard of its successor.
pub async fn read_back(mut client: Client, shift: Shift, last: LastCommit) {
    while shift.goes_on(&mut client, 4000).await {
        let Some((group_id, broker)) = last.lock().clone() else { continue };
        let request = OffsetFetchRequest { group_id, topics: None, ..Default::default() };
        match client.call(broker, &request, 7).await {
            Some(refused) if !refused.error_code.is_ok() => client.tolerate(refused.error_code, "OffsetFetch"),
            Some(response) if shows_offset(&response) => client.cluster.findings.reach(Event::OffsetReadBack),
            Some(_) => {
                client.violate(Invariant::NoCommittedOffsetLost, format!("{broker} forgot {}", request.group_id));
            }
            None => {}
        }
    }
}

fn shows_offset(response: &OffsetFetchResponse) -> bool {
    response.topics.iter().flat_map(|topic| &topic.partitions).any(|found| found.committed_offset == OFFSET)
}

/// Whether the group has its offset, once no transaction can change that any more.
pub async fn is_committed(client: &mut Client, group_id: &str) -> bool {
    let request =
        OffsetFetchRequest { group_id: group_id.to_owned(), topics: None, require_stable: true, ..Default::default() };
    let mut coordinator = Coordinator::of_group(group_id.to_owned());
    let fetching = coordinator.call(client, &request, 7, |response| {
        let of_partitions = response.topics.iter().flat_map(|topic| &topic.partitions).map(|found| found.error_code);
        Some(of_partitions.fold(response.error_code, std::cmp::max))
    });
    match fetching.await {
        Ok(response) => shows_offset(&response),
        Err(error) => {
            client.violate(Invariant::ClientsGetSaneAnswers, format!("OffsetFetch gave {error}"));
            false
        }
    }
}
