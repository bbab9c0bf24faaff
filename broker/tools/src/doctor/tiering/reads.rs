//! Whether records that are only in the store can be fetched.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use futures::future::join_all;
use kraftd_client::admin::{Mark, accept};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::topics::{ASK_THE_LEADER, Tiered};
use crate::doctor::{Examination, Finding, Kind};
use crate::output::count;
use crate::remote::{code_of, only};

/// Each read is a request to the store, which may be paid for.
const PARTITIONS_A_BROKER: usize = 8;

pub async fn check(it: &Examination<'_>, tiered: &[Tiered<'_>]) -> Option<Finding> {
    // The low partitions of every topic come before the high ones of any.
    let mut suspects = Vec::from_iter(tiered);
    suspects.sort_by_key(|partition| partition.name.partition);
    let watch = it.begin_watch();
    let (failed, cause) = loop {
        let (failed, causes): (Vec<_>, Vec<_>) = failures(it, &suspects).await.into_iter().unzip();
        let is_refusal = |cause: &anyhow::Error| code_of(cause) == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        if causes.iter().all(is_refusal) {
            let why = format!("This user may not read the topic {}.", failed.first()?.name.topic);
            return Some(Finding::not_checked("Reading from tiered storage", why));
        }
        let real = failed.into_iter().zip(causes).filter(|(_, cause)| !is_refusal(cause));
        let (failed, mut causes): (Vec<_>, Vec<_>) = real.unzip();
        if !watch.next_look().await {
            break (failed, causes.swap_remove(0));
        }
        suspects = failed;
    };
    let finding = Finding::new(
        Kind::TieredRecordsUnreadable,
        format!("Records that are only in tiered storage cannot be read from {}.", count(failed.len(), "partition")),
        format!("The store fails or is slow, or an object is missing or damaged. In {}, {cause:#}.", failed[0].name),
        ASK_THE_LEADER,
    );
    let leaders = BTreeSet::from_iter(failed.iter().map(|partition| partition.leader));
    Some(finding.nodes(leaders).partitions(failed.iter().map(|partition| partition.name)))
}

/// Tries the oldest and the newest such record. They are listed anew each time, since retention moves them.
async fn failures<'a>(it: &Examination<'_>, partitions: &[&'a Tiered<'a>]) -> Vec<(&'a Tiered<'a>, anyhow::Error)> {
    let list = async |mark| it.cluster.offsets(it.view, partitions.iter().map(|it| it.name), mark).await.offsets;
    let local_starts = list(Mark::LocalStart).await;
    let starts = list(Mark::Start).await;
    let mut tried = BTreeMap::<NodeId, usize>::new();
    let chosen = partitions.iter().filter_map(|&partition| {
        let start = *starts.get(partition.name)?;
        let local_start = local_starts.get(partition.name).filter(|local_start| **local_start > start)?;
        let tried = tried.entry(partition.leader).or_default();
        *tried += 1;
        (*tried <= PARTITIONS_A_BROKER).then_some((partition, [start, Offset(local_start.0 - 1)]))
    });
    let try_both = async |(partition, offsets): (&'a Tiered<'a>, [Offset; 2])| {
        for offset in offsets {
            if let Err(error) = fetch(it, partition, offset).await {
                return Some((partition, error.context(format!("a fetch at offset {offset}"))));
            }
        }
        None
    };
    join_all(chosen.map(try_both)).await.into_iter().flatten().collect()
}

async fn fetch(it: &Examination<'_>, partition: &Tiered<'_>, fetch_offset: Offset) -> Result<()> {
    let name = partition.name;
    let wanted =
        FetchPartition { partition: name.partition, fetch_offset, partition_max_bytes: 1, ..Default::default() };
    let topics = vec![FetchTopic { topic: name.topic.to_string(), partitions: vec![wanted], ..Default::default() }];
    let request = FetchRequest { max_wait_ms: 500, min_bytes: 1, max_bytes: 1, topics, ..Default::default() };
    let answer = it.cluster.call_leader(partition.leader, &request).await?;
    accept(answer.error_code, None)?;
    let data = only(only(answer.responses)?.partitions)?;
    // The partition has moved since the doctor first looked.
    if data.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER {
        return Ok(());
    }
    accept(data.error_code, None)?;
    ensure!(!data.records.unwrap_or_default().into_bytes()?.is_empty(), "no records came in time");
    Ok(())
}
