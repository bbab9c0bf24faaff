//! OffsetCommit, and OffsetDelete, which takes a commit back.

use std::sync::Arc;

use kraftd_coordinator::group::Commit;
use kraftd_coordinator::runtime::Outcome;
use kraftd_protocol::{OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse};

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::coordinators::{Address, Groups, named_group};
use crate::shared::Shared;

pub(super) async fn offset_commit(
    shared: &Shared,
    signals: &BrokerSignals,
    groups: &Groups,
    call: &Call,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let commit = Arc::new(Commit::new(request, call.version(), &shared.config.settings, &signals.applied.get().image));
    if !commit.has_partitions() {
        return commit.response(Ok(()));
    }
    let sent = commit.clone();
    let stored = groups
        .run(Address::Key(commit.group_id()), move |shard, now| Outcome::unless_refused(shard.commit(&sent, now)));
    commit.response(stored.await.flatten())
}

pub(super) async fn offset_delete(groups: &Groups, _: &Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let group_id = request.group_id.clone();
    let outcome = async {
        let address = named_group(&group_id)?;
        groups.run(address, move |shard, now| Outcome::unless_refused(shard.delete_offsets(&request, now))).await?
    };
    outcome.await.unwrap_or_else(|error_code| OffsetDeleteResponse { error_code, ..Default::default() })
}
