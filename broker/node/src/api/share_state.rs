//! The share coordinator's five APIs, which only brokers call.

use std::sync::Arc;

use futures::future::join_all;
use kraftd_coordinator::share::{ShareKey, StateRequest};

use crate::call::Call;
use crate::coordinators::ShareStates;

/// How many partitions of a request are served together.
const PARTS_AT_ONCE: usize = 256;

pub(super) async fn serve<R: StateRequest>(states: &ShareStates, _: &Call, request: R) -> R::Response {
    let (group, topics) = request.into_parts();
    // As Apache Kafka does.
    if group.is_empty() || topics.iter().any(|(_, parts)| parts.is_empty()) {
        return R::response(Vec::new());
    }
    let group = Arc::<str>::from(group);
    let mut results = Vec::new();
    for (topic_id, parts) in topics {
        let mut answers = Vec::new();
        for chunk in parts.chunks(PARTS_AT_ONCE) {
            let mut calls = Vec::new();
            for part in chunk {
                let key = ShareKey::new(&group, (topic_id, R::partition(part)));
                calls.push(async move { R::answer(key.partition, states.serve::<R>(&key, part.clone()).await) });
            }
            answers.extend(join_all(calls).await);
        }
        results.push((topic_id, answers));
    }
    R::response(results)
}
