//! FetchSnapshot, which copies a snapshot in pieces to a replica that the log no longer reaches.

use kraftd_protocol::{
    FetchSnapshotRequest, FetchSnapshotResponse, fetch_snapshot_request as request, fetch_snapshot_response as response,
};
use kraftd_wire::{Endpoint, ErrorCode, Now};
use tracing::{info, warn};

use super::{TOPIC, Verdict};
use crate::error::{RaftError, Result};
use crate::role::Role;
use crate::snapshot::PartFile;
use crate::{Question, QuorumRequest, Raft, ReplicaKey, SnapshotId};

impl Raft {
    pub(crate) fn fetch_snapshot_question(&self, id: SnapshotId, position: u64) -> Question {
        let partition = request::PartitionSnapshot {
            current_leader_epoch: self.state.epoch,
            snapshot_id: request::SnapshotId { end_offset: id.end_offset, epoch: id.epoch, ..Default::default() },
            position: position.cast_signed(),
            replica_directory_id: self.config.local.directory_id,
            ..Default::default()
        };
        let topic =
            request::TopicSnapshot { name: TOPIC.to_owned(), partitions: vec![partition], ..Default::default() };
        Question::Quorum(QuorumRequest::FetchSnapshot(FetchSnapshotRequest {
            cluster_id: self.cluster_id(),
            replica_id: self.config.local.id,
            max_bytes: self.config.limits.fetch_snapshot_bytes,
            topics: vec![topic],
            ..Default::default()
        }))
    }

    pub(crate) fn serve_fetch_snapshot(
        &mut self,
        request: &FetchSnapshotRequest,
        listener: &str,
        now: Now,
    ) -> Result<FetchSnapshotResponse> {
        let ask = match self.admit(request.cluster_id.as_deref(), only_partition!(request, name, partition)) {
            Ok(ask) => ask,
            Err(error_code) => return Ok(FetchSnapshotResponse { error_code, ..Default::default() }),
        };
        let mut piece = match self.check_leading(ask.current_leader_epoch) {
            Ok(()) => {
                let replica = ReplicaKey { id: request.replica_id, directory_id: ask.replica_directory_id };
                self.record_fetch(replica, None, now);
                self.read_piece(ask, request.max_bytes)?
            }
            Err(error_code) => response::PartitionSnapshot { error_code, ..Default::default() },
        };
        let leader = self.named_leader(listener);
        (piece.current_leader.leader_id, piece.current_leader.leader_epoch) = (leader.id, leader.epoch);
        Ok(FetchSnapshotResponse {
            topics: vec![response::TopicSnapshot {
                name: TOPIC.to_owned(),
                partitions: vec![piece],
                ..Default::default()
            }],
            node_endpoints: node_endpoints!(response, leader),
            ..Default::default()
        })
    }

    fn read_piece(&self, ask: &request::PartitionSnapshot, max_bytes: i32) -> Result<response::PartitionSnapshot> {
        let refused = |error_code| Ok(response::PartitionSnapshot { error_code, ..Default::default() });
        let id = SnapshotId { end_offset: ask.snapshot_id.end_offset, epoch: ask.snapshot_id.epoch };
        let Some(size) = self.store.snapshot_size(id) else { return refused(ErrorCode::SNAPSHOT_NOT_FOUND) };
        let Some(position) = u64::try_from(ask.position).ok().filter(|position| *position < size) else {
            return refused(ErrorCode::POSITION_OUT_OF_RANGE);
        };
        let limit = max_bytes.min(self.config.limits.fetch_snapshot_bytes).max(1).unsigned_abs();
        let len = (size - position).min(limit.into()) as usize;
        Ok(response::PartitionSnapshot {
            snapshot_id: response::SnapshotId { end_offset: id.end_offset, epoch: id.epoch, ..Default::default() },
            size: size.cast_signed(),
            position: ask.position,
            unaligned_records: self.store.read_snapshot_bytes(id, position, len)?.into(),
            ..Default::default()
        })
    }

    /// Anything but the next piece ends the download, and the Fetch that follows names the snapshot to take instead.
    pub(crate) fn on_fetch_snapshot(
        &mut self,
        peer: &Endpoint,
        response: FetchSnapshotResponse,
        now: Now,
    ) -> Result<Verdict> {
        let Role::Follower(follower) = &mut self.role else { return Ok(Verdict::Pause) };
        let download = follower.download.take();
        let piece = self.accept(peer, response.error_code, only_partition!(response, name, index));
        let (Some(mut download), Some(piece)) = (download, piece) else { return Ok(Verdict::Pause) };
        let news = news!(self, response, piece.current_leader);
        if let Some(verdict) = self.screen_fetched(peer, piece.error_code, news, now)? {
            return Ok(verdict);
        }
        let id = SnapshotId { end_offset: piece.snapshot_id.end_offset, epoch: piece.snapshot_id.epoch };
        if id != download.id || piece.position != download.size.cast_signed() || piece.unaligned_records.is_empty() {
            return Ok(Verdict::Pause);
        }
        let written = piece.unaligned_records.clone().into_bytes().and_then(|bytes| download.append(&bytes));
        written.map_err(RaftError::at(&self.store.dir))?;
        self.heard_from_leader(now);
        if download.size.cast_signed() >= piece.size {
            return self.finish_download(download, now);
        }
        if let Role::Follower(follower) = &mut self.role {
            follower.download = Some(download);
        }
        Ok(Verdict::Proceed)
    }

    fn finish_download(&mut self, download: PartFile, now: Now) -> Result<Verdict> {
        let id = download.id;
        if let Err(error) = download.verify() {
            warn!("Dropping the snapshot at {id} that the leader sent: {error}");
            return Ok(Verdict::Pause);
        }
        self.store.install(download, now.unix_ms)?;
        info!("The metadata log now starts from the leader's snapshot at {id}");
        Ok(Verdict::Proceed)
    }
}
