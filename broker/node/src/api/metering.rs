//! Counting the time of requests against their clients' quotas.

use std::time::Duration;

use kraftd_auth::quota::Kind;
use kraftd_protocol::ApiKey;

use crate::call::{Call, Reply};
use crate::security::Policies;
use crate::shared::Shared;

/// Whether the time of this request could count against a quota. What brokers ask of each other never does.
pub(super) fn is_metered(policies: &Policies, call: &Call) -> bool {
    let is_exempt = matches!(
        (call.header.key, call.version()),
        (ApiKey::ApiVersions | ApiKey::WriteTxnMarkers, _)
            | (ApiKey::AddPartitionsToTxn, 4..)
            | (ApiKey::ReadShareGroupState | ApiKey::WriteShareGroupState, _)
    );
    !call.on_controller && !is_exempt && policies.has_quotas()
}

/// Charges the client for the time that `handling` keeps a thread busy, and not for the time that it waits.
pub(super) async fn metered(
    shared: &Shared,
    policies: &Policies,
    call: &Call,
    handling: impl Future<Output = Reply>,
) -> Reply {
    let mut handling = std::pin::pin!(handling);
    let mut busy = Duration::ZERO;
    let reply = std::future::poll_fn(|context| {
        let started = shared.now().instant;
        let progress = handling.as_mut().poll(context);
        busy += shared.now().instant - started;
        progress
    });
    let reply = reply.await;
    if !matches!(&reply, Reply::Now(response) if response.exempt) {
        call.charge(policies, Kind::RequestTime, busy.as_secs_f64() * 100.0);
    }
    reply
}
